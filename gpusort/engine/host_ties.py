"""The ties of a ranking in the host's memory, worked on in batches on all cores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from gpusort.engine.ranking import LENGTH_BITS, Bits
from gpusort.keys import Array, unsigned
from gpusort.keys.fields import Strings
from gpusort.parallel import BATCH_ROWS, in_parallel, spans

_WORD_BYTES = 8
_SKIP_WORDS = 2**24  # compared at once, over all rows, in search of shared prefixes

# Which rows: the first ones in the order of the input, or any.
_Rows: TypeAlias = slice | Array


class HostOrder:
    def __init__(self, size: int, argsort: Callable[[Array], Array]) -> None:
        self.argsort, self.is_untouched = argsort, True
        self.rows = np.arange(size)
        self.differs = np.zeros(size, bool)  # from the row before it
        self.differs[:1] = True

    def all_tied(self) -> "HostTies":
        size = self.rows.size
        groups, depths = (np.broadcast_to(zero, size) for zero in (np.uint64(0), np.int64(0)))
        return HostTies(self, self.rows, self.rows, groups, depths)

    def result(self, *, unique: bool, limit: int | None) -> Array:
        return (self.rows[self.differs] if unique else self.rows)[:limit]


@dataclass(frozen=True)
class HostTies:
    order: HostOrder
    places: Array
    rows: Array  # at each place
    group_numbers: Array
    depths: Array  # the bytes of the current string that the group shares

    @property
    def size(self) -> int:
        return self.places.size

    @property
    def groups(self) -> int:
        return int(self.group_numbers[-1]) + 1 if self.size else 1

    def sort_by_digits(self, taken: Sequence[Bits], *, finds_ties: bool) -> None:
        def words(span: slice, rows: _Rows) -> Array:
            word = self.group_numbers[span]
            for digits, shift, size in taken:
                word = word << size | digits.words[rows].astype(np.uint64) >> shift & 2**size - 1
            return word

        bits = (self.groups - 1).bit_length() + sum(each.size for each in taken)
        self._sort(words, 4 if bits <= 32 else 8, finds_ties=finds_ties)

    def sort_by_strings(self, strings: Strings, count: int) -> None:
        bits = 8 * count + LENGTH_BITS

        def words(span: slice, rows: _Rows) -> Array:
            depths, flips = self.depths[span], strings.descending
            left = np.minimum(strings.lengths[rows] - depths, count + 1).astype(np.uint64)
            ahead = _words_at(strings.data, strings.starts[rows] + depths)
            ahead &= ~(np.uint64(2**64 - 1) >> 8 * left)
            word: Array = ahead >> (64 - 8 * count) << LENGTH_BITS | left
            word ^= (flips if isinstance(flips, bool) else flips[rows]) * np.uint64(2**bits - 1)
            word |= self.group_numbers[span] << bits
            return word

        self._sort(words, 8, finds_ties=True)

    def _sort(
        self, make_words: Callable[[slice, _Rows], Array], word_bytes: int, *, finds_ties: bool
    ) -> None:
        order, words = self.order, np.empty(self.size, unsigned(word_bytes))
        is_first, order.is_untouched = order.is_untouched, False

        def fill(span: slice) -> None:
            words[span] = make_words(span, span if is_first else self.rows[span])

        def settle(span: slice) -> None:
            if not is_first:
                order.rows[self.places[span]] = self.rows[moves[span]]
            if finds_ties:
                in_order = words[moves[span.start : span.stop + 1]]
                followers = self.places[span.start + 1 : span.stop + 1]
                order.differs[followers] = in_order[1:] != in_order[:-1]

        in_parallel(fill, spans(self.size))
        moves = order.argsort(words)
        if is_first:
            order.rows = moves
        in_parallel(settle, spans(self.size))

    def still_tied(self, strings: Strings | None = None, passed: int = 0) -> Self:
        def sift(span: slice) -> tuple[Array, Array, Array, Array]:
            heads = self.order.differs[self.places[span.start : span.stop + 1]]
            if span.stop == self.size:
                heads = np.append(heads, True)
            kept = np.flatnonzero(~(heads[:-1] & heads[1:]))
            places, depths = self.places[span][kept], self.depths[span][kept] + passed
            found = places, self.order.rows[places], heads[kept], depths
            if strings is None:
                return found
            goes_on = strings.lengths[found[1]] > depths
            return places[goes_on], found[1][goes_on], found[2][goes_on], depths[goes_on]

        def place(index: int) -> None:
            places, rows, heads, depths = parts[index]
            groups = np.cumsum(heads) + (groups_before[index] - 1)
            for whole, part in zip(tied, (places, rows, groups, depths), strict=True):
                whole[starts[index] : starts[index + 1]] = part

        parts = in_parallel(sift, spans(self.size))
        starts = np.cumsum([0, *(heads.size for _, _, heads, _ in parts)])
        groups_before = np.cumsum([0, *(np.count_nonzero(heads) for _, _, heads, _ in parts)])
        tied = [np.empty(starts[-1], dtype) for dtype in (np.int64, np.int64, np.uint64, np.int64)]
        in_parallel(place, range(len(parts)))
        return type(self)(self.order, *tied)

    def skip_shared_bytes(self, strings: Strings) -> None:
        size, rows, depths = self.size, self.rows, self.depths
        if not 0 < size <= _SKIP_WORDS // 2:
            return
        reach = min(depths.max(), (strings.lengths[rows] - depths).mean())
        if (window := min(int(reach) // _WORD_BYTES, _SKIP_WORDS // size)) < 2:
            return
        steps = np.arange(window) * _WORD_BYTES

        def shared_with_previous(span: slice) -> Array:
            own, other = rows[span], rows[np.maximum(np.arange(span.start, span.stop) - 1, 0)]
            places = [(strings.starts[row] + depths[span])[:, None] + steps for row in (own, other)]
            alike = _words_at(strings.data, places[0]) == _words_at(strings.data, places[1])
            left = np.minimum(strings.lengths[own], strings.lengths[other]) - depths[span]
            words = np.where(alike.all(axis=1), window, alike.argmin(axis=1))
            shared: Array = np.minimum(words * _WORD_BYTES, left)
            return shared

        batches = spans(size, max(1, BATCH_ROWS // window))
        shared = np.concatenate(in_parallel(shared_with_previous, batches))
        heads = np.flatnonzero(self.order.differs[self.places])
        shared[heads] = window * _WORD_BYTES
        depths += np.minimum.reduceat(shared, heads)[self.group_numbers]


def _words_at(data: Array, places: Array) -> Array:
    """The big-endian word that begins at each of these bytes, with zeros past the end."""
    if data.size < _WORD_BYTES:
        data = np.pad(data, (0, _WORD_BYTES))
    all_words: Array = np.ndarray(data.size - _WORD_BYTES + 1, ">u8", data, strides=(1,))
    within = np.minimum(places, all_words.size - 1)
    words: Array = all_words[within].astype(np.uint64)
    words <<= (8 * (places - within)).view(np.uint64)
    return words
