"""Comparing rows by their fields on the host. kernels/compare.cu does the same."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches import Batch, Lane
from gpusort.keys import Array
from gpusort.keys.columns import to_numpy, with_gaps
from gpusort.keys.fields import BytesField, NumberField


def neighbour_signs(batch: Batch[Array], rows: slice) -> Array:
    """For each of these rows: -1 if it comes before the next one, 0 if they tie, and else 1."""
    signs = np.zeros(rows.stop - rows.start, np.int8)
    with_next = slice(rows.start, rows.stop + 1)
    for field, lane in batch.stored_fields():
        if isinstance(field, NumberField):
            ordinals = field.ordinals_in(lane.data, lane.width, with_next)
            signs += (signs == 0) * _number_signs(ordinals[:-1], ordinals[1:])
        else:
            strings = _strings(lane, field, with_next)
            signs += (signs == 0) * _string_signs(strings[:-2], strings[2:], field)
        if signs.all():
            break
    return signs


def pivot_signs(batch: Batch[Array], rows: slice, pivot: int) -> Array:
    """The same against one row."""
    signs, alone = np.zeros(rows.stop - rows.start, np.int8), slice(pivot, pivot + 1)
    for field, lane in batch.stored_fields():
        if isinstance(field, NumberField):
            own, other = (field.ordinals_in(lane.data, lane.width, each) for each in (rows, alone))
            signs += (signs == 0) * _number_signs(own, other)
        else:
            strings, string = _strings(lane, field, rows), _strings(lane, field, alone)[0]
            signs += (signs == 0) * _string_signs(strings, string, field)
        if signs.all():
            break
    return signs


def field_spans(lane: Lane[Array], field: BytesField, rows: slice | Array) -> tuple[Array, Array]:
    """Where these rows' bytes start and stop in the lane's data."""
    if lane.offsets is None:
        positions = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        starts = positions * lane.width
        return starts + field.offset, starts + (lane.width - field.trim)
    starts, stops = lane.offsets[:-1][rows], lane.offsets[1:][rows]
    return starts + (field.offset - lane.base), stops - (field.trim + lane.base)


def _strings(lane: Lane[Array], field: BytesField, rows: slice) -> pa.Array:
    return with_gaps(lane.data, *field_spans(lane, field, rows))[:-1]


def _number_signs(own: Array, other: Array) -> Array:
    signs: Array = (own > other).view(np.int8) - (own < other).view(np.int8)
    return signs


def _string_signs(own: pa.Array, other: pa.Array | pa.Scalar, field: BytesField) -> Array:
    """Every other one is a gap."""
    after, before = (
        to_numpy(test(own, other))[::2].view(np.int8) for test in (pc.greater, pc.less)
    )
    signs: Array = before - after if field.descending else after - before
    return signs
