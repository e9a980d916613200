"""Chunks of flat columns whose values a GPU has encoded. The host only compresses and frames."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.devices.pages import Leaf, SortOrder, Values, code_bits
from gpusort.formats.parquet import chunks, thrift
from gpusort.formats.parquet.chunks import Chunk
from gpusort.formats.parquet.thrift import i32, i64, struct
from gpusort.keys import Array
from gpusort.keys.columns import BYTES_TYPES

# From parquet.thrift, which also numbers the fields of the page headers and the statistics.
_NULL_COUNT, _GREATEST, _LEAST = 3, 5, 6
_DATA_HEADER, _DICTIONARY_HEADER = 5, 7
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2
_PLAIN, _RLE, _RLE_DICTIONARY = 0, 3, 8
_CODECS = {0: None, 1: "snappy", 2: "gzip", 4: "brotli", 6: "zstd", 7: "lz4_raw"}
_WIDTHS = {"INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8, "BYTE_ARRAY": 0}

_LONGEST_BOUND = 2**12  # longer values stay out of the statistics, as with pyarrow


def leaf_of(kind: pa.DataType, stored: pq.ColumnSchema, *, tries_dictionary: bool) -> Leaf | None:
    """None unless Parquet holds Arrow's own values, merely wider, narrower or reversed.

    Dictionary types are left out too, since readers take their categories from the page.
    """
    types = pa.types
    is_float = kind in (pa.float32(), pa.float64())
    is_time = types.is_date32(kind) or getattr(kind, "unit", "s") != "s"
    is_bytes = kind in BYTES_TYPES or types.is_fixed_size_binary(kind)
    is_known = is_float or is_time or is_bytes or types.is_integer(kind) or types.is_decimal(kind)
    if not is_known or stored.physical_type == "INT96":
        return None
    width = _WIDTHS.get(stored.physical_type, stored.length)
    is_big_endian = types.is_decimal(kind) and stored.physical_type not in _WIDTHS
    order = SortOrder.UNSIGNED if types.is_unsigned_integer(kind) else SortOrder.SIGNED
    if is_float or is_bytes:
        order = SortOrder.FLOAT if is_float else SortOrder.BYTES
    return Leaf(order, width, is_big_endian, stored.max_definition_level > 0, tries_dictionary)


def write_chunk(leaf: Leaf, empty: thrift.Struct, values: Values, rows: int) -> Chunk:
    """`empty` is the metadata of the same column's chunk with no rows."""
    pages, encoding, counts = _Pages(empty), _PLAIN, []
    metadata = {field: empty[field] for field in (chunks.TYPE, chunks.PATH, chunks.CODEC)}
    if values.dictionary is not None:
        header = {1: i32(values.distinct), 2: i32(_PLAIN)}
        pages.add(_DICTIONARY_PAGE, {_DICTIONARY_HEADER: struct(header)}, values.dictionary)
        encoding, metadata[chunks.DICTIONARY_OFFSET] = _RLE_DICTIONARY, i64(0)
        counts.append((_DICTIONARY_PAGE, _PLAIN, 1))
    metadata[chunks.DATA_OFFSET] = i64(pages.size)
    for own, body in values.pages:
        head = _levels(values.levels, own) if leaf.is_optional else b""
        if values.dictionary is not None:
            head += bytes([code_bits(values.distinct)]) + _packed_run(values.present)
        header = {1: i32(len(own)), 2: i32(encoding), 3: i32(_RLE), 4: i32(_RLE)}
        whole = np.append(np.frombuffer(head, np.uint8), body) if head else body
        pages.add(_DATA_PAGE, {_DATA_HEADER: struct(header)}, whole)
    counts.append((_DATA_PAGE, encoding, len(values.pages)))
    metadata |= {
        chunks.ENCODINGS: thrift.list_of([i32(own) for own in sorted({_PLAIN, _RLE, encoding})]),
        chunks.VALUES: i64(rows),
        chunks.UNPACKED_SIZE: i64(pages.unpacked_size),
        chunks.SIZE: i64(pages.size),
        chunks.STATISTICS: struct(
            {_NULL_COUNT: i64(rows - values.present)} | _bounds(leaf, values)
        ),
        chunks.ENCODING_COUNTS: thrift.list_of(
            [struct(dict(enumerate(map(i32, own), 1))) for own in counts]
        ),
    }
    return Chunk(pages.buffers, metadata)


class _Pages:
    def __init__(self, empty: thrift.Struct) -> None:
        name = _CODECS[empty[chunks.CODEC].content]
        self._codec = name and pa.Codec(name)
        self.buffers: list[Any] = []  # each one's header, and its body
        self.size = self.unpacked_size = 0

    def add(self, kind: int, own_header: thrift.Struct, body: Array) -> None:
        packed = self._codec.compress(body) if self._codec else body
        header = thrift.encode({1: i32(kind), 2: i32(body.size), 3: i32(packed.size)} | own_header)
        self.buffers += header, packed
        self.size += len(header) + packed.size
        self.unpacked_size += len(header) + body.size


def _levels(levels: Array | None, rows: range) -> bytes:
    if levels is None:
        run = thrift.varint(2 * len(rows)) + b"\1"
    else:
        run = _packed_run(len(rows)) + levels[rows.start // 8 : -(-rows.stop // 8)].tobytes()
    return len(run).to_bytes(4, "little") + run


def _packed_run(count: int) -> bytes:
    return thrift.varint(2 * -(-count // 8) + 1)


def _bounds(leaf: Leaf, values: Values) -> thrift.Struct:
    bounds = {}
    for field, plain, zero in zip((_LEAST, _GREATEST), values.bounds, (-0.0, 0.0), strict=False):
        bound = plain if leaf.width else plain[4:]
        if bound.size > _LONGEST_BOUND:
            return {}
        if leaf.order is SortOrder.FLOAT and not bound.view(f"<f{leaf.width}").any():
            bound = np.array(zero, f"<f{leaf.width}")  # the bounds must span both zeros
        bounds[field] = thrift.binary(bound.tobytes())
    return bounds
