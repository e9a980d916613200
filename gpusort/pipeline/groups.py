"""Groups: rows of a sorted batch that share their leading keys, for `per` and `partition_by`."""

import numpy as np

from gpusort.batches import Batch
from gpusort.batches.lane import offsets_of
from gpusort.devices import Buffer, Device
from gpusort.keys import Array
from gpusort.pipeline.sorting import check_order
from gpusort.words.verify import failure

HOST_BYTES = 48  # for each row that a choice among groups keeps, at most


def count_groups(device: Device, batch: Batch[Buffer], keys: int) -> int:
    with device.working("verify"):
        return device.rows.audit_order(batch.by_keys(range(keys))).distinct


def group_borders(device: Device, batch: Batch[Buffer], keys: int, phase: str) -> Array:
    """The first row of each group, and then the number of rows."""
    leading = batch.by_keys(range(keys)).without_payload()
    with device.working(phase):
        firsts = device.rows.firsts(leading)
        heads = device.rows.take(leading, firsts)
        borders = np.append(device.to_host(firsts), batch.rows)
    with device.working("verify"):
        audit = device.rows.audit_order(leading)
    # Within a group the ids follow the later keys, so only the heads' order says anything here.
    found = check_order(device, heads)
    if (heads.rows, found.distinct, found.first_ids) != (audit.distinct, *audit[1:]):
        raise failure("its groups do not begin where their keys change")
    return borders


def first_of_groups(
    device: Device, batch: Batch[Buffer], borders: Array, counts: Array, phase: str
) -> Batch[Buffer]:
    """So many rows of each group, and at least one in all."""
    offsets = offsets_of(counts)
    if offsets[-1] == batch.rows:
        return batch
    positions = np.repeat(borders[:-1] - offsets[:-1], counts)
    positions += np.arange(positions.size)
    with device.working(phase):
        chosen = device.from_host(positions)
        kept = device.rows.take(batch, chosen)
    with device.working("verify"):
        is_whole = device.rows.fingerprint(kept) == device.rows.fingerprint(batch, chosen)
    if not is_whole or kept.rows != positions.size:
        raise failure("its rows are not the first of each group")
    check_order(device, kept)
    return kept
