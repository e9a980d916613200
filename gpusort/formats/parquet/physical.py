"""Arrow values in the form that makes pyarrow write the very bytes that a leaf calls for."""

import numpy as np
import pyarrow as pa

from gpusort.batches.lane import BYTE, offsets_of
from gpusort.formats.parquet import int96, nesting
from gpusort.formats.parquet.schema import Node, Physical
from gpusort.keys import Array
from gpusort.keys.columns import value_bytes, with_values

_PLAIN_TYPES: dict[int | None, pa.DataType] = {
    Physical.BOOLEAN: pa.bool_(),
    Physical.INT32: pa.int32(),
    Physical.INT64: pa.int64(),
    Physical.INT96: pa.binary(12),
    Physical.FLOAT: pa.float32(),
    Physical.DOUBLE: pa.float64(),
    Physical.BYTE_ARRAY: pa.large_binary(),
}
_VIEWS = (pa.string_view(), pa.binary_view())

_PARQUET_INTERVAL = np.dtype([("months", "<u4"), ("days", "<u4"), ("milliseconds", "<u4")])
_ARROW_INTERVAL = np.dtype([("months", "<u4"), ("days", "<u4"), ("nanoseconds", "<i8")])


def plain_type(leaf: Node) -> pa.DataType:
    """The Arrow type that is the leaf's physical type, and no more."""
    return _PLAIN_TYPES.get(leaf.physical, pa.binary(leaf.length))


def writable_type(kind: pa.DataType) -> pa.DataType:
    """pyarrow knows no Parquet type for an interval."""
    as_bytes = pa.binary(_PARQUET_INTERVAL.itemsize)
    return nesting.retyped(kind, lambda leaf: as_bytes if pa.types.is_interval(leaf) else leaf)


def physical_values(values: pa.Array, leaf: Node) -> pa.Array:
    values = getattr(values, "storage", values)
    kind = values.type
    if pa.types.is_null(kind):
        return pa.nulls(len(values), plain_type(leaf))
    if pa.types.is_dictionary(kind):
        return _writable_dictionary(values)
    if kind in _VIEWS:  # pyarrow fails on those in a struct within a list
        return values.cast(pa.large_binary())
    if leaf.physical == Physical.INT96:
        return int96.encoded(values)
    if pa.types.is_decimal(kind):
        return _decimals(values, leaf)
    if pa.types.is_interval(kind):
        given = value_bytes(values).view(_ARROW_INTERVAL)
        stored = np.empty(len(values), _PARQUET_INTERVAL)
        stored["months"], stored["days"] = given["months"], given["days"]
        stored["milliseconds"] = given["nanoseconds"] // 10**6
        return with_values(values, plain_type(leaf), stored)
    return values


def logical_values(stored: pa.Array, kind: pa.DataType | None) -> pa.Array:
    """The way back, for the 12 bytes of an interval or an INT96. Other leaves have no `kind`."""
    if kind is None:
        return stored
    if not pa.types.is_interval(kind):
        return int96.decoded(stored, kind)
    given = value_bytes(stored).view(_PARQUET_INTERVAL)
    values = np.empty(len(stored), _ARROW_INTERVAL)
    values["months"], values["days"] = given["months"], given["days"]
    values["nanoseconds"] = given["milliseconds"].astype(np.int64) * 10**6
    return with_values(stored, pa.month_day_nano_interval(), values)


def _writable_dictionary(coded: pa.Array) -> pa.Array:
    """pyarrow writes none of views, which Polars makes, and none that holds a null."""
    if coded.type.value_type in _VIEWS:
        coded = pa.DictionaryArray.from_arrays(
            coded.indices, coded.dictionary.cast(pa.large_binary())
        )
    if coded.dictionary.null_count:
        return coded.dictionary_decode()
    return coded


def _decimals(values: pa.Array, leaf: Node) -> pa.Array:
    """Parquet has four ways to store them, and pyarrow would choose by their precision."""
    little_endian = value_bytes(values).reshape(len(values), values.type.byte_width)
    if leaf.physical == Physical.BYTE_ARRAY:
        return with_values(values, plain_type(leaf), *_shortest(little_endian[:, ::-1]))
    kind = plain_type(leaf)
    if leaf.length:
        digits = len(str(2 ** (8 * leaf.length - 1))) - 1  # the most that fit in this length
        kind = pa.decimal128(digits) if leaf.length <= 16 else pa.decimal256(digits)
    if (missing := kind.byte_width - values.type.byte_width) > 0:
        signs = _sign_bytes(little_endian[:, -1:])
        little_endian = np.hstack([little_endian, signs.repeat(missing, axis=1)])
    return with_values(values, kind, little_endian[:, : kind.byte_width])


def _shortest(big_endian: Array) -> tuple[Array, Array]:
    """The offsets and bytes of these integers, without leading bytes that only repeat the sign."""
    is_kept = np.ones(big_endian.shape, bool)
    is_kept[:, :-1] = big_endian[:, :-1] != _sign_bytes(big_endian[:, 1:])
    is_kept = np.logical_or.accumulate(is_kept, axis=1)
    return offsets_of(is_kept.sum(axis=1)), big_endian[is_kept]


def _sign_bytes(top_bytes: Array) -> Array:
    """0xff for each of these bytes that begins a negative number, and else 0."""
    return (top_bytes.view(np.int8) >> 7).view(BYTE)
