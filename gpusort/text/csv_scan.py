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
from gpusort.text.csv_syntax import QUOTE, SPACE, Quoting, Syntax
from gpusort.text.source import CR, LF

_ENCLOSED = '^ ?"(?:[^"]|"")*"$'


class Quotes:
    """The odd runs of quotes in whole lines, which are without their escapes."""

    def __init__(self, data: Array, syntax: Syntax) -> None:
        quotes = np.flatnonzero(data == QUOTE) if syntax.quotes_span else np.zeros(0, np.int64)
        firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
        counts = np.diff(firsts, append=quotes.size)
        is_odd = counts % 2 == 1
        self.places, self._counts = quotes[firsts[is_odd]], counts[is_odd]
        self._data, self._syntax = data, syntax
        flips = syntax.begin_cells(data, self.places)
        count = np.cumsum(flips)
        since_reset = count - np.maximum.accumulate(np.where(flips, 0, count))
        self._resets = not flips.all()
        # Whether we are inside after so many runs, if we began outside.
        self._inside = np.append(False, since_reset % 2 == 1)

    def ends_inside(self, began_inside: bool) -> bool:
        return bool(self._inside[-1]) ^ (began_inside and not self._resets)

    def closed_early(self) -> Array:
        """The numbers of the runs that close a quoted cell before its end."""
        closers = np.flatnonzero(self._inside[:-1])
        after = self._data[self.places[closers] + self._counts[closers]]
        return closers[~np.isin(after, (self._syntax.delimiter, LF, CR))]

    def unclosed(self) -> int | None:
        """A quote whose cell has no end, or runs over a line end up to a quote that ends no cell.

        That second quote opens another cell, so rows would merge unseen.
        """
        if self.ends_inside(False):
            return int(self.places[-1])
        closers = self.closed_early()
        starts = self.places[closers - 1]
        cells = stretches(self._data, starts, self.places[closers])
        runaways = starts[to_numpy(pc.match_substring(cells, chr(self._syntax.newline)))]
        return int(runaways[0]) if runaways.size else None

    def only_enclose(self) -> bool:
        """Whether each quoted cell ends with its quote, and holds no delimiter or line end."""
        if self.ends_inside(False) or self.closed_early().size:
            return False
        is_border = (self._data == self._syntax.delimiter) | (self._data == self._syntax.newline)
        borders = np.flatnonzero(is_border) if self._inside.any() else np.zeros(0, np.int64)
        return self.outside(borders).size == borders.size

    def outside(self, places: Array) -> Array:
        return (
            places[~self._inside[self.places.searchsorted(places)]] if self.places.size else places
        )


