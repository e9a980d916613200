"""The fields by which a column sorts."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches.batch import Batch
from gpusort.batches.columns import Level, column_of
from gpusort.batches.lane import BYTE, flag_lane, ragged_lane
from gpusort.by import SortKey
from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.keys.collation import collated, not_strings
from gpusort.keys.columns import BYTES_TYPES, null_mask, number_parts, string_parts
from gpusort.keys.fields import BytesField, Field, null_field, number_field


def is_plain(kind: pa.DataType, key: SortKey) -> bool:
    """Whether a column sorts by its payload's own lanes, so that the key needs none."""
    kind = getattr(kind, "storage_type", kind)
    is_encoded = pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind)
    return not (key.collates or is_encoded)


def plain_fields(kind: pa.DataType, key: SortKey, lane: int) -> list[Field]:
    """For a column whose lanes, its nulls and its values, begin at this one."""
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_null(kind):
        return []
    if pa.types.is_nested(kind) or pa.types.is_interval(kind):
        what = "nested values" if pa.types.is_nested(kind) else "intervals"
        raise InputError(
            f"The column {key.column!r} holds {what}, which have no order. "
            "Name flat columns in `by`; the others come along unchanged."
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
        values = column.dictionary
        if values.type in BYTES_TYPES:
            values = values.cast(pa.large_binary())  # Arrow cannot take from views
        return column_key(values.take(column.indices), key, read_strings)
    if _is_bytes(kind):
        return read_strings(column.cast(pa.large_binary()), key)
    if key.collates and not pa.types.is_null(kind):
        raise not_strings(key, kind)
    fields = plain_fields(kind, key, 0)
    return Batch(len(column), list(column_of(kind).to_lanes(column, Level(0))), fields)


def string_key(strings: pa.Array, key: SortKey) -> Batch[Array]:
    """For a large_binary array."""
    lanes = [flag_lane(null_mask(strings)), ragged_lane(*string_parts(collated(strings, key)))]
    return Batch(len(strings), lanes, plain_fields(strings.type, key, 0))


def _is_bytes(kind: pa.DataType) -> bool:
    return kind in BYTES_TYPES or pa.types.is_fixed_size_binary(kind)
