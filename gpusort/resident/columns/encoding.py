"""Parquet's encodings on a GPU: a dictionary where a column's values repeat, and else plain values.

Each CUDA call gives up the GIL, and threads that make many spend their time waking up. So each
kernel takes all the columns of a row group.
"""

import threading
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from gpusort.devices import Buffer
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


def encode(
    columns: Sequence[tuple[Column, Leaf]], order: Order, span: slice
) -> list[Values] | None:
    assert isinstance(order, ResidentOrder)
    with order.rows.owner.active():
        group = _Group(columns, order.rows.part(span.start, span.stop))
        with _scratch:
            fits = group.write()
        return group.received() if fits else None


class _Group:
    def __init__(self, columns: Sequence[tuple[Column, Leaf]], rows: Buffer) -> None:
        self._gpu, self._rows = arrays.gpu_of(rows), rows
        self._columns: list[tuple[Stored, Buffer | None, Leaf]] = []
        for column, leaf in columns:
            assert isinstance(column, ResidentColumn)
            self._columns.append((column.stored, column.nulls, leaf))
        self._stride = -(-rows.size // PARQUET.threads) * PARQUET.threads
        self._firsts = np.arange(len(columns) + 1) * self._stride  # each column's first cell

    def write(self) -> bool:
        """Encode on the GPU, unless the values are too large."""
        gpu, cells = self._gpu, int(self._firsts[-1])
        table, slots = gpu.allocate(2 * cells, _PLACE), gpu.allocate(cells, _PLACE)
        counts, offsets = arrays.new_counts(gpu, cells), arrays.new_counts(gpu, cells)
        columns = self._sent([self._describe(*column) for column in self._columns])
        sizes = self._rows.size, self._stride
        group = described(gpu, columns, self._rows, *sizes, table, slots, counts)

        gpu.clear(table)
        gpu.spread(PARQUET, "find_slots", cells, group)
        gpu.spread(PARQUET, "count_values", cells, group)
        arrays.scan(counts)
        choices = self._choose(*np.divmod(np.diff(arrays.items(counts, self._firsts)), 2**32))

        gpu.spread(PARQUET, "measure_plain", cells, group, choices, offsets)
        arrays.scan(offsets)
        starts = arrays.items(offsets, self._firsts)
        if starts[-1] > _MOST_BYTES:
            return False

        self._plain = gpu.allocate(int(starts[-1]), BYTE)
        extremes = gpu.allocate(2 * len(self._columns), _PLACE)
        gpu.clear(extremes)
        gpu.spread(PARQUET, "write_cells", cells, group, choices, offsets, self._plain, extremes)
        self._find_pages(offsets, np.diff(starts).tolist(), arrays.received(extremes))
        return True

    def received(self) -> list[Values]:
        plain, packed = arrays.received(self._plain), arrays.received(self._packed)

        def values(index: int) -> Values:
            first, count = index * self._stride, self._counts[index]

            def plain_of(start: int, stop: int) -> Array:
                return plain[self._offsets[first + start] : self._offsets[first + stop]]

            codes, levels = (packed[start:stop] for start, stop in self._packed_spans[index])
            bounds = [plain_of(place, place + 1) for place in self._extremes[index]]
            own = [Page(range(*rows), plain_of(*rows)) for rows in pairwise(self._borders[index])]
            found = Values(count, levels if count < self._rows.size else None, own, bounds)
            if not (distinct := self._distinct[index]):
                return found
            ((rows, dictionary),) = own
            page = Page(rows, codes[: -(-count // 8) * code_bits(distinct)])
            return found._replace(pages=[page], dictionary=dictionary, distinct=distinct)

        return list(map(values, range(len(self._columns))))

    def _choose(self, distinct: Array, counts: Array) -> Buffer:
        """Which columns get a dictionary, and where their codes and their levels go."""
        self._counts: list[int] = counts.tolist()
        self._distinct = np.where(
            distinct * _REPEATS_FOR_DICTIONARY <= counts, distinct, 0
        ).tolist()
        bits = [own and code_bits(own) for own in self._distinct]
        widths = zip(bits, (nulls is not None for _, nulls, _ in self._columns), strict=True)
        sizes = [width * self._stride // 8 for pair in widths for width in pair]
        spans = list(pairwise(accumulate(sizes, initial=0)))
        self._packed_spans = list(zip(spans[::2], spans[1::2], strict=True))
        self._packed = self._gpu.allocate(sum(sizes), BYTE)
        self._gpu.clear(self._packed)
        places = [[self._packed.part(*span) for span in pair] for pair in self._packed_spans]
        return self._sent(
            [described(self._gpu, own, *pair) for own, pair in zip(bits, places, strict=True)]
        )

    def _find_pages(self, offsets: Buffer, sizes: list[int], extremes: Array) -> None:
        """Cut plain columns into pages, and look up where those and the bounds lie."""
        rows, self._borders = self._rows.size, []
        self._extremes = [
            [own - 1 for own in pair if own] for pair in extremes.reshape(-1, 2).tolist()
        ]
        cells = []
        for index, size in enumerate(sizes):
            count = 1 if self._distinct[index] else size // pages.PAGE_BYTES + 1
            self._borders.append([*range(0, rows, 8 * -(-rows // (8 * count))), rows])
            bounds = [place + side for place in self._extremes[index] for side in (0, 1)]
            cells += [index * self._stride + place for place in self._borders[index] + bounds]
        self._offsets = dict(zip(cells, arrays.items(offsets, cells).tolist(), strict=True))

    def _describe(self, stored: Stored, nulls: Buffer | None, leaf: Leaf) -> Array:
        widths = stored.data.dtype.itemsize, leaf.width
        return described(
            self._gpu, *stored, nulls, *widths, leaf.is_big_endian, leaf.tries_dictionary
        )

    def _sent(self, structs: list[Array]) -> Buffer:
        return arrays.sent(self._gpu, np.concatenate(structs))
