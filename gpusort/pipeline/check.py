"""`output=check`: one pass that compares each row with the one before, and sorts nothing."""

import json
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gpusort.batches import Batch
from gpusort.devices import Buffer, Device
from gpusort.figures.metrics import Costs
from gpusort.figures.progress import Meter
from gpusort.formats.base import Job, Reader, Share
from gpusort.formats.output import Output
from gpusort.keys import Array
from gpusort.memory.tiers import joined_on
from gpusort.pipeline.plan import Plan
from gpusort.words.verify import failure


class _Stretch(NamedTuple):
    """What is known of some consecutive rows."""

    rows: int = 0
    early_row: int | None = None  # the first that comes too early, counted from the stretch's first
    first: Batch[Array] | None = None  # the keys at its ends
    last: Batch[Array] | None = None


def check_rows(job: Job, reader: Reader, output: Output, meter: Meter) -> tuple[int, Costs]:
    """Write the verdict. Returns the input's rows, and what the devices spent."""
    plan = Plan(job, reader)
    job.group.reset_ledgers(len(plan.devices), is_open=True)
    if reader.prepare(plan.each_share, meter.part(0, 0.5)):
        meter = meter.part(0.5, 1)
    whole, checked = _Stretch(), Counter[Device]()
    for device, own in plan.each_share(
        partial(_check_share, job, reader, meter.counter(reader.rows))
    ):
        whole = _joined(job, device, whole, own)
        checked[device] += own.rows
    if not reader.has_read_all(whole.rows):
        raise failure("some rows of the input were not read")
    reader.check_whole_input()
    verdict = {"sorted": whole.early_row is None, "row": whole.early_row}
    output.append(f"{json.dumps(verdict)}\n".encode())
    return whole.rows, Costs(plan.devices, [checked[own] for own in plan.devices], plan.fewest)


def _check_share(
    job: Job, reader: Reader, advance: Callable[[str, float], None], share: Share
) -> tuple[Device, _Stretch]:
    device, whole = share.device, _Stretch()
    for batch in reader.batches(share):
        whole = _joined(job, device, whole, _check_batch(job, device, batch.without_payload()))
        advance("verify", batch.rows)
        del batch
    return device, whole


def _check_batch(job: Job, device: Device, batch: Batch[Buffer]) -> _Stretch:
    def keys_of(row: int) -> Batch[Array]:
        """A copy, which does not keep the batch in memory."""
        with device.working("verify"):
            return device.rows.download(device.rows.take(batch, device.rows.sequence(1, row, 1)))

    def is_early_by(row: int) -> bool:
        with device.working("verify"):
            return not _is_in_order(job, device, device.rows.slice(batch, 0, row + 1))

    early_row = None
    if is_early_by(batch.rows - 1):
        early_row = bisect_left(range(batch.rows), True, key=is_early_by)
    return _Stretch(batch.rows, early_row, keys_of(0), keys_of(batch.rows - 1))


def _joined(job: Job, device: Device, before: _Stretch, after: _Stretch) -> _Stretch:
    if before.last is None or after.first is None:
        return after if before.last is None else before
    early_row = before.early_row
    if early_row is None:
        with device.working(None):
            neighbours = joined_on([before.last, after.first], device)
        if not _is_in_order(job, device, neighbours):
            early_row = before.rows
        elif after.early_row is not None:
            early_row = before.rows + after.early_row
    return _Stretch(before.rows + after.rows, early_row, before.first, after.last)


def _is_in_order(job: Job, device: Device, batch: Batch[Buffer]) -> bool:
    """With `unique`, a row that ties with the one before is out of place too, as for sort -cu."""
    with device.working("verify"):
        audit = device.rows.audit_order(batch)
    return not audit.faults and (audit.distinct == batch.rows or not job.spec.unique)
