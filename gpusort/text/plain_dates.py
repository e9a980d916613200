"""The dates that every device reads by itself, as kernels/dates.cuh does.

They are some of the spellings of date_patterns.py, and mean the same. Whether 03/04/1995 has its
day or its month first depends on the whole column, so each date leaves marks of what it allows.
"""

import enum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.keys import Array
from gpusort.spec import SortSpec
from gpusort.text.cells import lengths, matching
from gpusort.text.date_patterns import DateSpelling
from gpusort.text.date_values import date_parts, instants_of
from gpusort.text.dates import FIRST_YEAR

_DAY, _MONTH = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)"
_YEAR, _ANY_YEAR = r"(?P<year>\d{4})", r"(?P<year>\d{4}|\d\d)"
_NAMED_MONTH = "(?P<month>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_TIME = (
    r"(?:(?-i:[T ])(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d)(?:\.(?P<fraction>\d{1,9}))?)?(?: ?(?P<half>[ap])m)?"
    r"(?: ?(?:(?-i:Z|UTC)|(?P<east>[-+])(?P<hours>[01]\d|2[0-3])(?::?(?P<minutes>[0-5]\d))?))?)?"
)
_DATES = (
    rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
    rf"{_DAY}(?P<slash>[-/]){_MONTH}[-/]{_ANY_YEAR}",
    rf"{_DAY}(?P<dot>\.){_MONTH}\.{_YEAR}",
    r"(?P<day>\d\d)(?P<dot>\.)(?P<month>\d\d)\.(?P<year>\d\d)",
    rf"{_DAY}[-/ ]{_NAMED_MONTH}[-/ ]{_ANY_YEAR}",
    rf"{_NAMED_MONTH} {_DAY},? {_YEAR}",
)
_PLAIN = DateSpelling((), tuple(date + _TIME for date in _DATES))
_ANY_PLAIN = f"(?:{'|'.join(_DATES)}){_TIME}"


class DateMark(enum.IntFlag):
    TIME = 1
    DOTS = 2  # 15.03.1995
    SLASHES = 4  # 03/15/1995 or 15-03-1995, each of which has at most one of these:
    DAY_FIRST = 8  # it is a date only so
    MONTH_FIRST = 16
    TWO_WAYS = 32  # it is two different dates


class DateRules(NamedTuple):
    """What a date's own spelling leaves open."""

    is_month_first: bool = False  # of those that read two ways
    first_year: int = FIRST_YEAR  # of the hundred in which years of two digits lie

    @classmethod
    def of(cls, spec: SortSpec) -> "DateRules":
        """As far as the options say."""
        return cls((spec.date_format or "").startswith("%m"), spec.first_year or FIRST_YEAR)


class PlainDates(NamedTuple):
    is_date: Array
    seconds: Array  # since 1970, or else 0
    nanoseconds: Array
    marks: int = 0  # the DateMarks of them all
    places: int = 0  # the most digits in a fraction
    short_years: int = 0  # a bit for each year of two digits


def read_plain_dates(cells: pa.Array, rules: DateRules) -> PlainDates:
    """Of cells without nulls or outer spaces."""
    is_date, values = matching(cells, _ANY_PLAIN).copy(), np.zeros((2, len(cells)), np.int64)
    if not is_date.any():
        return PlainDates(is_date, *values)
    coded = cells.filter(is_date).dictionary_encode()  # dates repeat themselves a lot
    parts, matches = date_parts(coded.dictionary, _PLAIN)
    has_slashes = lengths(parts["slash"]) > 0
    by_day = by_month = instants_of(coded, parts, matches, rules.first_year)
    if has_slashes.any():
        day, month = parts["day"], parts["month"]
        parts["day"] = pc.if_else(has_slashes, month, day)
        parts["month"] = pc.if_else(has_slashes, day, month)
        by_month = instants_of(coded, parts, matches, rules.first_year)

    is_valid, codes = by_day.is_valid | by_month.is_valid, by_day.codes
    is_month_first = by_month.is_valid if rules.is_month_first else ~by_day.is_valid
    seconds = np.where(is_month_first, by_month.seconds, by_day.seconds)
    values[:, is_date] = (np.stack([seconds, by_day.nanoseconds]) * is_valid)[:, codes]
    is_date[is_date] = is_valid[codes]
    are_marked = {
        DateMark.TIME: lengths(parts["hour"]) > 0,
        DateMark.DOTS: lengths(parts["dot"]) > 0,
        DateMark.SLASHES: has_slashes,
        DateMark.DAY_FIRST: ~by_month.is_valid,
        DateMark.MONTH_FIRST: ~by_day.is_valid,
        DateMark.TWO_WAYS: by_day.is_valid
        & by_month.is_valid
        & (by_day.seconds != by_month.seconds),
    }
    return PlainDates(
        is_date,
        values[0],
        values[1],
        marks=sum(mark for mark, is_marked in are_marked.items() if is_marked[is_valid].any()),
        places=int(lengths(parts["fraction"])[is_valid].max(initial=0)),
        short_years=sum(
            1 << year for year in np.unique(by_day.short_years[is_valid]).tolist() if year >= 0
        ),
    )
