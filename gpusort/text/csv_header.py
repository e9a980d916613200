"""Which of the top rows of a delimited file are comments, titles, the header and its units.

The first row is the header, or the first that holds the keys' names, unless the file plainly shows
that its table begins further down. A row that is mistaken for a title stays on top unsorted, so
every rule here asks for evidence.
"""

import re
from collections import Counter
from collections.abc import Sequence

from gpusort.by import SortKey, loosely

Row = list[str]

PREAMBLE_ROWS = 1000  # above the header, besides comments
JUDGED_ROWS = 200  # below it

_SHORT_PREAMBLE_ROWS = 20  # within which the keys' names are evidence enough
_TYPED_ROWS = 20  # that tell whether a column holds figures
_COMMENT = re.compile(r"#([ #!]|[A-Z][\w-]*:|$)")  # data, such as #fff or #1, seldom begins so
_COMMENT_MARK = re.compile(r"#+|#[A-Z][\w-]*:")
_BRACKETED = re.compile(r"\[[^\[\]]*\]|\(.*\)")
_UNIT = r"[nuµμmcdhkMG]?(?:[mgslLAVWJNK]|Hz|Pa|Wh|Ah|eV|bar|mol|rad)|min|h|ft|lb|psi|ppm|rpm|dB|deg"
_BARE_UNIT = re.compile(
    rf"[$€£¥%]|CHF|EUR|GBP|USD|°[CF]?|(?:{_UNIT})[23²³]?(?:/(?:{_UNIT})[23²³]?)?"
)
_YEAR = re.compile(r"(19|20)\d\d")
_NO_VALUES = ("", "-", "na", "n/a", "nan", "none", "null")
_NO_UNITS = ("inf", "blank", "empty", "missing", "not set", "unknown")


class TopRows:
    def __init__(self, rows: Sequence[Row], follows_blank: Sequence[bool]) -> None:
        """`follows_blank` tells for each row whether a blank line stands above it."""
        self._rows, self._follows_blank = rows, follows_blank

    def usual_width(self, first: int) -> int:
        """Of the rows from this one on."""
        widths = Counter(map(len, self._rows[first : first + JUDGED_ROWS]))
        return widths.most_common(1)[0][0]

    def count_comments(self, *, has_header: bool) -> int:
        """A header may begin with # too, as in VCF, and so may a row."""
        rows = self._rows
        marked = next((i for i, row in enumerate(rows) if not row[0].startswith("#")), len(rows))
        width = self.usual_width(min(marked, len(rows) - 1))
        for index in reversed(range(marked)):
            row = rows[index]
            is_numbered = row[0][1:2].isdigit()
            is_full = len(row) == width > 1
            if is_full and not is_numbered and _are_names(row) and self._heads_figures(index):
                return index if has_header else index + 1
            if self._is_comment(index, width):
                return index + 1
        return 0

    def find_header(self, named: Sequence[SortKey], comments: int) -> int:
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

    def past_titles(self, first: int, named: Sequence[SortKey]) -> int:
        """The header is `first`, unless a later row with the keys' names begins a table."""
        rows, header = self._rows, first
        widest = _filled(rows[first])
        # A title has few cells, such as a label and its value, so this row has begun a table.
        if widest > 2 and self._heads_figures(first):
            return first
        for index in range(first + 1, min(len(rows) - 1, first + PREAMBLE_ROWS)):
            row = rows[index]
            if _is_blank(row):
                continue
            is_wider, widest = _filled(row) > widest, max(widest, _filled(row))
            follows_comment = rows[index - 1][0].startswith("#") and not row[0].startswith("#")
            if not (is_wider or follows_comment or self._follows_gap(index)):
                continue
            if not self._could_replace(index, header, named):
                continue
            if self._begins_table(index, header, is_wider=is_wider, is_named=bool(named)):
                header = index
        return header

    def find_rival(self, named: Sequence[SortKey], header: int) -> int | None:
        """A row soon after the header that could be it just as well."""
        rows = self._rows
        for index in range(header + 1, min(len(rows) - 1, header + _SHORT_PREAMBLE_ROWS)):
            if not (
                named and self._could_replace(index, header, named) and _are_names(rows[index])
            ):
                continue
            if self._follows_gap(index) or self._heads_figures(index):
                return index
        return None

    def has_units(self, header: int) -> bool:
        """Whether the next row is one such as [m],[kg], with units over columns of figures."""
        if header + 1 == len(self._rows):
            return False
        cells = {
            column: cell.strip()
            for column, cell in enumerate(self._rows[header + 1])
            if loosely(cell) not in ("", "-", "unit", "units")
        }
        are_units = (
            _is_unit(cell) and self._are_figures(header + 2, column)
            for column, cell in cells.items()
        )
        if all(map(_BRACKETED.fullmatch, cells.values())):
            return any(are_units)
        # Without brackets, it must leave the first cell empty, where a row would name its subject.
        return 0 not in cells and all(map(_BARE_UNIT.fullmatch, cells.values())) and all(are_units)

    def _is_comment(self, index: int, width: int) -> bool:
        row, below = self._rows[index], self._rows[min(index + 1, len(self._rows) - 1)]
        if _COMMENT.match(row[0]) and (len(row) != width or _filled(row) == 1):
            return True
        if len(row) == 1:
            return width > 1
        if width not in (len(row), len(row) + 1) and len(below) == width and _are_names(below):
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
        are_sentences = all(_filled(own) == 1 and " " in own[0].strip() for own in titles)
        if len(row) == 1 and not (are_sentences or titles[-1][0].startswith("#")):
            return False  # in a table of one column, a blank line is a null
        if columns := self._columns_headed(index):
            # Below other figures, a word is only a stray cell.
            return is_wider or any(not _has_figures(titles, column) for column in columns)
        if not is_wider or not _are_names(row):
            return False
        # In a table of words alone, only the layout tells.
        if is_named or self._follows_gap(index):
            return not any(len(own) == len(row) and _filled(own) > 1 for own in titles[1:])
        # One word above two columns is rather the header, as R writes it.
        are_titles = are_sentences or (len(row) > 2 and all(len(own) == 1 for own in titles))
        return are_titles and not is_prose(row) and self._has_one_width(index)

    def _stands_out(self, index: int) -> bool:
        is_wider = _filled(self._rows[index]) > _filled(self._rows[index - 1])
        return is_wider or self._follows_gap(index) or self._heads_figures(index)

    def _follows_gap(self, index: int) -> bool:
        """A spreadsheet saves an empty row as bare delimiters. In double spacing, none is a gap."""
        next_rows = self._follows_blank[index + 1 : index + 3]
        is_double_spaced = bool(next_rows) and all(next_rows)
        follows_blank = self._follows_blank[index] and not is_double_spaced
        return follows_blank or _is_blank(self._rows[index - 1])

    def _has_one_width(self, first: int) -> bool:
        return len(set(map(len, self._rows[first : first + JUDGED_ROWS]))) == 1

    def _heads_figures(self, index: int) -> bool:
        return bool(self._columns_headed(index))

    def _columns_headed(self, index: int) -> list[int]:
        """Those in which this row has a word, and the rows below it have numbers or dates."""
        below = index + 1 + self.has_units(index)
        return [
            column
            for column, cell in enumerate(self._rows[index])
            if _is_value(cell) and not _is_figure(cell) and self._are_figures(below, column)
        ]

    def _are_figures(self, first: int, column: int) -> bool:
        """Whether the first value from this row on is one, and most of the next."""
        above = self._rows[max(0, first - 2) : first]  # a header and its units may come again
        rows = (row for row in self._rows[first : first + _TYPED_ROWS] if row not in above)
        cells = (row[column] for row in rows if column < len(row))
        found = [_is_figure(cell) for cell in cells if _is_value(cell)]
        return bool(found) and found[0] and 2 * sum(found) > len(found)


