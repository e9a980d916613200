"""What only the whole of a delimited file tells: its quoting, its alignment and its row labels.

The first pass over the text looks for clues that it could be read in another way. Most files have
none. The others are surveyed under each syntax in question, and the one that fits is taken.
"""

import enum
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.text.csv_header import without_comment_mark
from gpusort.text.csv_scan import Quotes, Scan
from gpusort.text.csv_syntax import SPACE, TAB, Quoting, Syntax
from gpusort.text.csv_top import Top
from gpusort.text.search import holds
from gpusort.text.source import Text


class Clue(enum.IntFlag):
    ESCAPE = 1  # a backslash before a quote, a delimiter or a line end
    LOOSE_QUOTE = 2  # among tabs, one that begins a cell and does not just enclose it
    PADDING = 4  # spaces that would make an empty cell


class Survey(NamedTuple):
    """The rows under one syntax."""

    widths: Counter[int]  # how many rows have each
    broken_quotes: int = 0  # that close a cell before its end, or never
    fills_last_column: bool = False
    first_of_many_lines: str | None = None  # the place of the first row that has several

    @classmethod
    def of_nothing(cls) -> "Survey":
        return cls(Counter())

    @classmethod
    def of(cls, scan: Scan, text: Text) -> "Survey":
        widths, counts = np.unique(scan.widths, return_counts=True)
        line_ends = np.flatnonzero(scan.data == scan.syntax.newline)
        has_many_lines = line_ends.searchsorted(scan.ends) > line_ends.searchsorted(scan.starts)
        return cls(
            Counter(dict(zip(widths.tolist(), counts.tolist(), strict=True))),
            scan.quotes.closed_early().size + scan.quotes.ends_inside(False),
            bool(pc.any(pc.match_substring_regex(scan.last_column(), r"\S")).as_py()),
            text.place(scan.starts[has_many_lines.argmax()]) if has_many_lines.any() else None,
        )

    def joined(self, other: "Survey") -> "Survey":
        return Survey(
            self.widths + other.widths,
            self.broken_quotes + other.broken_quotes,
            self.fills_last_column or other.fills_last_column,
            self.first_of_many_lines or other.first_of_many_lines,
        )

    def has_only(self, width: int) -> bool:
        return set(self.widths) <= {width} and not self.broken_quotes

    def count_shorter(self, width: int) -> int:
        return sum(rows for own, rows in self.widths.items() if own < width)

    def count_delimiters(self) -> int:
        return sum((width - 1) * rows for width, rows in self.widths.items())


# It surveys all rows of all inputs. None if the syntax makes a record too long to be read.
Surveyor = Callable[[Syntax], Survey | None]


def quoting_clues(data: Array, syntax: Syntax) -> Clue:
    """In whole lines. The clues of a text are the same wherever it is cut between lines."""
    clues, doubled = Clue(0), syntax._replace(quoting=Quoting.DOUBLE)
    if syntax.may_have_escapes(data):
        clues |= Clue.ESCAPE
    if syntax.delimiter == TAB and holds(data, b'"') and not Quotes(data, doubled).only_enclose():
        clues |= Clue.LOOSE_QUOTE
    return clues


def padding_clues(data: Array, syntax: Syntax) -> Clue:
    if syntax.delimiter != SPACE or syntax.is_aligned:
        return Clue(0)
    paddings = b"  ", b" \n", b" \r", bytes([syntax.newline, SPACE])
    is_padded = data[0] == SPACE or any(holds(data, own) for own in paddings)
    return Clue.PADDING if is_padded else Clue(0)


def settle_syntax(top: Top, clues: Clue, survey: Surveyor) -> Top:
    if clues & (Clue.ESCAPE | Clue.LOOSE_QUOTE):
        top = top._replace(syntax=top.syntax._replace(quoting=_quoting(top, clues, survey)))
    if Clue.PADDING in clues:
        aligned = _as_aligned(top)
        if _is_aligned(top, aligned, survey):
            return aligned
    return top


def has_labels(top: Top, survey: Surveyor) -> bool:
    """Rows that merely end in a delimiter have one cell more than the header too."""
    rows = survey(top.syntax) if top.lacks_one_name else None
    return rows is not None and set(rows.widths) == {top.width} and rows.fills_last_column


def _quoting(top: Top, clues: Clue, survey: Surveyor) -> Quoting:
    def rows_with(quoting: Quoting) -> Survey | None:
        return survey(top.syntax._replace(quoting=quoting))

    width = top.width if top.lacks_one_name or not top.header else len(top.header)
    lines = rows_with(Quoting.ENCLOSING) if Clue.LOOSE_QUOTE in clues and width > 1 else None
    if lines and lines.has_only(width):
        # Each line is a row. R escapes the quotes within such cells.
        escaped = rows_with(Quoting.BACKSLASH) if Clue.ESCAPE in clues else None
        is_escaped = escaped and escaped.widths == lines.widths and not escaped.broken_quotes
        return Quoting.BACKSLASH if is_escaped else Quoting.ENCLOSING

    doubled = rows_with(Quoting.DOUBLE)
    # A backslash may also just end a Windows path, so it must mend something to count as an escape.
    if Clue.ESCAPE in clues and not (doubled and doubled.has_only(width)):
        escaped = rows_with(Quoting.BACKSLASH)
        mends_quotes = escaped and doubled and escaped.broken_quotes < doubled.broken_quotes
        if mends_quotes or (escaped and escaped.has_only(width)):
            return Quoting.BACKSLASH
    if lines and doubled and _may_fuse_rows(doubled, lines, width):
        raise InputError(
            f"{doubled.first_of_many_lines}: a quote joins lines that look like rows of their own. "
            "If this file's quotes are just characters, set quote=none. If its cells really hold "
            "tabs and line ends, set quote=double."
        )
    return Quoting.DOUBLE


def _may_fuse_rows(quoted: Survey, lines: Survey, width: int) -> bool:
    """Whether the line ends within quotes seem to part rows, and not the lines of a cell.

    Cut at those, a cell falls into scraps, but fused rows fall into whole ones with their tabs.
    """
    added = lines.widths.total() - quoted.widths.total()
    if not quoted.first_of_many_lines or added <= 0:
        return False
    if lines.count_delimiters() - quoted.count_delimiters() < added:
        return False
    scraps = lines.widths[1] - quoted.widths[1]
    # Where rows differ in width anyway, any line with a tab is a whole one.
    is_even = quoted.has_only(width)
    whole = lines.widths[width] - quoted.widths[width] if is_even else added - scraps
    return whole > scraps and 2 * whole >= added


def _as_aligned(top: Top) -> Top:
    header = top.header and [name for name in top.header if name]
    rows = [[cell for cell in row if cell] for row in top.rows]
    width = Counter(map(len, rows or [header or []])).most_common(1)[0][0]
    header = header and without_comment_mark(header, width)
    syntax = top.syntax._replace(is_aligned=True)
    return top._replace(syntax=syntax, header=header, rows=rows, width=width)


def _is_aligned(single: Top, aligned: Top, survey: Surveyor) -> bool:
    width, aligned_width = (len(top.header or ()) or top.width for top in (single, aligned))
    rows = survey(single.syntax)
    if rows is None or set(rows.widths) == {width}:
        return False
    if single.header != aligned.header:
        return True
    # Two spaces may still be an empty cell, in a file that is uneven for another reason.
    aligned_rows = survey(aligned.syntax)
    assert aligned_rows is not None
    return aligned_rows.count_shorter(aligned_width) <= rows.count_shorter(width)
