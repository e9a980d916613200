"""Parquet's encodings on a GPU: a dictionary where a column's values repeat, and else plain values.

Each CUDA call gives up the GIL, and threads that make many spend their time waking up. So each
kernel takes all the columns of a row group.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from gpusort.devices import Buffer
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.programs import PARQUET
from gpusort.formats.columns import Column
from gpusort.formats.dataset import Order
from gpusort.formats.parquet import pages
from gpusort.formats.parquet.pages import Leaf, Page, Values, code_bits
from gpusort.keys import Array, unsigned
from gpusort.resident import arrays
from gpusort.resident.arrays import BYTE, described
from gpusort.resident.columns.base import ResidentColumn, Stored
from gpusort.resident.ties import ResidentOrder

_PLACE = unsigned(4)
_REPEATS_FOR_DICTIONARY = 4  # with fewer, compressed plain values are about as small
_MOST_BYTES = 2**30  # a page's size has 31 bits

_scratch = threading.Lock()  # a group needs 28 bytes of it for each cell


@dataclass
class _Chunk:
    """What is known of one column in the group, step by step."""

    stored: Stored
    nulls: Buffer | None
    leaf: Leaf
    first_cell: int
    present: int = 0
    distinct: int = 0  # if it gets a dictionary
    codes: slice = field(init=False)  # of the packed bits
    levels: slice = field(init=False)
    borders: list[int] = field(init=False)  # the rows between its plain pages
    extremes: list[int] = field(init=False)  # the rows of its least and greatest value

    @property
    def code_bits(self) -> int:
        return self.distinct and code_bits(self.distinct)

    def described(self, gpu: CudaContext) -> Array:
        leaf, width = self.leaf, self.stored.data.dtype.itemsize
        own = width, leaf.width, leaf.is_big_endian, leaf.tries_dictionary
        return described(gpu, *self.stored, self.nulls, *own)

    def values(self, plain: Array, offsets: dict[int, int], packed: Array) -> Values:
        def plain_of(start: int, stop: int) -> Array:
            return plain[offsets[self.first_cell + start] : offsets[self.first_cell + stop]]

        levels = packed[self.levels] if self.present < self.borders[-1] else None
        own = [Page(range(*rows), plain_of(*rows)) for rows in pairwise(self.borders)]
        bounds = [plain_of(row, row + 1) for row in self.extremes]
        if not self.distinct:
            return Values(self.present, levels, own, bounds)
        ((rows, dictionary),) = own
        codes = packed[self.codes][: -(-self.present // 8) * self.code_bits]
        return Values(self.present, levels, [Page(rows, codes)], bounds, dictionary, self.distinct)


def encode(
    columns: Sequence[tuple[Column, Leaf]], order: Order, span: slice
) -> list[Values] | None:
    assert isinstance(order, ResidentOrder)
    rows, chunks = order.rows.part(span.start, span.stop), list[_Chunk]()
    stride = -(-rows.size // PARQUET.threads) * PARQUET.threads
    with rows.owner.active():
        for column, leaf in columns:
            assert isinstance(column, ResidentColumn)
            chunks.append(_Chunk(column.stored, column.nulls, leaf, len(chunks) * stride))
        with _scratch:
            written = _write(chunks, rows, stride)
        if written is None:
            return None
        plain, offsets, packed = written
        on_host = arrays.received(plain), offsets, arrays.received(packed)
    return [chunk.values(*on_host) for chunk in chunks]


def _write(
    chunks: list[_Chunk], rows: Buffer, stride: int
) -> tuple[Buffer, dict[int, int], Buffer] | None:
    """The plain bytes, where some cells lie in them, and the packed bits. None if too large."""
    gpu, cells = arrays.gpu_of(rows), len(chunks) * stride
    column_borders = range(0, cells + 1, stride)
    table, slots = gpu.allocate(2 * cells, _PLACE), gpu.allocate(cells, _PLACE)
    counts, offsets = arrays.new_counts(gpu, cells), arrays.new_counts(gpu, cells)
    columns = arrays.sent(gpu, np.concatenate([chunk.described(gpu) for chunk in chunks]))
    group = described(gpu, columns, rows, rows.size, stride, table, slots, counts)

    gpu.clear(table)
    gpu.spread(PARQUET, "find_slots", cells, group)
    gpu.spread(PARQUET, "count_values", cells, group)
    arrays.scan(counts)
    packed, choices = _choose(gpu, chunks, np.diff(arrays.items(counts, column_borders)), stride)

    gpu.spread(PARQUET, "measure_plain", cells, group, choices, offsets)
    arrays.scan(offsets)
    sizes = np.diff(arrays.items(offsets, column_borders)).tolist()
    if sum(sizes) > _MOST_BYTES:
        return None

    plain, extremes = gpu.allocate(sum(sizes), BYTE), gpu.allocate(2 * len(chunks), _PLACE)
    gpu.clear(extremes)
    gpu.spread(PARQUET, "write_cells", cells, group, choices, offsets, plain, extremes)

    wanted = []
    pairs = arrays.received(extremes).reshape(-1, 2).tolist()
    for chunk, size, pair in zip(chunks, sizes, pairs, strict=True):
        count = 1 if chunk.distinct else size // pages.PAGE_BYTES + 1
        chunk.borders = [*range(0, rows.size, 8 * -(-rows.size // (8 * count))), rows.size]
        chunk.extremes = [place - 1 for place in pair if place]
        wanted += [chunk.first_cell + row for row in chunk.borders + chunk.extremes + pair]
    return plain, dict(zip(wanted, arrays.items(offsets, wanted).tolist(), strict=True)), packed


def _choose(
    gpu: CudaContext, chunks: list[_Chunk], counts: Array, stride: int
) -> tuple[Buffer, Buffer]:
    """Which columns get a dictionary. Returns room for all codes and levels, and the Choices."""
    size = 0
    for chunk, count in zip(chunks, counts.tolist(), strict=True):
        distinct, chunk.present = divmod(count, 2**32)  # one scan has summed both
        chunk.distinct = distinct if distinct * _REPEATS_FOR_DICTIONARY <= chunk.present else 0
        chunk.codes = slice(size, size := size + chunk.code_bits * stride // 8)
        chunk.levels = slice(size, size := size + (stride // 8 if chunk.nulls else 0))
    packed = gpu.allocate(size, BYTE)
    gpu.clear(packed)
    base = gpu.address(packed)
    choices = [
        described(gpu, chunk.code_bits, base + chunk.codes.start, base + chunk.levels.start)
        for chunk in chunks
    ]
    return packed, arrays.sent(gpu, np.concatenate(choices))
