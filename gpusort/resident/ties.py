"""The ties of a ranking, and the order that they end in, on one GPU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from gpusort.devices import Buffer
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.programs import RANKING
from gpusort.engine.ranking import Bits
from gpusort.keys import Array, unsigned
from gpusort.keys.fields import Strings
from gpusort.resident import arrays
from gpusort.resident.arrays import INDEX, described
from gpusort.resident.fields import described_strings

_WORD = unsigned(8)
_FARTHEST = 2**62


@dataclass(frozen=True)
class ResidentOrder:
    """An Order that resident rows are gathered by where it lies."""

    rows: Buffer

    @property
    def size(self) -> int:
        return self.rows.size

    @property
    def last(self) -> Buffer:
        return self.rows.part(self.size - 1, self.size)

    def __getitem__(self, span: slice) -> Array:
        with self.rows.owner.active():
            return arrays.received(self.rows.part(span.start, span.stop))


class GpuOrder:
    def __init__(self, gpu: CudaContext, size: int, argsort: Callable[[Buffer], Buffer]) -> None:
        self.gpu, self.argsort = gpu, argsort
        self.rows, self.differs = gpu.allocate(size, INDEX), arrays.new_counts(gpu, size)
        self.described = described(gpu, self.rows, self.differs)

    def all_tied(self, rows: Buffer | None = None) -> "GpuTies":
        """All rows, or these rising ones."""
        return GpuTies(self, self.rows.size, 1, rows=rows)

    def result(self, *, unique: bool, limit: int | None) -> ResidentOrder:
        rows = arrays.take(self.rows, self._firsts) if unique else self.rows
        return ResidentOrder(rows if limit is None else rows.part(0, min(limit, rows.size)))

    def rows_before(self, place: int, *, unique: bool) -> int:
        """A place of the result, counting those that `unique` drops."""
        return arrays.item(self._firsts, place) if unique else place

    @cached_property
    def _firsts(self) -> Buffer:
        return arrays.ones_in(self.differs)


@dataclass(frozen=True)
class GpuTies:
    """Each pass is booked as so many 64-bit words read or written for each row."""

    order: GpuOrder
    size: int
    groups: int
    places: Buffer | None = None
    rows: Buffer | None = None
    group_numbers: Buffer | None = None
    depths: Buffer | None = None

    def sort_by_digits(self, taken: Sequence[Bits], *, finds_ties: bool) -> None:
        gpu, so_far = self.order.gpu, self.group_numbers
        words = gpu.allocate(self.size, _WORD)
        if not taken:
            gpu.clear(words)
        for digits, shift, size in taken:
            self._run("append_digits", 2, digits.words.described, shift, size, so_far, words)
            so_far = words
        self._sort(words, finds_ties=finds_ties)

    def sort_by_strings(self, strings: Strings, count: int) -> None:
        words = self.order.gpu.allocate(self.size, _WORD)
        self._run("string_words", 4, described_strings(strings), count, words)
        self._sort(words, finds_ties=True)

    def still_tied(self, strings: Strings | None = None, passed: int = 0) -> Self:
        order, gpu = self.order, self.order.gpu
        is_tied = arrays.new_counts(gpu, self.size)
        lengths = None if strings is None else strings.lengths
        self._run("mark_tied", 2, order.described, lengths, passed, is_tied)
        kept = arrays.ones_in(is_tied)
        size, groups = kept.size, arrays.new_counts(gpu, kept.size)
        places, rows, depths = (gpu.allocate(size, INDEX) for _ in range(3))
        tied = described(gpu, size, places, rows, groups, depths)
        gpu.spread(RANKING, "keep_tied", size, self._described, order.described, kept, passed, tied)
        gpu.ledger.moved(7 * kept.nbytes)
        return type(self)(order, size, arrays.add_up(groups), places, rows, groups, depths)

    def skip_shared_bytes(self, strings: Strings) -> None:
        shared = arrays.sequence(self.order.gpu, self.groups, _FARTHEST, 0)
        self._run("find_shared", 6, described_strings(strings), shared)
        self._run("skip_shared", 2, shared)

    def _sort(self, words: Buffer, *, finds_ties: bool) -> None:
        moves, compared = self.order.argsort(words), words if finds_ties else None
        self._run("move_rows", 4 if finds_ties else 2, moves, compared, self.order.described)

    def _run(self, kernel: str, words_moved: int, *arguments: Buffer | Array | int | None) -> None:
        self.order.gpu.spread(RANKING, kernel, self.size, self._described, *arguments)
        self.order.gpu.ledger.moved(words_moved * 8 * self.size)

    @property
    def _described(self) -> Array:
        own = self.places, self.rows, self.group_numbers, self.depths
        return described(self.order.gpu, self.size, *own)
