"""Sorting one batch on its device, and choosing the rows that `unique` and `limit` keep.

A choice comes from one pass of the device, and is checked by another.
"""

import numpy as np

from gpusort.batches import Batch
from gpusort.batches.lane import BYTE, Lane
from gpusort.devices import Buffer, Device
from gpusort.devices.rows import OrderAudit
from gpusort.keys import KeyType
from gpusort.keys.fields import NumberField
from gpusort.words.picks import pays_to_pick, sample_step
from gpusort.words.ranking import find_order
from gpusort.words.steps import sort_bits
from gpusort.words.verify import failure


def sorted_rows(
    device: Device, batch: Batch[Buffer], phase: str, start: int = 0, stop: int | None = None
) -> Batch[Buffer]:
    """The rows from `start` to `stop` in the stable order, booked under `phase`."""
    stop = batch.rows if stop is None else stop
    if batch.has_ids:
        order = order_of(device, batch, phase)
        with device.working(phase):
            return device.rows.take(batch, order[start:stop])
    # Bare keys need no order, since nothing else must follow them.
    ((field, lane),) = batch.stored_fields()
    assert isinstance(field, NumberField)
    key_type = KeyType(field.dtype)
    with device.working(phase):
        bits = sort_bits(
            device, lane.data.viewed_as(key_type.bits), key_type, descending=field.descending
        )
        keys = batch.with_lanes(batch.rows, [Lane(bits.viewed_as(BYTE), lane.width)])
        return device.rows.slice(keys, start, stop)


def order_of(device: Device, batch: Batch[Buffer], phase: str) -> Buffer:
    with device.working("encode" if phase == "runs" else phase):
        return find_order(device, batch, sort_phase=phase)


def check_order(device: Device, batch: Batch[Buffer]) -> OrderAudit:
    with device.working("verify"):
        audit = device.rows.audit_order(batch)
    if audit.faults:
        raise failure(f"{audit.faults} of its rows are out of order")
    return audit


def distinct(device: Device, batch: Batch[Buffer], audit: OrderAudit, phase: str) -> Batch[Buffer]:
    """The first row of each key, in a batch whose order has had this audit."""
    if audit.distinct == batch.rows:
        return batch
    with device.working(phase):
        firsts = device.rows.firsts(batch)
        kept = device.rows.take(batch, firsts)
    with device.working("verify"):
        is_whole = device.rows.fingerprint(kept) == device.rows.fingerprint(batch, firsts)
    if not is_whole or kept.rows != audit.distinct or check_order(device, kept) != audit:
        raise failure("its rows are not the first of each key")
    return kept


def first_rows(
    device: Device, batch: Batch[Buffer], limit: int | None, *, unique: bool
) -> Batch[Buffer]:
    """In order and verified: all the rows of a batch that `unique` and `limit` may keep."""
    pivot = _find_pivot(device, batch, limit, unique=unique) if limit else None
    with device.working("split"):
        chosen = None if pivot is None else device.rows.rows_up_to(batch, pivot)
        candidates = batch if chosen is None else device.rows.take(batch, chosen)
    rows = sorted_rows(device, candidates, "runs")
    audit = check_order(device, rows)
    with device.working("verify"):
        found = device.rows.fingerprint(rows)
        if found.total != device.rows.fingerprint(batch, chosen).total:
            raise failure("its rows are not those of the input")
        if pivot is not None:
            last = device.rows.fingerprint(batch, device.rows.sequence(1, pivot, 1)).total
            is_complete = found.last == last and rows.rows == device.rows.count_up_to(batch, pivot)
            if not is_complete or (audit.distinct if unique else rows.rows) < (limit or 0):
                raise failure("a row that was dropped belongs before one that was kept")
    if unique:
        rows = distinct(device, rows, audit, "runs")
    return rows if limit is None or limit >= rows.rows else _top(device, rows, limit)


def _find_pivot(device: Device, batch: Batch[Buffer], limit: int, *, unique: bool) -> int | None:
    """A sample's best rows are worse than the best of all, so the last that it keeps is a bound."""
    if not pays_to_pick(batch.rows, limit):
        return None
    step, keys = sample_step(batch.rows, limit), batch.without_payload()
    with device.working("split"):
        sample = device.rows.take(keys, device.rows.sequence(batch.rows // step, 0, step))
        order, place = order_of(device, sample, "split"), limit - 1
        if unique:
            firsts = device.rows.firsts(device.rows.take(sample, order))
            if firsts.size < limit:
                return None
            place = int(device.rows.values_at(firsts, np.array([place]))[0])
        return step * int(device.rows.values_at(order, np.array([place]))[0])


def _top(device: Device, batch: Batch[Buffer], rows: int) -> Batch[Buffer]:
    """A copy, so that the other rows' memory is freed."""
    with device.working("runs"):
        positions = device.rows.sequence(rows, 0, 1)
        top = device.rows.take(batch, positions)
    with device.working("verify"):
        if device.rows.fingerprint(top) != device.rows.fingerprint(batch, positions):
            raise failure("its rows are not those of the input")
    return top
