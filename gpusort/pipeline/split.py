"""The exact split of runs into partitions, from their indexes alone.

Rows are ordered by (key, run, position), so no two tie, whatever the skew. Put all blocks in the
order of their samples. Before any sample, each run has at most one *open* block, whose rows may lie
on either side of it. Every earlier block is *settled*: it lies before the sample whole.

So the indexes tell which blocks can hold the rows between two ranks. A partition loads those, sorts
them, and drops the few rows that lie outside. No run is searched, wherever it waits.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusort.batches.lane import offsets_of
from gpusort.keys import Array
from gpusort.pipeline.budget import PartitionBudget
from gpusort.pipeline.run import Run
from gpusort.pipeline.samples import order_samples


class Border(NamedTuple):
    """The last row of one partition, which the next loads too, so that the two can be compared."""

    low: int  # no later sample than this is certain not to come after the row
    high: int  # and this one is certain to
    rank: int | None  # among the runs' rows; None if the row is the sample `low` itself


class Place(NamedTuple):
    """A row among those that a partition loads: by where they lie, or by their order."""

    row: int
    is_in_order: bool


class Partition(NamedTuple):
    blocks: list[tuple[Run, int, int]]  # the first of each run to load, and the one after the last
    first: Place | None  # the last row of the partition before
    last: Place


class Load(NamedTuple):
    rows: int
    size: int
    written_size: int  # without a long row that is loaded only to be compared


class Split:
    def __init__(self, runs: Sequence[Run], room: int) -> None:
        self._runs, self._order = runs, order_samples(runs, room)
        self._first_blocks = offsets_of(np.array([run.index.borders.size - 1 for run in runs]))
        self._samples = count = self._order.size
        # With its run's number in front, each block's place in the order can be searched for.
        self._places = np.repeat(np.arange(len(runs)) * count, np.diff(self._first_blocks))
        self._places[self._order] += np.arange(count)
        rows = np.concatenate([np.diff(run.index.borders) for run in runs])
        self._can_be_open = rows > 1
        self._begun_rows, self._settled_rows = self._totals(rows)
        sizes = np.concatenate([np.diff(run.index.sizes) for run in runs])
        self._begun_size, self._settled_size = self._totals(sizes)
        self.rows, self.size = int(self._begun_rows[-1]), int(self._begun_size[-1])

    def borders(self, budget: PartitionBudget, ranks: range) -> list[tuple[Border | None, Border]]:
        """Of each partition of these rows: at exact ranks, or where rows of uneven sizes rule that
        out, at samples."""
        if not ranks:
            return []
        first, last = self._ends_of(ranks)
        rows, size = len(ranks), self.size * len(ranks) // self.rows
        borders = [self._at_rank(ranks[own - 1]) for own in budget.even_ranks(rows, size)]
        if not all(budget.fits(*self.load(*pair)) for pair in _with_previous(first, borders)):
            borders = self._by_size(budget, first, last)
        return _with_previous(first, borders)

    def blocks_for(self, ranks: range) -> tuple[Array, Array]:
        """Of each run, the first block that can hold these rows or the one before them, and the
        block after the last. All rows of its earlier blocks come before those."""
        return self._blocks_between(*self._ends_of(ranks))

    def load(self, first: Border | None, last: Border) -> Load:
        low = first.low if first else 0
        rows = self._begun_rows[last.high] - self._settled_rows[low]
        size = self._begun_size[last.high] - self._settled_size[low]
        compared = 0
        if first and not self._can_be_open[self._order[low]]:
            compared = self._begun_size[low + 1] - self._begun_size[low]
        return Load(int(rows), int(size), int(size - compared))

    def partition(self, first: Border | None, last: Border) -> Partition:
        low = first.low if first else 0
        starts, stops = self._blocks_between(first, last)
        blocks = [
            (self._runs[j], int(starts[j]), int(stops[j]))
            for j in np.flatnonzero(starts < stops).tolist()
        ]

        def place(border: Border) -> Place:
            if border.rank is not None:
                return Place(border.rank - int(self._settled_rows[low]), is_in_order=True)
            block = self._order[border.low]
            number = self._first_blocks.searchsorted(block, "right") - 1
            ends = np.append(stops[:number], block - self._first_blocks[number])
            loaded = zip(self._runs, starts, ends, strict=False)
            before = sum(
                run.index.borders[end] - run.index.borders[start] for run, start, end in loaded
            )
            return Place(int(before), is_in_order=False)

        return Partition(blocks, first and place(first), place(last))

    def _totals(self, amounts: Array) -> tuple[Array, Array]:
        """Before each sample: the sums over the blocks that have begun, and that are settled."""
        if_open = amounts * self._can_be_open
        settled_by_next = np.append(0, if_open[:-1])
        # A whole run's last block is one row, so is never open. Any other stays open to the end.
        settled_by_next[self._first_blocks[:-1]] = 0
        begun = offsets_of(amounts[self._order])
        settled = offsets_of((amounts - if_open + settled_by_next)[self._order])
        settled[-1] = begun[-1]
        return begun, settled

    def _ends_of(self, ranks: range) -> tuple[Border | None, Border]:
        first = self._at_rank(ranks.start - 1) if ranks.start else None
        return first, self._at_rank(ranks.stop - 1)

    def _blocks_between(self, first: Border | None, last: Border) -> tuple[Array, Array]:
        starts = self._blocks_before(first.low if first else 0)
        starts -= (starts > 0) & self._can_be_open[self._first_blocks[:-1] + starts - 1]
        return starts, self._blocks_before(last.high)

    def _blocks_before(self, sample: int) -> Array:
        """How many blocks of each run begin before it."""
        wanted = np.arange(len(self._runs)) * self._samples + sample
        return self._places.searchsorted(wanted) - self._first_blocks[:-1]

    def _at_rank(self, rank: int) -> Border:
        low = self._begun_rows.searchsorted(rank, "right") - 1
        return Border(int(low), int(self._settled_rows.searchsorted(rank + 1)), rank)

    def _by_size(self, budget: PartitionBudget, first: Border | None, last: Border) -> list[Border]:
        """Each partition has as many blocks as it can."""
        borders: list[Border] = []
        usual_size = budget.usual_size(self.rows, self.size)

        def is_too_far(border: Border) -> bool:
            size = self._begun_size[border.low] - self._begun_size[first.low if first else 0]
            return not budget.fits(*self.load(first, border)) or size > usual_size

        while (begin := first.high if first else 0) < last.low and is_too_far(last):
            too_far = bisect_left(
                range(last.low), True, begin, key=lambda sample: is_too_far(_at_sample(sample))
            )
            borders.append(first := _at_sample(max(begin, too_far - 1)))
        return [*borders, last]


def _at_sample(sample: int) -> Border:
    return Border(sample, sample + 1, None)


def _with_previous(
    first: Border | None, borders: list[Border]
) -> list[tuple[Border | None, Border]]:
    return list(zip([first, *borders], borders, strict=False))
