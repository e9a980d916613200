"""What a row or a cell looks like, before any column has a type."""

import re
from collections.abc import Sequence

from gpusort.by import loosely

Row = list[str]

_BRACKETED = re.compile(r"\[[^\[\]]*\]|\(.*\)")
_UNIT = r"[nuµμmcdhkMG]?(?:[mgslLAVWJNK]|Hz|Pa|Wh|Ah|eV|bar|mol|rad)|min|h|ft|lb|psi|ppm|rpm|dB|deg"
_BARE_UNIT = re.compile(
    rf"[$€£¥%]|CHF|EUR|GBP|USD|°[CF]?|(?:{_UNIT})[23²³]?(?:/(?:{_UNIT})[23²³]?)?"
)
_YEAR = re.compile(r"(19|20)\d\d")
_NO_VALUES = ("", "-", "na", "n/a", "nan", "none", "null")
_NO_UNITS = ("inf", "blank", "empty", "missing", "not set", "unknown")


def is_prose(row: Row) -> bool:
    """Whether a space follows each delimiter, as it does a comma in a sentence."""
    return len(row) > 1 and all(cell.startswith(" ") for cell in row[1:])


def count_filled(row: Row) -> int:
    """How many cells have text. pandas leaves the first name empty, so that cell always counts."""
    return 1 + sum(bool(cell.strip()) for cell in row[1:])


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def is_value(cell: str) -> bool:
    return loosely(cell) not in _NO_VALUES


def is_figure(cell: str) -> bool:
    """A rough test for a number or a date, which is quick enough to try on any cell."""
    start = cell[:64].strip()
    is_mostly_digits = sum(map(str.isdigit, start)) > sum(map(str.isalpha, start))
    return is_mostly_digits and not start.startswith("#")


def are_names(row: Row) -> bool:
    """Columns are often named after years."""
    return not any(is_figure(cell) and not _YEAR.fullmatch(cell.strip()) for cell in row)


def is_unit(cell: str) -> bool:
    """An accountant's (7.25) is none, and neither is the list [1] or (n/a)."""
    bare = cell.strip("[]()")
    return is_value(bare) and not is_figure(bare) and loosely(bare) not in _NO_UNITS


def has_figures(rows: Sequence[Row], column: int) -> bool:
    return any(is_figure(row[column]) for row in rows if column < len(row))


def is_bracketed(cell: str) -> bool:
    return bool(_BRACKETED.fullmatch(cell))


def is_bare_unit(cell: str) -> bool:
    return bool(_BARE_UNIT.fullmatch(cell))
