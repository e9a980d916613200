"""Sorted runs that wait on the host, and where to cut them into partitions that fit."""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil

import numpy as np

from gpusort.heap import discard
from gpusort.keys import Array, DType, KeyType
from gpusort.parallel import in_parallel, spans
from gpusort.spill import SpillFile

_SLACK = 4  # a partition may fall short of the most that fits by one part in so many
_AIM = 0.95  # of the most that fits
_MOST_GUESSES = 64  # each takes memory for every run
_DISCARDED_ROWS = 2**26


class Shelf:
    """One long array, in memory or in a spill file."""

    def __init__(self, rows: int, dtype: DType, file: SpillFile | None) -> None:
        self.dtype, self._file = dtype, file
        self._array = np.empty(0 if file else rows, dtype)

    def write(self, start: int, chunk: Array) -> None:
        if self._file:
            self._file.write(start * self.dtype.itemsize, chunk)
        else:
            self._array[start : start + chunk.size] = chunk

    def read(self, start: int, chunk: Array) -> None:
        if self._file:
            self._file.read_into(start * self.dtype.itemsize, chunk)
        else:
            chunk[:] = self._array[start : start + chunk.size]

    def empty(self) -> None:
        """One thread alone would take long over the pages of many gigabytes."""
        array = self._array
        in_parallel(lambda span: discard(array[span]), spans(array.size, _DISCARDED_ROWS))

    def at(self, positions: Array) -> Array:
        if not self._file:
            return self._array[positions]
        size = self.dtype.itemsize
        found = (self._file.read(position * size, size) for position in positions.tolist())
        return np.frombuffer(b"".join(found), self.dtype)


class Pieces:
    """Some stretches of a shelf, read as their concatenation."""

    def __init__(self, shelf: Shelf, starts: Array, stops: Array) -> None:
        self._shelf, self._starts = shelf, starts
        self._borders = np.append(0, np.cumsum(stops - starts))
        self.rows = int(self._borders[-1])

    def read(self, start: int, chunk: Array) -> None:
        while chunk.size:
            piece = self._borders.searchsorted(start, "right") - 1
            count = min(chunk.size, int(self._borders[piece + 1]) - start)
            self._shelf.read(int(self._starts[piece] + start - self._borders[piece]), chunk[:count])
            start, chunk = start + count, chunk[count:]


class Cutter:
    """Rows are ordered by (key, place on the shelf), so no two tie, whatever the keys."""

    def __init__(self, keys: Shelf, key_type: KeyType, *, descending: bool) -> None:
        self._keys, self._key_type, self._descending = keys, key_type, descending

    def partitions(self, borders: list[int], most_rows: int) -> Iterator[tuple[Array, Array]]:
        """Where each partition starts and stops in every run. It has at most `most_rows`."""
        starts, ends = (np.array(side, np.int64) for side in zip(*pairwise(borders), strict=True))
        count = min(_MOST_GUESSES, ceil((ends - starts).sum() / (_AIM * most_rows)))
        for guess in (*self._guesses(starts, ends, count), ends):
            while (guess - starts).sum() > most_rows:
                stops = self._cut(starts, np.minimum(guess, starts + most_rows), most_rows)
                yield starts, stops
                starts = stops
            if (guess > starts).any():
                yield starts, guess
            starts = guess

    def _guesses(self, starts: Array, ends: Array, count: int) -> Array:
        """Cuts into `count` parts, all in one search. The parts are even if the runs are alike."""
        places = starts + (ends - starts) * np.arange(1, count)[:, None] // count
        words = self._words_at(places.ravel()).reshape(places.shape)
        medians = np.arange(count - 1), words.argsort(kind="stable")[:, starts.size // 2]
        return self._after(words[medians][:, None], places[medians][:, None], starts, ends)

    def _cut(self, starts: Array, high: Array, most_rows: int) -> Array:
        """A window in each run narrows round the cut, by a pivot from the middle of them all."""
        low = starts
        while (low - starts).sum() < most_rows - most_rows // _SLACK:
            runs = np.flatnonzero(low < high)
            middles = (low[runs] + high[runs]) // 2
            words = self._words_at(middles)
            ranked = words.argsort(kind="stable")
            weights = np.cumsum((high - low)[runs[ranked]])
            pivot = ranked[weights.searchsorted(weights[-1] / 2)]
            stops = self._after(words[pivot], middles[pivot], low, high)
            if (stops - starts).sum() <= most_rows:
                low = stops
            else:
                high = stops
                high[runs[pivot]] -= 1
        return low

    def _after(self, word: Array, place: Array, low: Array, high: Array) -> Array:
        """The first row of each window that comes after the one at `place`. They broadcast."""
        word, place, low, high = map(np.array, np.broadcast_arrays(word, place, low, high))
        while (is_open := low < high).any():
            middles = (low[is_open] + high[is_open]) // 2
            words, pivots = self._words_at(middles), word[is_open]
            is_after = (words > pivots) | (words == pivots) & (middles > place[is_open])
            high[is_open] = np.where(is_after, middles, high[is_open])
            low[is_open] = np.where(is_after, low[is_open], middles + 1)
        return low

    def _words_at(self, positions: Array) -> Array:
        key_type = self._key_type
        native = key_type.native(self._keys.at(positions))
        words: Array = key_type.ordinals(native)
        if self._descending:
            words = ~words
        elif key_type.is_time:
            words = words - 1  # NaT has the least ordinal, which leaves the greatest free
        if (missing := key_type.missing(native)) is not None:
            words[missing] = np.iinfo(words.dtype).max
        return words
