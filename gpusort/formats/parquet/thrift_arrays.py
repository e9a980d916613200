"""Thrift's compact protocol for a whole array of values at once.

A result has a header for every page and metadata for every chunk, which are far too many for
`thrift.py` to encode one by one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches.lane import BYTE, offsets_of
from gpusort.formats.parquet import thrift
from gpusort.keys import Array
from gpusort.keys.columns import from_parts, string_parts

_NOTHING = pa.scalar(b"", pa.large_binary())
_LONG_LIST = 15  # a list of so many items has their number after its head


class Values(NamedTuple):
    """One for each row."""

    kind: int | Array
    encoded: pa.Array
    is_present: Array | None = None  # as a field of a struct

    def where(self, is_present: Array) -> "Values":
        return self._replace(is_present=is_present)


def i32s(numbers: Array) -> Values:
    return Values(thrift.I32, _signed(numbers))


def i64s(numbers: Array) -> Values:
    return Values(thrift.I64, _signed(numbers))


def booleans(flags: Array) -> Values:
    """For a field, whose head holds it."""
    return Values(np.where(flags, thrift.TRUE, thrift.FALSE), pa.repeat(_NOTHING, flags.size))


def boolean_items(flags: Array) -> Values:
    """For a list."""
    return Values(thrift.TRUE, _bytes(np.where(flags, thrift.TRUE, thrift.FALSE)))


def binaries(strings: pa.Array) -> Values:
    return Values(thrift.BINARY, joined(_varints(sizes_of(strings)), strings))


def repeated(value: thrift.Value, count: int) -> Values:
    return Values(value.kind, pa.repeat(_scalar(thrift.encode_value(value)), count))


def already_encoded(kind: int, values: Sequence[bytes]) -> Values:
    """An empty one is absent."""
    encoded = pa.array(values, pa.large_binary())
    return Values(kind, encoded, sizes_of(encoded) > 0)


def lists(items: Values, counts: Array) -> Values:
    """The items lie end to end."""
    heads = _bytes(np.minimum(counts, _LONG_LIST) << 4 | items.kind)
    bodies = pc.binary_join(
        pa.LargeListArray.from_arrays(offsets_of(counts), items.encoded), _NOTHING
    )
    return Values(thrift.LIST, joined(heads, only(counts >= _LONG_LIST, _varints(counts)), bodies))


def structs(fields: dict[int, Values], after: int = 0) -> Values:
    """Without their fields up to the number `after`. No two neighbours may be 16 or more apart."""
    return Values(thrift.STRUCT, joined(*_fields(fields, after), _scalar(b"\0")))


def joined(*parts: pa.Array | pa.Scalar) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _NOTHING)


def only(is_kept: Array, strings: pa.Array) -> pa.Array:
    """The others become empty."""
    return strings if is_kept.all() else pc.if_else(is_kept, strings, _NOTHING)


def sizes_of(strings: pa.Array) -> Array:
    return np.diff(string_parts(strings)[0])


def _fields(fields: dict[int, Values], after: int) -> list[pa.Array | pa.Scalar]:
    parts: list[pa.Array | pa.Scalar] = []
    previous: int | Array = after
    for number, (kind, encoded, is_present) in sorted(fields.items()):
        heads = (number - previous) << 4 | kind
        head = _scalar(bytes([heads])) if isinstance(heads, int) else _bytes(heads)
        if is_present is None or is_present.all():
            parts += head, encoded
            previous = number
        elif is_present.any():
            parts.append(only(is_present, joined(head, encoded)))
            previous = np.where(is_present, number, previous)
    return parts


def _scalar(data: bytes) -> pa.Scalar:
    return pa.scalar(data, pa.large_binary())


def _bytes(numbers: Array) -> pa.Array:
    return from_parts(np.arange(numbers.size + 1), numbers.astype(BYTE))


def _signed(numbers: Array) -> pa.Array:
    numbers = numbers.astype(np.int64)
    return _varints(numbers << 1 ^ numbers >> 63)


def _varints(numbers: Array) -> pa.Array:
    """For int64 that are not negative."""
    width = max(1, -(-int(numbers.max(initial=0)).bit_length() // 7))
    rests = numbers[:, None] >> 7 * np.arange(width)
    is_kept = rests > 0
    is_kept[:, 0] = True
    digits = rests & 127 | (rests > 127) << 7
    return from_parts(offsets_of(is_kept.sum(axis=1)), digits[is_kept].astype(BYTE))
