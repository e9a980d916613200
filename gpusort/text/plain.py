"""Plain numbers and dates: the spellings that every device reads by itself.

Either becomes a whole part and a fraction in units of 1e-18, which compare as it does. Each batch
leaves evidence of what its cells were, and the evidence of all batches tells the column's type.
kernels/cells.cu reads cells in the same way.
"""

import enum
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.keys import Array
from gpusort.keys.columns import to_numpy
from gpusort.text.cells import (
    PLAIN_NULL,
    as_text,
    integers,
    lengths,
    trimmed,
)
from gpusort.text.dates import FIRST_YEAR, after_widest_gap
from gpusort.text.plain_dates import DateMark, DateRules, read_plain_dates

PLACES, DAY = 18, 86_400

_DIGITS = "0123456789"
_NUMBER = rf"^[-+]?\d{{1,{PLACES}}}(?:[.,]\d{{1,{PLACES}}})?$"


class Mark(enum.IntFlag):
    """Of a number."""

    POINT = 1
    COMMA = 2
    NO_THOUSANDS = 4  # a mark that other than three digits follow


class Token(enum.IntFlag):
    """What JSON's values are. Null is none of these."""

    STRING = 4
    NUMBER = 8
    BOOLEAN = 16
    NESTED = 32


class Evidence(NamedTuple):
    """How many cells are of each kind. The defaults describe no cells."""

    nulls: int = 0
    numbers: int = 0
    dates: int = 0
    others: int = 0
    marks: int = 0  # the Marks of all numbers
    places: int = 0  # the most digits in a fraction
    date_marks: int = 0  # the DateMarks of all dates
    short_years: int = 0  # a bit for each year of two digits
    tokens: int = 0  # the Tokens of all JSON values

    @property
    def present(self) -> int:
        return self.numbers + self.dates + self.others

    def joined(self, other: "Evidence") -> "Evidence":
        return Evidence(
            self.nulls + other.nulls,
            self.numbers + other.numbers,
            self.dates + other.dates,
            self.others + other.others,
            self.marks | other.marks,
            max(self.places, other.places),
            self.date_marks | other.date_marks,
            self.short_years | other.short_years,
            self.tokens | other.tokens,
        )

    def is_numbers(self, decimal: str | None, trusts_point: bool) -> bool:
        """Whether all are, and their mark can only be a decimal one."""
        marks = [mark for mark, bit in ((".", Mark.POINT), (",", Mark.COMMA)) if self.marks & bit]
        if not 0 < self.present == self.numbers or len(marks) > 1:
            return False
        if decimal or not marks:
            return marks in ([], [decimal])
        return bool(self.marks & Mark.NO_THOUSANDS) or (trusts_point and marks == ["."])

    def date_rules(self, is_month_first: bool | None, first_year: int | None) -> DateRules | None:
        """By which all are dates, if these options and the cells themselves leave no doubt."""
        short_years = {year for year in range(100) if self.short_years >> year & 1}
        if not 0 < self.present == self.dates or (not first_year and after_widest_gap(short_years)):
            return None
        if is_month_first is None:
            is_month_first = bool(self.date_marks & DateMark.MONTH_FIRST)
            is_settled = is_month_first or self.date_marks & DateMark.DAY_FIRST
            if self.date_marks & DateMark.TWO_WAYS and not is_settled:
                return None
        if self.date_marks & (DateMark.DAY_FIRST if is_month_first else DateMark.MONTH_FIRST):
            return None
        return DateRules(is_month_first, first_year or FIRST_YEAR)


def read_plain(cells: pa.Array, rules: DateRules) -> tuple[Array, Array, Evidence]:
    """Which cells are null; their whole parts and fractions, or else zeros; and the evidence."""
    cells = trimmed(cells, PLAIN_NULL)
    nulls, values = to_numpy(cells.is_null()), np.zeros((2, len(cells)), np.int64)
    is_number = to_numpy(pc.match_substring_regex(cells, _NUMBER).fill_null(False))
    evidence = Evidence(nulls=cells.null_count)
    readers = (is_number, _numbers), (~is_number & ~nulls, partial(_dates_or_others, rules=rules))
    for is_chosen, read in readers:
        if is_chosen.any():
            values[:, is_chosen], found = read(cells.filter(is_chosen))
            evidence = evidence.joined(found)
    return nulls, values, evidence


def _numbers(cells: pa.Array) -> tuple[Array, Evidence]:
    unsigned = pc.ascii_ltrim(as_text(cells), "+-")
    rest = pc.ascii_ltrim(unsigned, _DIGITS)
    places = np.maximum(lengths(rest) - 1, 0)
    digits, marks = unsigned, 0
    if places.any():
        digits = pc.if_else(
            places > 0, pc.ascii_rtrim(pc.ascii_rtrim(digits, _DIGITS), ".,"), digits
        )
        for mark, bit in ((".", Mark.POINT), (",", Mark.COMMA)):
            if pc.any(pc.starts_with(rest, mark)).as_py():
                marks |= bit
        if ((places > 0) & (places != 3)).any():
            marks |= Mark.NO_THOUSANDS
    wholes, fractions = integers(digits), _fractions(pc.ascii_ltrim(rest, ".,"))
    # A fraction counts up from its whole part, so -1.25 is -2 and 0.75.
    is_negative = to_numpy(pc.starts_with(cells, "-"))
    borrows = is_negative & (fractions > 0)
    wholes = np.where(is_negative, -wholes, wholes) - borrows
    fractions = np.where(borrows, 10**PLACES - fractions, fractions)
    evidence = Evidence(numbers=len(cells), marks=int(marks), places=int(places.max()))
    return np.stack([wholes, fractions]), evidence


def _dates_or_others(cells: pa.Array, rules: DateRules) -> tuple[Array, Evidence]:
    read = read_plain_dates(cells, rules)
    dates = int(read.is_date.sum())
    return np.stack([read.seconds, read.nanoseconds * 10 ** (PLACES - 9)]), Evidence(
        dates=dates,
        others=len(cells) - dates,
        places=read.places,
        date_marks=read.marks,
        short_years=read.short_years,
    )


def _fractions(digits: pa.Array) -> Array:
    fractions: Array = integers(digits) * 10 ** (PLACES - lengths(digits))
    return fractions