class Scan:
    """The records of whole lines. Each has a place in `starts`, `ends`, `stops` and `widths`."""

    def __init__(
        self,
        data: Array,
        syntax: Syntax,
        *,
        more_line_ends: Array | None = None,
        keeps_blank_lines: bool = False,
    ) -> None:
        self.data, self.syntax = data, syntax
        marks, newline = syntax.without_escapes(data), syntax.newline
        if more_line_ends is not None:
            marks = marks.copy()
            marks[more_line_ends] = newline
        self._marks, self.quotes = marks, Quotes(marks, syntax)
        is_border = (marks == syntax.delimiter) | (marks == newline)
        borders = np.append(-1, self.quotes.outside(np.flatnonzero(is_border)))
        self._before, self._after = borders[:-1], borders[1:]  # each cell
        past_lasts = np.flatnonzero(marks[self._after] == newline) + 1
        self._firsts = np.append(0, past_lasts[:-1])[: past_lasts.size]
        self.widths = past_lasts - self._firsts
        self.starts, self.stops = borders[self._firsts] + 1, borders[past_lasts] + 1
        self.size = int(self.stops.max(initial=0))  # a record that does not end is left out
        ends_in_cr = (newline == LF) & (marks[self.stops - 2] == CR)
        self.ends = np.maximum(self.stops - 1 - ends_in_cr, self.starts)  # before the line end
        if syntax.is_aligned:
            self._drop_padding()
        if not keeps_blank_lines:
            self.drop(self._are_blank())

    def drop(self, is_dropped: Array) -> None:
        """Forget these records."""
        if is_dropped.any():
            arrays = self.starts, self.ends, self.stops, self.widths, self._firsts
            kept = (own[~is_dropped] for own in arrays)
            self.starts, self.ends, self.stops, self.widths, self._firsts = kept

    def other_line_ends(self) -> Array:
        """Those of the other kind, outside quotes, which this scan took for characters."""
        places = self.quotes.outside(self.syntax.other_line_ends(self._marks))
        return places[places < self.size]

    def line(self, index: int) -> bytes:
        """A record as it is written, without its line end."""
        return self.data[self.starts[index] : self.ends[index]].tobytes()

    def line_from(self, index: int, column: int) -> bytes:
        """Likewise, from one of its cells on."""
        start = self._before[self._firsts[index] + column] + 1
        return self.data[start : self.ends[index]].tobytes()

    def column(self, index: int) -> pa.Array:
        """Every record must have it."""
        return self._values(self._firsts + index, self.ends)

    def written_column(self, index: int) -> pa.Array:
        """Likewise, with its quotes and escapes."""
        return stretches(self.data, *self._borders(self._firsts + index, self.ends))

    def is_filled_from(self, column: int) -> Array:
        """Which records have more than delimiters from this cell on."""
        is_filled: Array = self.widths > column
        starts, _ = self._borders(self._firsts[is_filled] + column, self.ends[is_filled])
        delimiters = self.widths[is_filled] - column - 1
        is_filled[is_filled] = self.ends[is_filled] - starts > delimiters
        return is_filled

    def last_column(self) -> pa.Array:
        return self._values(self._firsts + self.widths - 1, self.ends)

    def rows(self, count: int) -> list[list[bytes]]:
        """The cells of the first records."""
        widths = self.widths[:count]
        passed = np.cumsum(widths) - widths
        numbers = np.arange(widths.sum()) + np.repeat(self._firsts[:count] - passed, widths)
        cells = self._values(numbers, np.repeat(self.ends[:count], widths)).to_pylist()
        return [cells[first : first + width] for first, width in zip(passed, widths, strict=True)]

    def _drop_padding(self) -> None:
        """Between aligned columns, the empty cells are none."""
        count = self.widths.sum()
        ends = np.minimum(self._after[:count], np.repeat(self.ends, self.widths))
        kept = np.flatnonzero(ends > self._before[:count] + 1)
        self._before, self._after = self._before[kept], self._after[kept]
        self._firsts = kept.searchsorted(self._firsts)
        self.widths = np.diff(self._firsts, append=kept.size)

    def _are_blank(self) -> Array:
        is_blank: Array = (self.ends == self.starts) | (self.widths == 0)
        indented = np.flatnonzero(
            (self.widths == 1) & np.isin(self.data[self.starts], list(b" \t"))
        )
        lines = stretches(self.data, self.starts[indented], self.ends[indented])
        is_blank[indented] = ~to_numpy(pc.match_substring_regex(lines, r"\S"))
        return is_blank

    def _borders(self, numbers: Array, record_ends: Array) -> tuple[Array, Array]:
        return self._before[numbers] + 1, np.minimum(self._after[numbers], record_ends)

    def _values(self, numbers: Array, record_ends: Array) -> pa.Array:
        """What these cells stand for."""
        starts, stops = self._borders(numbers, record_ends)
        quoting, marks = self.syntax.quoting, self._marks
        if quoting == Quoting.NONE:
            return stretches(self.data, starts, stops)
        is_quoted = (marks[starts] == QUOTE) & (stops > starts)
        is_spaced = (marks[starts] == SPACE) & (stops > starts + 2)
        is_spaced[is_spaced] = marks[starts[is_spaced] + 1] == QUOTE
        if quoting == Quoting.ENCLOSING:
            written = stretches(self.data, starts, stops)
            is_enclosed = to_numpy(pc.match_substring_regex(written, _ENCLOSED))
            is_quoted, is_spaced = is_quoted & is_enclosed, is_spaced & is_enclosed
        is_closed = is_quoted & (marks[stops - 1] == QUOTE) & (stops > starts + 1)
        cells = stretches(self.data, starts + is_quoted, stops - is_closed)
        if is_spaced.any():  # the space stays, as it does in the column's other cells
            bare = pc.replace_substring_regex(cells, '(?s)^ "(.*)"$', r" \1")
            cells, is_quoted = pc.if_else(is_spaced, bare, cells), is_quoted | is_spaced
        return self._unescaped(cells, is_quoted)

    def _unescaped(self, cells: pa.Array, is_quoted: Array) -> pa.Array:
        if self.syntax.quoting == Quoting.BACKSLASH:
            # Before any other byte a backslash stays, as in \N, which stands for a null.
            escape = rf'\\(["\\\r\n\x{self.syntax.delimiter:02x}])'
            quoted = pc.replace_substring_regex(cells, f'{escape}|"(")', r"\1\2")
            return pc.if_else(is_quoted, quoted, pc.replace_substring_regex(cells, escape, r"\1"))
        if not is_quoted.any():
            return cells
        return pc.if_else(is_quoted, pc.replace_substring(cells, '""', '"'), cells)