def count_known(named: Sequence[SortKey], row: Row) -> int:
    return sum(bool(key.matches(row)) for key in named)


def same_names(row: Row, other: Row) -> bool:
    return list(map(loosely, row)) == list(map(loosely, other))


def without_comment_mark(header: Row, width: int) -> Row:
    """Between spaces, the # in NumPy's `# x y` looks like a name, but has no column below it."""
    is_mark = len(header) == width + 1 and _COMMENT_MARK.fullmatch(header[0])
    return header[1:] if is_mark else header


def is_prose(row: Row) -> bool:
    """Whether a space follows each delimiter, as it does a comma in a sentence."""
    return len(row) > 1 and all(cell.startswith(" ") for cell in row[1:])


def _filled(row: Row) -> int:
    """How many cells have text. pandas leaves the first name empty, so that cell always counts."""
    return 1 + sum(bool(cell.strip()) for cell in row[1:])


def _is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def _is_value(cell: str) -> bool:
    return loosely(cell) not in _NO_VALUES


def _is_figure(cell: str) -> bool:
    """A rough test for a number or a date, which is quick enough to try on any cell."""
    start = cell[:64].strip()
    is_mostly_digits = sum(map(str.isdigit, start)) > sum(map(str.isalpha, start))
    return is_mostly_digits and not start.startswith("#")


def _are_names(row: Row) -> bool:
    """Columns are often named after years."""
    return not any(_is_figure(cell) and not _YEAR.fullmatch(cell.strip()) for cell in row)


def _is_unit(cell: str) -> bool:
    """An accountant's (7.25) is none, and neither is the list [1] or (n/a)."""
    bare = cell.strip("[]()")
    return _is_value(bare) and not _is_figure(bare) and loosely(bare) not in _NO_UNITS


def _has_figures(rows: Sequence[Row], column: int) -> bool:
    return any(_is_figure(row[column]) for row in rows if column < len(row))
