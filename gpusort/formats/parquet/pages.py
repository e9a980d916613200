"""Chunks of flat columns whose values a GPU has encoded. The host only compresses and frames."""

import zlib
from typing import Any

import numpy as np
import pyarrow as pa

from gpusort.devices.pages import Leaf, SortOrder, Values, code_bits
from gpusort.formats.parquet import annotations, chunks, thrift
from gpusort.formats.parquet.by_pyarrow import bloom_filter
from gpusort.formats.parquet.chunks import GREATEST, LEAST, NULL_COUNT, Chunk, ResultLeaf
from gpusort.formats.parquet.layout import DICTIONARY, Layout
from gpusort.formats.parquet.page_input import (
    CHECKSUM,
    DATA_HEADER,
    DATA_HEADER_V2,
    DATA_PAGE,
    DATA_PAGE_V2,
    DICTIONARY_HEADER,
    DICTIONARY_PAGE,
    PLAIN,
    RLE,
    RLE_DICTIONARY,
)
from gpusort.formats.parquet.page_values import plain_values
from gpusort.formats.parquet.schema import OPTIONAL, Physical
from gpusort.formats.parquet.thrift import i32, i64, list_of, struct
from gpusort.keys import Array
from gpusort.keys.columns import BYTES_TYPES

# From parquet.thrift, which also numbers the fields of each kind of page header and of the index.
_UNORDERED = 0
_CODECS = {"none": 0, "snappy": 1, "gzip": 2, "brotli": 4, "zstd": 6, "lz4": 7}
_WIDTHS: dict[int | None, int] = {
    Physical.INT32: 4,
    Physical.INT64: 8,
    Physical.FLOAT: 4,
    Physical.DOUBLE: 8,
    Physical.BYTE_ARRAY: 0,
}

_LONGEST_BOUND = 2**12  # longer values stay out of the statistics, as with pyarrow


def leaf_of(kind: pa.DataType, result: ResultLeaf) -> Leaf | None:
    """None unless Parquet holds Arrow's own values, merely wider, narrower or reversed, and in an
    encoding that a GPU has.

    Dictionary types are left out too, since readers take their categories from the page.
    """
    types, node, encoding = pa.types, result.node, result.layout.encoding
    is_float = kind in (pa.float32(), pa.float64())
    is_time = types.is_date32(kind) or getattr(kind, "unit", "s") != "s"
    is_bytes = kind in BYTES_TYPES or types.is_fixed_size_binary(kind)
    is_known = is_float or is_time or is_bytes or types.is_integer(kind) or types.is_decimal(kind)
    if not is_known or not annotations.can_have_statistics(node):
        return None
    width = _WIDTHS.get(node.physical, node.length)
    if encoding not in ("PLAIN", DICTIONARY) or (
        types.is_decimal(kind) and width > kind.byte_width
    ):
        return None
    is_big_endian = types.is_decimal(kind) and node.physical not in _WIDTHS
    order = SortOrder.UNSIGNED if types.is_unsigned_integer(kind) else SortOrder.SIGNED
    if is_float or is_bytes:
        order = SortOrder.FLOAT if is_float else SortOrder.BYTES
    return Leaf(order, width, is_big_endian, node.repetition == OPTIONAL, encoding == DICTIONARY)


def write_chunk(leaf: Leaf, result: ResultLeaf, values: Values, rows: int) -> Chunk:
    layout, encoding, counts = result.layout, PLAIN, []
    pages, metadata = _Pages(layout), result.identity
    if values.dictionary is not None:
        header = {1: i32(values.distinct), 2: i32(PLAIN)}
        pages.add(DICTIONARY_PAGE, {DICTIONARY_HEADER: struct(header)}, values.dictionary)
        encoding, metadata[chunks.DICTIONARY_OFFSET] = RLE_DICTIONARY, i64(0)
        counts.append((DICTIONARY_PAGE, PLAIN, 1))
    metadata[chunks.DATA_OFFSET] = i64(pages.size)
    locations, nulls = [], [_nulls(values.levels, own) for own, _ in values.pages]
    for (own, body), null_count in zip(values.pages, nulls, strict=True):
        start, head = pages.size, b""
        if values.dictionary is not None:
            head = bytes([code_bits(values.distinct)]) + _packed_run(values.present)
        levels = _levels(values.levels, own) if leaf.is_optional else b""
        pages.add_data(len(own), null_count, encoding, levels, head, body)
        locations.append(struct({1: i64(start), 2: i32(pages.size - start), 3: i64(own.start)}))
    counts.append((DATA_PAGE_V2 if layout.has_v2_pages else DATA_PAGE, encoding, len(values.pages)))
    bounds = _bounds(leaf, values)
    metadata |= {
        chunks.ENCODINGS: list_of([i32(own) for own in sorted({PLAIN, RLE, encoding})]),
        chunks.CODEC: i32(_CODECS[layout.codec]),
        chunks.VALUES: i64(rows),
        chunks.UNPACKED_SIZE: i64(pages.unpacked_size),
        chunks.SIZE: i64(pages.size),
        chunks.STATISTICS: struct({NULL_COUNT: i64(rows - values.present)} | bounds),
        chunks.ENCODING_COUNTS: list_of(
            [struct(dict(enumerate(map(i32, own), 1))) for own in counts]
        ),
    }
    chunk = Chunk(pages.buffers, metadata)
    plain = _plain_pages(values, nulls)
    if layout.bloom_error:
        chunk = chunk._replace(bloom_filter=_bloom_filter(leaf, plain, layout.bloom_error))
    if layout.has_page_index:
        chunk = chunk._replace(
            column_index=_column_index(values, nulls, bounds),
            offset_index={chunks.PAGE_LOCATIONS: list_of(locations)},
        )
    return chunk.without_bounds() if _has_nan(leaf, plain) else chunk


