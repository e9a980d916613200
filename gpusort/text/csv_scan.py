"""Finding the records and cells of delimited text, with no loop over its bytes.

A quote opens a cell only as its first byte or after one space, so the one in `5" nail` is just a
character. Within a quoted cell two quotes stand for one. Take each run of quotes as a whole, and an
even run changes nothing; an odd run that begins a cell flips between inside and outside; and any
other odd run leaves us outside, wherever we were. A running sum then gives the state everywhere.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.keys import Array
from gpusort.keys.columns import stretches, to_numpy
from gpusort.text.source import CR, LF

_QUOTE, _SPACE = b'" '


class Quotes:
    """The odd runs of quotes in whole lines."""

    def __init__(self, data: Array, delimiter: int, newline: int) -> None:
        quotes = np.flatnonzero(data == _QUOTE)
        firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
        counts = np.diff(firsts, append=quotes.size)
        is_odd = counts % 2 == 1
        self.places, self._counts = quotes[firsts[is_odd]], counts[is_odd]
        self._data, self._delimiter, self._newline = data, delimiter, newline
        before = data[self.places - 1]  # at 0 this is the last byte, a newline too
        if delimiter != _SPACE:
            before = np.where(before == _SPACE, data[self.places - 2], before)
        flips = (before == delimiter) | (before == newline)
        count = np.cumsum(flips)
        since_reset = count - np.maximum.accumulate(np.where(flips, 0, count))
        self._resets = not flips.all()
        # Whether we are inside after so many runs, if we began outside.
        self._inside = np.append(False, since_reset % 2 == 1)

    def ends_inside(self, began_inside: bool) -> bool:
        return bool(self._inside[-1]) ^ (began_inside and not self._resets)

    def runaway(self) -> int | None:
        """A quote whose cell runs over a line end, up to a quote that ends no cell.

        The first was left open and the second opens another cell, so rows would merge unseen.
        """
        closers = np.flatnonzero(self._inside[:-1])
        after = self._data[self.places[closers] + self._counts[closers]]
        closers = closers[~np.isin(after, (self._delimiter, LF, CR))]
        starts = self.places[closers - 1]
        cells = stretches(self._data, starts, self.places[closers])
        runaways = starts[to_numpy(pc.match_substring(cells, chr(self._newline)))]
        return int(runaways[0]) if runaways.size else None

    def outside(self, places: Array) -> Array:
        return (
            places[~self._inside[self.places.searchsorted(places)]] if self.places.size else places
        )


class Scan:
    """Whole records. Blank lines are none."""

    def __init__(self, data: Array, delimiter: int, newline: int) -> None:
        self._data, self.quotes = data, Quotes(data, delimiter, newline)
        borders = np.flatnonzero((data == delimiter) | (data == newline))
        self._borders = np.append(-1, self.quotes.outside(borders))
        lasts = np.flatnonzero(data[self._borders[1:]] == newline) + 1
        firsts = np.append(0, lasts[:-1])[: lasts.size]
        starts, ends = self._borders[firsts] + 1, self._borders[lasts]
        ends_in_cr = (newline == LF) & (data[ends - 1] == CR) & (ends > starts)
        is_record = ends - ends_in_cr > starts
        indented = np.flatnonzero((lasts - firsts == 1) & np.isin(data[starts], list(b" \t")))
        lines = stretches(data, starts[indented], ends[indented])
        is_record[indented] = to_numpy(pc.match_substring_regex(lines, r"\S"))
        self._firsts, self._ends = firsts[is_record], (ends - ends_in_cr)[is_record]
        self.starts, self.stops = starts[is_record], ends[is_record] + 1
        self.widths = (lasts - firsts)[is_record]

    def column(self, index: int) -> pa.Array:
        """Every record must have it."""
        borders = self._firsts + index
        return self._cells(borders, self._ends)

    def row(self, index: int) -> list[bytes]:
        borders = self._firsts[index] + np.arange(self.widths[index])
        cells: list[bytes] = self._cells(borders, self._ends[index]).to_pylist()
        return cells

    def _cells(self, borders: Array, record_ends: Array) -> pa.Array:
        """What follows each of these borders, without its quotes."""
        starts = self._borders[borders] + 1
        stops = np.minimum(self._borders[borders + 1], record_ends)
        is_quoted = (self._data[starts] == _QUOTE) & (stops > starts)
        is_closed = is_quoted & (self._data[stops - 1] == _QUOTE) & (stops > starts + 1)
        cells = stretches(self._data, starts + is_quoted, stops - is_closed)
        is_spaced = (self._data[starts] == _SPACE) & (stops > starts + 2)
        is_spaced[is_spaced] = self._data[starts[is_spaced] + 1] == _QUOTE
        if is_spaced.any():  # the space stays, as it does in the column's other cells
            bare = pc.replace_substring_regex(cells, '(?s)^ "(.*)"$', r" \1")
            cells, is_quoted = pc.if_else(is_spaced, bare, cells), is_quoted | is_spaced
        if not is_quoted.any():
            return cells
        return pc.if_else(is_quoted, pc.replace_substring(cells, '""', '"'), cells)
