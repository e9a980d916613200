"""Parquet's encodings on a GPU: a dictionary where a column's values repeat, and else plain values.

Each CUDA call gives up the GIL, and threads that make many spend their time waking up. So each
kernel takes all the columns of a row group.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from gpusort.batches.lane import BYTE, INDEX
from gpusort.devices import pages
from gpusort.devices.buffers import Buffer
from gpusort.devices.cuda import arrays
from gpusort.devices.cuda.arrays import described
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.programs import PARQUET
from gpusort.devices.cuda.structs import lane_struct
from gpusort.devices.pages import LeafLanes, Page, Values, code_bits
from gpusort.keys import Array, unsigned

_PLACE = unsigned(4)
_REPEATS_FOR_DICTIONARY = 4  # with fewer, compressed plain values are about as small
_MOST_BYTES = 2**30  # a page's size has 31 bits


@dataclass
class _Chunk:
    """What is known of one column in the group, step by step."""

    lanes: LeafLanes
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
        """The Column of parquet.cu."""
        leaf, nulls, values, codes = self.lanes
        data, offsets, width = lane_struct(gpu, values)
        plain = leaf.width, leaf.is_big_endian, leaf.tries_dictionary
        return described(gpu, leaf.order, data, offsets, codes, nulls, width, *plain)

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
    gpu: CudaContext,
    leaves: Sequence[LeafLanes],
    rows: int,
    to_host: Callable[[list[Buffer]], list[Array]],
) -> list[Values] | None:
    stride = -(-rows // PARQUET.threads) * PARQUET.threads
    chunks = [_Chunk(lanes, index * stride) for index, lanes in enumerate(leaves)]
    if (written := _write(gpu, chunks, rows, stride)) is None:
        return None
    plain, packed = to_host([written[0], written[2]])
    return [chunk.values(plain, written[1], packed) for chunk in chunks]


def _write(
    gpu: CudaContext, chunks: list[_Chunk], rows: int, stride: int
) -> tuple[Buffer, dict[int, int], Buffer] | None:
    """The plain bytes, where some cells lie in them, and the packed bits. None if too large."""
    cells = len(chunks) * stride
    column_borders = np.arange(0, cells + 1, stride)
    table, slots = gpu.allocate(2 * cells, _PLACE), gpu.allocate(cells, _PLACE)
    counts, offsets = arrays.new_counts(gpu, cells), arrays.new_counts(gpu, cells)
    columns = gpu.post(np.concatenate([chunk.described(gpu) for chunk in chunks]))
    group = described(gpu, columns, rows, stride, table, slots, counts)

    gpu.clear(table)
    gpu.spread(PARQUET, "find_slots", cells, group)
    gpu.spread(PARQUET, "count_values", cells, group)
    arrays.scan(counts)
    packed, choices = _choose(
        gpu, chunks, np.diff(gpu.rows.values_at(counts, column_borders)), stride
    )

    gpu.spread(PARQUET, "measure_plain", cells, group, choices, offsets)
    arrays.scan(offsets)
    sizes = np.diff(gpu.rows.values_at(offsets, column_borders)).tolist()
    if sum(sizes) > _MOST_BYTES:
        return None

    plain, extremes = gpu.allocate(sum(sizes), BYTE), gpu.allocate(2 * len(chunks), _PLACE)
    gpu.clear(extremes)
    gpu.spread(PARQUET, "write_cells", cells, group, choices, offsets, plain, extremes)

    wanted = []
    pairs = gpu.to_host(extremes).reshape(-1, 2).tolist()
    for chunk, size, pair in zip(chunks, sizes, pairs, strict=True):
        count = 1 if chunk.distinct else size // pages.PAGE_BYTES + 1
        chunk.borders = [*range(0, rows, 8 * -(-rows // (8 * count))), rows]
        chunk.extremes = [place - 1 for place in pair if place]
        wanted += [chunk.first_cell + row for row in chunk.borders + chunk.extremes + pair]
    places = gpu.rows.values_at(offsets, np.array(wanted, INDEX)).tolist()
    return plain, dict(zip(wanted, places, strict=True)), packed


def _choose(
    gpu: CudaContext, chunks: list[_Chunk], counts: Array, stride: int
) -> tuple[Buffer, Buffer]:
    """Which columns get a dictionary. Returns room for all codes and levels, and the Choices."""
    size = 0
    for chunk, count in zip(chunks, counts.tolist(), strict=True):
        distinct, chunk.present = divmod(count, 2**32)  # one scan has summed both
        chunk.distinct = distinct if distinct * _REPEATS_FOR_DICTIONARY <= chunk.present else 0
        chunk.codes = slice(size, size := size + chunk.code_bits * stride // 8)
        chunk.levels = slice(size, size := size + (stride // 8 if chunk.lanes.nulls else 0))
    packed = gpu.allocate(size, BYTE)
    gpu.clear(packed)
    base = gpu.address(packed)
    choices = [
        described(gpu, chunk.code_bits, base + chunk.codes.start, base + chunk.levels.start)
        for chunk in chunks
    ]
    return packed, gpu.post(np.concatenate(choices))
