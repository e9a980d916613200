"""CSV and TSV."""

import copy
import re
from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.by import SortKey
from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.spec import SortSpec
from gpusort.text import csv_survey
from gpusort.text.csv_header import is_surely_no_units
from gpusort.text.csv_heading import check_header_is_no_row, column_names, key_columns, read_heading
from gpusort.text.csv_line_ends import first_torn_row, scan_mixed_lines
from gpusort.text.csv_repeats import Repeats
from gpusort.text.csv_scan import Quotes, Scan
from gpusort.text.csv_surplus import may_have_surplus, surplus_digests
from gpusort.text.csv_survey import Clue, Surveyor
from gpusort.text.csv_syntax import BACKSLASH, QUOTE, SPACE, TAB, Quoting, Syntax
from gpusort.text.csv_top import Top
from gpusort.text.dialect import TAIL_BYTES, Dialect, Frame, Names, Parsed, State, Step
from gpusort.text.search import holds
from gpusort.text.source import CR, LF, Excerpt, Text


class Csv(Dialect):
    """It reads the text as the top suggests, until it is `settled` by the whole."""

    def __init__(self, text: Text, spec: SortSpec, *, is_tsv: bool = False) -> None:
        super().__init__(text, spec)
        top, self.name, self.bodies, self.top_lines = read_heading(text, spec, is_tsv=is_tsv)
        self.frame = Frame(b"".join(self.top_lines))
        self._top, self._repeats = top, Repeats(top)
        self.names = column_names(top, has_labels=False)
        self.columns = key_columns(top, spec, self.name, has_labels=False)
        self.trusts_point = top.syntax.delimiter == ord(",")  # then 1.234 is no thousand

    @property
    def syntax(self) -> Syntax:
        return self._top.syntax

    @property
    def marks(self) -> bytes:
        escape = b"\\" if self.syntax.quoting == Quoting.BACKSLASH else b""
        return bytes([self.syntax.delimiter, QUOTE]) + escape

    @property
    def form(self) -> list[object]:
        return [self.syntax, self.names, self.columns]

    @property
    def keeps_blank_lines(self) -> bool:
        """In a table of one column, that is how a null is written."""
        return self._top.width == len(self._top.names) == 1 and not self.syntax.is_aligned

    def with_syntax(self, syntax: Syntax) -> Self:
        return self._changed(self._top._replace(syntax=syntax), self.columns)

    def settled(self, clues: Clue, survey: Surveyor) -> Self:
        top = csv_survey.settle_syntax(self._top, clues, survey)
        has_labels = csv_survey.has_labels(top, survey)
        columns = key_columns(top, self.spec, self.name, has_labels=has_labels)
        check_header_is_no_row(top, columns, self.spec, self.name)
        settled = self._changed(top, columns)
        settled.names = column_names(top, has_labels=has_labels)
        return settled

    def _changed(self, top: Top, columns: list[tuple[int, SortKey]]) -> Self:
        """This very dialect, if nothing differs."""
        if (top.syntax, columns) == (self.syntax, self.columns):
            return self
        other = copy.copy(self)
        other._top, other.columns = top, columns
        return other

    def find_keys(self, names: Iterator[Names]) -> None:
        self.keys = [key for _, key in self.columns]

    def follows_same_top(self, data: bytes) -> bool:
        """Without a header, only the rows would tell whether the columns are the same."""
        return bool(self._top.header) and self.newline == LF and is_surely_no_units(data)

    def find_records(self, data: Array) -> Scan:
        width, keeps_blank_lines = self._top.width, self.keeps_blank_lines
        scan = scan_mixed_lines(data, self.syntax, width, keeps_blank_lines=keeps_blank_lines)
        self._repeats.drop_from(scan)
        return scan

    def parse(self, text: Excerpt) -> Parsed:
        scan = self.checked_records(text)

        def cells(number: int) -> pa.Array:
            column = scan.column(self.columns[number][0])
            return pc.if_else(pc.equal(pc.binary_length(column), 0), None, column)

        surplus = surplus_digests(scan, len(self.columns)) if self.compares_spellings else None
        return Parsed(scan.starts, scan.stops, cells, surplus=surplus)

    def checked_records(self, text: Excerpt) -> Scan:
        scan = self.find_records(text.data)
        if (quote := scan.quotes.unclosed()) is not None:
            raise InputError(
                f"{text.place(quote)}: a quote opens a cell and is never closed. Close it or, if "
                "this file's quotes are just characters, set quote=none."
            )
        if scan.size < text.data.size:
            raise InputError(
                f"{text.place(scan.size)}: a backslash escapes the last line end. Check that the "
                "file is whole or, if its backslashes are just characters, set quote=double."
            )
        if (start := first_torn_row(scan, self._top.width)) is not None:
            raise InputError(
                f"{text.place(start)}: the line ends are mixed, and one may lie within a cell. "
                "End all lines alike, or put that cell in quotes."
            )
        for index, key in self.columns:
            if (is_short := scan.widths <= index).any():
                row = int(np.argmax(is_short))
                raise InputError(
                    f"{text.place(scan.starts[row])}: the row has {scan.widths[row]} cell(s) "
                    f"between {chr(self.syntax.delimiter)!r}, so it lacks the key column "
                    f"{key.column!r}. Complete or remove the row, or set delimiter or skip_rows."
                )
        return scan

    # Cutting a file between its records

    @property
    def suspects(self) -> bytes:
        syntax = self.syntax
        if syntax.delimiter == SPACE or self.compares_spellings:
            return bytes([self.newline])  # which every stretch has
        found = [BACKSLASH, LF if self.newline == CR else CR, *self._repeats.suspects]
        if syntax.delimiter == TAB or not syntax.quotes_span:
            found.append(QUOTE)
        return bytes(found)

    def find_clues(self, data: Array) -> int:
        lines = self._whole_lines(data)
        clues = csv_survey.padding_clues(lines, self.syntax)
        return clues if self.spec.quote else clues | csv_survey.quoting_clues(lines, self.syntax)

    def count_other_ends(self, data: Array) -> int:
        return self.syntax.other_line_ends(data).size

    def needs_host(self, data: Array) -> bool:
        if self.syntax.is_aligned or self._repeats.may_be_in(data):
            return True
        if self.compares_spellings and may_have_surplus(
            self._whole_lines(data), self.syntax, len(self.columns)
        ):
            return True
        return not self.syntax.quotes_span and self._quote_begins_a_key(self._whole_lines(data))

    def _quote_begins_a_key(self, data: Array) -> bool:
        """A device would take it for the cell's opening quote, whatever follows."""
        if not holds(data, b'"'):
            return False
        quotes = np.flatnonzero(data == QUOTE)
        quotes = quotes[self.syntax.begin_cells(data, quotes)]
        line_ends = np.append(-1, np.flatnonzero(data == self.newline))
        line_starts = line_ends[line_ends.searchsorted(quotes) - 1] + 1
        delimiters = np.flatnonzero(data == self.syntax.delimiter)
        columns = delimiters.searchsorted(quotes) - delimiters.searchsorted(line_starts)
        return bool(np.isin(columns, [column for column, _ in self.columns]).any())

    def next_break(self, window: bytes) -> int:
        if self.syntax.quoting != Quoting.BACKSLASH:
            return super().next_break(window)
        unescaped = re.search(rb"[^\\](?:\\\\)*+\x%02x" % self.newline, window)
        return unescaped.end() if unescaped else 0

    def scan(self, data: Array) -> Step:
        data = self._whole_lines(self.syntax.without_escapes(data))
        if step := self._step_by_tail(data[-TAIL_BYTES:]):
            return step
        quotes = Quotes(data, self.syntax)
        ends_inside = quotes.ends_inside(False), quotes.ends_inside(True)
        return lambda state: State(ends_inside[state.is_quoted])

    def scan_tail(self, tail: Array, counts: Mapping[int, int]) -> Step | None:
        if not counts[QUOTE]:
            return lambda state: state
        return self._step_by_tail(self._whole_lines(tail))

    def _step_by_tail(self, tail: Array) -> Step | None:
        """Most quotes that close a cell leave us outside, whatever came before."""
        quotes = Quotes(tail[super().next_break(tail.tobytes()) :], self.syntax)
        is_inside = quotes.ends_inside(False)
        if is_inside != quotes.ends_inside(True):
            return None
        return lambda state: State(is_inside)

    def record_ends(self, data: Array, state: State) -> Array:
        data = self.syntax.without_escapes(data)
        lead = np.array([QUOTE, self.newline] if state.is_quoted else [self.newline], np.uint8)
        quotes = Quotes(self._whole_lines(np.append(lead, data)), self.syntax)
        line_ends = np.flatnonzero(data == self.newline) + lead.size
        ends: Array = quotes.outside(line_ends) + 1 - lead.size
        return ends

    def _whole_lines(self, data: Array) -> Array:
        return data if data[-1] == self.newline else np.append(data, np.uint8(self.newline))
