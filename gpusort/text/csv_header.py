"""Which of the top rows of a delimited file are comments, titles, the header and its units.

The first row is the header, or the first that holds the keys' names, unless the file plainly shows
that its table begins further down. A row that is mistaken for a title stays on top unsorted, so
every rule here asks for evidence.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gpusort.by import SortKey, loosely
from gpusort.spec import SortSpec
from gpusort.text.csv_looks import (
    Row,
    are_names,
    count_filled,
    has_figures,
    is_bare_unit,
    is_blank,
    is_bracketed,
    is_figure,
    is_prose,
    is_unit,
    is_value,
)

PREAMBLE_ROWS = 1000  # above the header, besides comments
JUDGED_ROWS = 200  # below it

_SHORT_PREAMBLE_ROWS = 20  # within which the keys' names are evidence enough
_TYPED_ROWS = 20  # that tell whether a column holds figures
_COMMENT = re.compile(r"#([ #!]|[A-Z][\w-]*:|$)")  # data, such as #fff or #1, seldom begins so
_COMMENT_MARK = re.compile(r"#+|#[A-Z][\w-]*:")
_PLAIN_FIRST_CELL = re.compile(rb'"?-?(?!unit)[a-z0-9]', re.IGNORECASE)


class Layout(NamedTuple):
    """The parts of a top, by the numbers of their rows."""

    comments: int  # how many come first
    header: int | None
    rival: int | None  # another row that could be the header
    body: int  # the first row that is sorted


class TopRows:
    def __init__(self, rows: Sequence[Row], follows_blank: Sequence[bool]) -> None:
        """`follows_blank` tells for each row whether a blank line stands above it."""
        self._rows, self._follows_blank = rows, follows_blank

    def usual_width(self, first: int) -> int:
        """Of the rows from this one on."""
        widths = Counter(map(len, self._rows[first : first + JUDGED_ROWS]))
        return widths.most_common(1)[0][0]

    def layout(self, named: Sequence[SortKey], spec: SortSpec) -> Layout:
        """`named` are the keys that are not given by position."""
        comments = self._count_comments(has_header=spec.header is not False)
        if spec.header is False:
            return Layout(comments, None, None, body=comments)
        header = self._find_header(named, comments)
        # Whoever gives skip_rows has said where the titles end.
        if header >= comments and spec.skip_rows is None:
            header = self._past_titles(header, named)
        body = header + 1 + self._has_units(header)
        return Layout(comments, header, self._find_rival(named, header), body)

    def _count_comments(self, *, has_header: bool) -> int:
        """A header may begin with # too, as in VCF, and so may a row."""
        rows = self._rows
        marked = next((i for i, row in enumerate(rows) if not row[0].startswith("#")), len(rows))
        width = self.usual_width(min(marked, len(rows) - 1))
        for index in reversed(range(marked)):
            row = rows[index]
            is_numbered = row[0][1:2].isdigit()
            is_full = len(row) == width > 1
            if is_full and not is_numbered and are_names(row) and self._heads_figures(index):
                return index if has_header else index + 1
            if self._is_comment(index, width):
                return index + 1
        return 0

    def _find_header(self, named: Sequence[SortKey], comments: int) -> int:
        """The first row that holds all the names. Else the one that holds most, for the message."""
        rows = self._rows
        candidates = list(range(comments, min(len(rows), comments + PREAMBLE_ROWS)))
        candidates += reversed(range(comments))
        first, most = candidates[0], 0
        for index in candidates if named else ():
            known = count_known(named, rows[index])
            is_near_the_top = index < comments + _SHORT_PREAMBLE_ROWS
            if known > most and (is_near_the_top or self._stands_out(index)):
                first, most = index, known
            if most == len(named):
                break
        return first

    def _past_titles(self, first: int, named: Sequence[SortKey]) -> int:
        """The header is `first`, unless a later row with the keys' names begins a table."""
        rows, header = self._rows, first
        widest = count_filled(rows[first])
        # A title has few cells, such as a label and its value, so this row has begun a table.
        if widest > 2 and self._heads_figures(first):
            return first
        for index in range(first + 1, min(len(rows) - 1, first + PREAMBLE_ROWS)):
            row = rows[index]
            if is_blank(row):
                continue
            is_wider, widest = count_filled(row) > widest, max(widest, count_filled(row))
            follows_comment = rows[index - 1][0].startswith("#") and not row[0].startswith("#")
            if not (is_wider or follows_comment or self._follows_gap(index)):
                continue
            if not self._could_replace(index, header, named):
                continue
            if self._begins_table(index, header, is_wider=is_wider, is_named=bool(named)):
                header = index
        return header

    def _find_rival(self, named: Sequence[SortKey], header: int) -> int | None:
        """A row soon after the header that could be it just as well."""
        if not named:
            return None
        rows = self._rows
        for index in range(header + 1, min(len(rows) - 1, header + _SHORT_PREAMBLE_ROWS)):
            has_names = self._could_replace(index, header, named) and are_names(rows[index])
            if has_names and (self._follows_gap(index) or self._heads_figures(index)):
                return index
        return None

    def _has_units(self, header: int) -> bool:
        """Whether the next row is one such as [m],[kg], with units over columns of figures."""
        if header + 1 == len(self._rows):
            return False
        cells = {
            column: cell.strip()
            for column, cell in enumerate(self._rows[header + 1])
            if loosely(cell) not in ("", "-", "unit", "units")
        }
        are_units = (
            is_unit(cell) and self._are_figures(header + 2, column)
            for column, cell in cells.items()
        )
        if all(map(is_bracketed, cells.values())):
            return any(are_units)
        # Without brackets, it must leave the first cell empty, where a row would name its subject.
        return 0 not in cells and all(map(is_bare_unit, cells.values())) and all(are_units)

    def _is_comment(self, index: int, width: int) -> bool:
        row, below = self._rows[index], self._rows[min(index + 1, len(self._rows) - 1)]
        if _COMMENT.match(row[0]) and (len(row) != width or count_filled(row) == 1):
            return True
        if len(row) == 1:
            return width > 1
        if width not in (len(row), len(row) + 1) and len(below) == width and are_names(below):
            return True
        return is_prose(row) and not is_prose(below)

    def _could_replace(self, index: int, header: int, named: Sequence[SortKey]) -> bool:
        """It has the keys' names, and is not just the header of another file that `cat` added."""
        row = self._rows[index]
        is_repeat = same_names(row, self._rows[header]) or row[0].startswith("\ufeff")
        return count_known(named, row) == len(named) and not is_repeat

    def _begins_table(self, index: int, above: int, *, is_wider: bool, is_named: bool) -> bool:
        """Whether it is the header, so that the rows from `above` up to it are only titles."""
        row, titles = self._rows[index], self._rows[above:index]
        if self.usual_width(index + 1) not in (len(row), len(row) + 1):
            return False
        are_sentences = all(count_filled(own) == 1 and " " in own[0].strip() for own in titles)
        if len(row) == 1 and not (are_sentences or titles[-1][0].startswith("#")):
            return False  # in a table of one column, a blank line is a null
        if columns := self._columns_headed(index):
            # Below other figures, a word is only a stray cell.
            return is_wider or any(not has_figures(titles, column) for column in columns)
        if not is_wider or not are_names(row):
            return False
        # In a table of words alone, only the layout tells.
        if is_named or self._follows_gap(index):
            return not any(len(own) == len(row) and count_filled(own) > 1 for own in titles[1:])
        # One word above two columns is rather the header, as R writes it.
        are_titles = are_sentences or (len(row) > 2 and all(len(own) == 1 for own in titles))
        return are_titles and not is_prose(row) and self._has_one_width(index)

    def _stands_out(self, index: int) -> bool:
        is_wider = count_filled(self._rows[index]) > count_filled(self._rows[index - 1])
        return is_wider or self._follows_gap(index) or self._heads_figures(index)

    def _follows_gap(self, index: int) -> bool:
        """A spreadsheet saves an empty row as bare delimiters. In double spacing, none is a gap."""
        next_rows = self._follows_blank[index + 1 : index + 3]
        is_double_spaced = bool(next_rows) and all(next_rows)
        follows_blank = self._follows_blank[index] and not is_double_spaced
        return follows_blank or is_blank(self._rows[index - 1])

    def _has_one_width(self, first: int) -> bool:
        return len(set(map(len, self._rows[first : first + JUDGED_ROWS]))) == 1

    def _heads_figures(self, index: int) -> bool:
        return bool(self._columns_headed(index))

    def _columns_headed(self, index: int) -> list[int]:
        """Those in which this row has a word, and the rows below it have numbers or dates."""
        below = index + 1 + self._has_units(index)
        return [
            column
            for column, cell in enumerate(self._rows[index])
            if is_value(cell) and not is_figure(cell) and self._are_figures(below, column)
        ]

    def _are_figures(self, first: int, column: int) -> bool:
        """Whether the first value from this row on is one, and most of the next."""
        above = self._rows[max(0, first - 2) : first]  # a header and its units may come again
        rows = (row for row in self._rows[first : first + _TYPED_ROWS] if row not in above)
        cells = (row[column] for row in rows if column < len(row))
        found = [is_figure(cell) for cell in cells if is_value(cell)]
        return bool(found) and found[0] and 2 * sum(found) > len(found)


def is_surely_no_units(line: bytes) -> bool:
    """In a row of units, the first cell is empty, in brackets, or the word itself."""
    return bool(_PLAIN_FIRST_CELL.match(line))


def count_known(named: Sequence[SortKey], row: Row) -> int:
    return sum(bool(key.matches(row)) for key in named)


def same_names(row: Row, other: Row) -> bool:
    return list(map(loosely, row)) == list(map(loosely, other))


def without_comment_mark(header: Row, width: int) -> Row:
    """Between spaces, the # in NumPy's `# x y` looks like a name, but has no column below it."""
    is_mark = len(header) == width + 1 and _COMMENT_MARK.fullmatch(header[0])
    return header[1:] if is_mark else header
