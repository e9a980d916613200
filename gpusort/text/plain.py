"""Plain numbers and ISO dates: the spellings that every device reads by itself.

Either becomes a whole part and a fraction in units of 1e-18, which compare as it does. Each batch
leaves evidence of what its cells were, and the evidence of all batches tells the column's type.
kernels/cells.cu reads cells in the same way.
"""

import enum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.keys import Array
from gpusort.keys.columns import to_numpy
from gpusort.text.cells import (
    PLAIN_NULL,
    as_text,
    groups_of,
    integers,
    lengths,
    misfitting,
    trimmed,
)
from gpusort.text.date_values import days_since_1970

PLACES, DAY = 18, 86_400

_DIGITS = "0123456789"
_NUMBER = rf"^[-+]?\d{{1,{PLACES}}}(?:[.,]\d{{1,{PLACES}}})?$"
_DATE = (
    r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)(?:(?-i:[T ])(?P<hour>[01]\d|2[0-3])"
    r":(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:\.(?P<fraction>\d{1,9}))?)?"
    r"(?:(?-i:Z)|(?P<east>[-+])(?P<hours>[01]\d|2[0-3])(?::?(?P<minutes>[0-5]\d))?)?)?"
)


class Mark(enum.IntFlag):
    POINT = 1
    COMMA = 2
    NO_THOUSANDS = 4  # a mark that other than three digits follow
    TIME = 8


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
    marks: int = 0  # the Marks of all numbers and dates
    places: int = 0  # the most digits in a fraction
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

    @property
    def is_dates(self) -> bool:
        return 0 < self.present == self.dates


def read_plain(cells: pa.Array) -> tuple[Array, Array, Evidence]:
    """Which cells are null; their whole parts and fractions, or else zeros; and the evidence."""
    cells = trimmed(cells, PLAIN_NULL)
    nulls, values = to_numpy(cells.is_null()), np.zeros((2, len(cells)), np.int64)
    is_number = to_numpy(pc.match_substring_regex(cells, _NUMBER).fill_null(False))
    evidence = Evidence(nulls=cells.null_count)
    for is_chosen, read in ((is_number, _numbers), (~is_number & ~nulls, _dates_or_others)):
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


def _dates_or_others(cells: pa.Array) -> tuple[Array, Evidence]:
    is_other = misfitting(cells, _DATE)
    coded = cells.filter(~is_other).dictionary_encode()  # dates repeat themselves a lot
    parts, codes = groups_of(coded.dictionary, _DATE), to_numpy(coded.indices)
    number = {name: integers(digits) for name, digits in parts.items() if name != "east"}
    days, is_date = days_since_1970(number["year"], number["month"], number["day"])
    east = np.where(to_numpy(pc.equal(parts["east"], "-")), -1, 1)
    minutes = 60 * (number["hour"] - east * number["hours"])
    minutes += number["minute"] - east * number["minutes"]
    instants = np.stack(
        [days * DAY + 60 * minutes + number["second"], _fractions(parts["fraction"])]
    )
    values = np.zeros((2, len(cells)), np.int64)
    values[:, ~is_other] = (instants * is_date)[:, codes]
    dates = int(is_date[codes].sum())
    return values, Evidence(
        dates=dates,
        others=len(cells) - dates,
        marks=int(Mark.TIME) if lengths(parts["hour"])[is_date].any() else 0,
        places=int(lengths(parts["fraction"])[is_date].max(initial=0)),
    )


def _fractions(digits: pa.Array) -> Array:
    fractions: Array = integers(digits) * 10 ** (PLACES - lengths(digits))
    return fractions
