"""Chunks of flat columns whose values a GPU has encoded. The host only compresses and frames."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.formats.dataset import Order
from gpusort.formats.parquet import chunks, thrift
from gpusort.formats.parquet.chunks import Chunk
from gpusort.formats.parquet.thrift import i32, i64, struct
from gpusort.keys import Array
from gpusort.keys.columns import BYTES_TYPES

PAGE_BYTES = 2**20

# From parquet.thrift.
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2
_PLAIN, _RLE, _RLE_DICTIONARY = 0, 3, 8
_CODECS = {0: None, 1: "snappy", 2: "gzip", 4: "brotli", 6: "zstd", 7: "lz4_raw"}
_WIDTHS = {"INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8, "BYTE_ARRAY": 0}

_LONGEST_BOUND = 2**12  # longer values stay out of the statistics, as with pyarrow


class Leaf(NamedTuple):
    """How Parquet stores a column."""

    width: int  # of a value, or 0 where its length precedes it
    is_big_endian: bool
    is_float: bool
    is_optional: bool
    tries_dictionary: bool
    metadata: thrift.Struct  # of a chunk with no rows


class Values(NamedTuple):
    """A chunk's values, but for its nulls."""

    present: Array | None  # for each row
    plain: Array  # the bytes of all values or, with `codes`, of the distinct ones
    offsets: Array | range  # of each in `plain`, and of its end
    extremes: tuple[int, int] | None  # which of those is the least, and which the greatest
    codes: Array | None = None  # packed in `code_bits` each, in whole groups of eight
    code_bits: int = 0


@runtime_checkable
class EncodingColumn(Protocol):
    def encode(self, order: Order, span: slice, leaf: Leaf) -> Values | None:
        """None leaves this chunk to pyarrow."""


def leaf_of(
    kind: pa.DataType, stored: pq.ColumnSchema, metadata: thrift.Struct, *, tries_dictionary: bool
) -> Leaf | None:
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
    is_optional = stored.max_definition_level > 0
    return Leaf(width, is_big_endian, is_float, is_optional, tries_dictionary, metadata)


def write_chunk(leaf: Leaf, values: Values, rows: int) -> Chunk:
    pages, is_coded = _Pages(leaf), values.codes is not None
    encoding, counts = _RLE_DICTIONARY if is_coded else _PLAIN, []
    metadata = {field: leaf.metadata[field] for field in (chunks.TYPE, chunks.PATH, chunks.CODEC)}
    if is_coded:
        header = {1: i32(len(values.offsets) - 1), 2: i32(_PLAIN)}
        pages.add(_DICTIONARY_PAGE, {7: struct(header)}, values.plain)
        metadata[chunks.DICTIONARY_OFFSET] = i64(0)
        counts.append((_DICTIONARY_PAGE, _PLAIN, 1))
    metadata[chunks.DATA_OFFSET] = i64(pages.sink.tell())
    for page_rows, body in _data_pages(leaf, values, rows):
        header = {1: i32(page_rows), 2: i32(encoding), 3: i32(_RLE), 4: i32(_RLE)}
        pages.add(_DATA_PAGE, {5: struct(header)}, body)
    counts.append((_DATA_PAGE, encoding, pages.count - is_coded))
    metadata |= {
        chunks.ENCODINGS: thrift.list_of([i32(own) for own in sorted({_PLAIN, _RLE, encoding})]),
        chunks.VALUES: i64(rows),
        chunks.UNPACKED_SIZE: i64(pages.unpacked_size),
        chunks.SIZE: i64(pages.sink.tell()),
        chunks.STATISTICS: struct(_statistics(leaf, values)),
        chunks.ENCODING_COUNTS: thrift.list_of(
            [struct(dict(enumerate(map(i32, own), 1))) for own in counts]
        ),
    }
    return Chunk(pages.sink.getvalue(), metadata)


class _Pages:
    def __init__(self, leaf: Leaf) -> None:
        name = _CODECS[leaf.metadata[chunks.CODEC].content]
        self._codec = name and pa.Codec(name)
        self.sink, self.count, self.unpacked_size = pa.BufferOutputStream(), 0, 0

    def add(self, kind: int, own_header: thrift.Struct, body: Array) -> None:
        packed = self._codec.compress(body) if self._codec else body
        header = thrift.encode({1: i32(kind), 2: i32(body.size), 3: i32(packed.size)} | own_header)
        self.sink.write(header)
        self.sink.write(packed)
        self.count += 1
        self.unpacked_size += len(header) + body.size


def _data_pages(leaf: Leaf, values: Values, rows: int) -> Iterator[tuple[int, Array]]:
    """Each page's rows and bytes. Pages hold equally many values, and whole groups of codes."""
    present, plain, offsets, _, codes, bits = values
    places = range(rows) if present is None else np.flatnonzero(present)
    count, size = len(places), (plain if codes is None else codes).size
    step = 8 * max(1, count * PAGE_BYTES // max(1, 8 * size))
    borders = [0, *range(step, count, step), count]
    row_borders = [0, *(int(places[first]) for first in borders[1:-1]), rows]
    for (first, last), (start, stop) in zip(pairwise(borders), pairwise(row_borders), strict=True):
        head = _levels(present, start, stop) if leaf.is_optional else b""
        if codes is None:
            body = plain[offsets[first] : offsets[last]]
        else:
            body = codes[first // 8 * bits : -(-last // 8) * bits]
            head += bytes([bits]) + _packed_run(last - first)
        yield stop - start, np.append(np.frombuffer(head, np.uint8), body) if head else body


def _levels(present: Array | None, start: int, stop: int) -> bytes:
    if present is None:
        run = thrift.varint(2 * (stop - start)) + b"\1"
    else:
        bits = np.packbits(present[start:stop], bitorder="little")
        run = _packed_run(stop - start) + bits.tobytes()
    return len(run).to_bytes(4, "little") + run


def _packed_run(count: int) -> bytes:
    return thrift.varint(2 * -(-count // 8) + 1)


def _statistics(leaf: Leaf, values: Values) -> thrift.Struct:
    nulls = 0 if values.present is None else int(np.count_nonzero(~values.present))
    statistics = {3: i64(nulls)}
    for field, index, zero in zip((6, 5), values.extremes or (), (-0.0, 0.0), strict=False):
        start = values.offsets[index] + (0 if leaf.width else 4)
        bound = values.plain[start : values.offsets[index + 1]]
        if bound.size > _LONGEST_BOUND:
            return {3: i64(nulls)}
        if leaf.is_float and not bound.view(f"<f{leaf.width}").any():  # a bound spans both zeros
            bound = np.array(zero, f"<f{leaf.width}")
        statistics[field] = thrift.binary(bound.tobytes())
    return statistics