class _Pages:
    def __init__(self, layout: Layout) -> None:
        self._layout, name = layout, layout.codec
        self._codec = None if name == "none" else pa.Codec("lz4_raw" if name == "lz4" else name)
        self.buffers: list[Any] = []  # each one's header, and its body
        self.size = self.unpacked_size = 0

    def add_data(
        self, rows: int, nulls: int, encoding: int, levels: bytes, head: bytes, values: Array
    ) -> None:
        """The `head` goes before the values. In version 2, the levels are not compressed."""
        if self._layout.has_v2_pages:
            header = dict(enumerate(map(i32, (rows, nulls, rows, encoding, len(levels), 0)), 1))
            header[7] = thrift.boolean(self._codec is not None)
            self.add(DATA_PAGE_V2, {DATA_HEADER_V2: struct(header)}, _join(head, values), levels)
            return
        if levels:
            head = len(levels).to_bytes(4, "little") + levels + head
        header = {1: i32(rows), 2: i32(encoding), 3: i32(RLE), 4: i32(RLE)}
        self.add(DATA_PAGE, {DATA_HEADER: struct(header)}, _join(head, values))

    def add(self, kind: int, own_header: thrift.Struct, body: Array, levels: bytes = b"") -> None:
        packed: Any = self._codec.compress(body) if self._codec else body
        unpacked_size, size = len(levels) + body.size, len(levels) + packed.size
        fields = {1: i32(kind), 2: i32(unpacked_size), 3: i32(size)} | own_header
        if self._layout.has_checksums:
            checksum = np.uint32(zlib.crc32(packed, zlib.crc32(levels)))
            fields[CHECKSUM] = i32(int(checksum.view(np.int32)))
        header = thrift.encode(fields)
        self.buffers += header + levels, packed
        self.size += len(header) + size
        self.unpacked_size += len(header) + unpacked_size


def _join(head: bytes, body: Array) -> Array:
    return np.append(np.frombuffer(head, np.uint8), body) if head else body


def _nulls(levels: Array | None, rows: range) -> int:
    if levels is None:
        return 0
    is_present = np.unpackbits(levels[rows.start // 8 :], count=len(rows), bitorder="little")
    return len(rows) - int(np.count_nonzero(is_present))


def _levels(levels: Array | None, rows: range) -> bytes:
    if levels is None:
        return thrift.varint(2 * len(rows)) + b"\1"
    return _packed_run(len(rows)) + levels[rows.start // 8 : -(-rows.stop // 8)].tobytes()


def _packed_run(count: int) -> bytes:
    return thrift.varint(2 * -(-count // 8) + 1)


def _bounds(leaf: Leaf, values: Values) -> thrift.Struct:
    bounds = {}
    for field, plain, zero in zip((LEAST, GREATEST), values.bounds, (-0.0, 0.0), strict=False):
        bound = plain if leaf.width else plain[4:]
        if bound.size > _LONGEST_BOUND:
            return {}
        if leaf.order is SortOrder.FLOAT and not bound.view(f"<f{leaf.width}").any():
            bound = np.array(zero, f"<f{leaf.width}")  # the bounds must span both zeros
        bounds[field] = thrift.binary(bound.tobytes())
    return bounds


def _plain_pages(values: Values, nulls: list[int]) -> list[tuple[Array, int]]:
    """Those that hold the values themselves, each with their number."""
    if values.dictionary is not None:
        return [(values.dictionary, values.distinct)]
    pages = zip(values.pages, nulls, strict=True)
    return [(body, len(rows) - null_count) for (rows, body), null_count in pages]


def _has_nan(leaf: Leaf, plain: list[tuple[Array, int]]) -> bool:
    if leaf.order is not SortOrder.FLOAT:
        return False
    floats = (np.frombuffer(data.data, f"<f{leaf.width}", count) for data, count in plain)
    return any(np.isnan(own).any() for own in floats)


def _bloom_filter(leaf: Leaf, plain: list[tuple[Array, int]], error: float) -> bytes:
    """A value's hash is that of its plain bytes, whatever its type."""
    pieces = [plain_values(data.data, count, leaf.width) for data, count in plain]
    arrays = [array for piece in pieces for array in piece.chunks]
    return bloom_filter(pa.chunked_array(arrays, pieces[0].type), error)


def _column_index(values: Values, nulls: list[int], bounds: thrift.Struct) -> bytes:
    """A GPU finds only the chunk's bounds, but those hold for each of its pages too."""
    if values.present and not bounds:
        return b""
    are_null = [count == len(rows) for (rows, _), count in zip(values.pages, nulls, strict=True)]
    least, greatest = (
        list_of([thrift.binary(b"") if is_null else bounds[field] for is_null in are_null])
        for field in (LEAST, GREATEST)
    )
    index = {1: thrift.booleans(are_null), 2: least, 3: greatest, 4: i32(_UNORDERED)}
    return thrift.encode(index | {5: list_of(list(map(i64, nulls)))})
