"""The fields by which a column sorts."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches.batch import Batch
from gpusort.batches.children import is_list, storage_type
from gpusort.batches.columns import Level, column_of
from gpusort.batches.dictionary import decoded
from gpusort.batches.lane import BYTE, INDEX, fixed_lane, flag_lane, ragged_lane
from gpusort.batches.nested import list_lengths
from gpusort.by import SortKey
from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.keys.collation import collated, not_strings
from gpusort.keys.columns import (
    BYTES_TYPES,
    MONTH_DAY_NANO,
    null_mask,
    number_parts,
    string_parts,
    value_bytes,
)
from gpusort.keys.fields import BytesField, Field, null_field, number_field

_INTERVALS = {  # Arrow's three kinds, by their width
    4: np.dtype([("months", "<i4")]),
    8: np.dtype([("days", "<i4"), ("milliseconds", "<i4")]),
    16: MONTH_DAY_NANO,
}
_DAYS_IN_MONTH, _DAY = 30, 86_400 * 10**9


def is_encoded(kind: pa.DataType) -> bool:
    """Whether it only stands for values of its `value_type`."""
    return bool(pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind))


def is_plain(kind: pa.DataType, key: SortKey) -> bool:
    """Whether a column sorts by its payload's own lanes, so that the key needs none."""
    kind = storage_type(kind)
    return not (key.collates or is_encoded(kind) or pa.types.is_interval(kind))


def plain_fields(kind: pa.DataType, key: SortKey, lane: int) -> list[Field]:
    """For a column whose lanes, its nulls and its values, begin at this one."""
    kind = storage_type(kind)
    if pa.types.is_null(kind):
        return []
    if pa.types.is_nested(kind):
        cure = "Name flat columns in `by`; the others come along unchanged."
        if pa.types.is_struct(kind) and kind.num_fields:
            cure += f" A field is named as in {f'{key.column}.{kind[0].name}'!r}."
        elif is_list(kind):
            cure += " With the modifier length, lists sort by their number of items."
        raise InputError(
            f"The column {key.column!r} holds nested values, which have no order. {cure}"
        )
    nulls, values = null_field(lane, key), lane + 1
    if _is_bytes(kind):
        return [nulls, BytesField(values, key.descending)]
    parts = [(BYTE, 0)] if pa.types.is_boolean(kind) else number_parts(kind)
    return [nulls, *(number_field(values, dtype, key, offset=offset) for dtype, offset in parts)]


def column_key(
    column: pa.Array, key: SortKey, read_strings: Callable[[pa.Array, SortKey], Batch[Array]]
) -> Batch[Array]:
    """A key in lanes of its own, for a column that is not plain."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return column_key(column.storage, key, read_strings)
    if pa.types.is_run_end_encoded(kind):
        return column_key(pc.run_end_decode(column), key, read_strings)
    if pa.types.is_dictionary(kind):
        return column_key(decoded(column), key, read_strings)
    if _is_bytes(kind):
        return read_strings(column.cast(pa.large_binary()), key)
    if key.by_length and is_list(kind):
        return number_key(list_lengths(column), null_mask(column), key)
    if key.collates and not pa.types.is_null(kind):
        raise not_strings(key, kind)
    if pa.types.is_interval(kind):
        return _interval_key(column, key)
    fields = plain_fields(kind, key, 0)
    return Batch(len(column), list(column_of(kind).to_lanes(column, Level(0))), fields)


def string_key(strings: pa.Array, key: SortKey) -> Batch[Array]:
    """For a large_binary array."""
    if key.by_length:
        return number_key(np.diff(string_parts(strings)[0]), null_mask(strings), key)
    lanes = [flag_lane(null_mask(strings)), ragged_lane(*string_parts(collated(strings, key)))]
    return Batch(len(strings), lanes, plain_fields(strings.type, key, 0))


def number_key(numbers: Array, nulls: Array | None, key: SortKey) -> Batch[Array]:
    """For integers that stand for a column's values, such as their lengths."""
    if nulls is not None:
        numbers = np.where(nulls, 0, numbers)  # so that all nulls tie
    fields = [null_field(0, key), number_field(1, numbers.dtype, key)]
    return Batch(numbers.size, [flag_lane(nulls), fixed_lane(numbers)], fields)


def _interval_key(intervals: pa.Array, key: SortKey) -> Batch[Array]:
    """By whole days and then the rest, since an int64 cannot count all their nanoseconds."""
    values = value_bytes(intervals).view(_INTERVALS[intervals.type.byte_width])
    months, days, milliseconds, nanoseconds = (
        values[name].astype(INDEX)
        if name in (values.dtype.names or ())
        else np.zeros(values.size, INDEX)
        for name in ("months", "days", "milliseconds", "nanoseconds")
    )
    more_days, rest = np.divmod(nanoseconds + milliseconds * 10**6, _DAY)
    days += _DAYS_IN_MONTH * months + more_days
    nulls = null_mask(intervals)
    if nulls is not None:
        days[nulls] = rest[nulls] = 0
    fields = [null_field(0, key), number_field(1, INDEX, key), number_field(2, INDEX, key)]
    return Batch(days.size, [flag_lane(nulls), fixed_lane(days), fixed_lane(rest)], fields)


def _is_bytes(kind: pa.DataType) -> bool:
    return kind in BYTES_TYPES or pa.types.is_fixed_size_binary(kind)
