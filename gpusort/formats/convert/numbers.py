"""Which columns of text are numbers that an int64 or a float64 holds unchanged.

These are the spellings of number keys, less those that carry more than a value: leading zeros, a
currency, a unit.
"""

import re
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gpusort.formats.convert.as_text import bytes_of
from gpusort.keys.columns import string_parts
from gpusort.text.cells import as_text, lengths, misfitting, trimmed
from gpusort.text.number_patterns import MINUS, NumberSpelling, Units
from gpusort.text.number_values import FLOAT_DIGITS, as_plain
from gpusort.text.search import holds
from gpusort.text.templates import Kind

_SPECIAL = "[-+]?(?:inf|infinity|nan)"


class NumberFacts(NamedTuple):
    """Of some cells that are all numbers or nulls. The defaults describe no cells."""

    has_digits: bool = False  # unlike a column of nulls, or of the name Nan
    has_fractions: bool = False  # or exponents, or infinities
    has_nan: bool = False
    has_points: bool = False
    has_commas: bool = False
    needs_cleaning: bool = False  # before Arrow can read them
    changes_as_int: bool = False
    changes_as_float: bool = False
    has_long_ones: bool = False  # or letters, neither of which a template takes

    def joined(self, other: "NumberFacts") -> "NumberFacts":
        return NumberFacts(*map(any, zip(self, other, strict=True)))

    @property
    def type(self) -> pa.DataType | None:
        if not self.has_digits:
            return None
        if self.has_fractions:
            return None if self.changes_as_float else pa.float64()
        return None if self.changes_as_int else pa.int64()

    @property
    def kind(self) -> Kind | None:
        """That of a template's numbers which would add nothing to these facts."""
        if not self.has_digits or self.needs_cleaning or self.has_long_ones:
            return None
        return Kind.FLOAT if self.has_points else Kind.INTEGER


def examine_numbers(cells: pa.Array, marks: str) -> dict[str, NumberFacts]:
    """For each of these decimal marks with which all the cells are numbers."""
    found = {}
    if _are_plain(present := cells.drop_null()):
        facts = facts_of_plain(present)
        found = {mark: facts for mark in marks if mark == "." or not facts.has_points}
    if others := [mark for mark in marks if mark not in found]:
        values = trimmed(cells)
        for mark in others:
            if not misfitting(values, _pattern(mark)).any():
                found[mark] = _facts_of_spelled(values, mark)
    return found


def facts_of_plain(numbers: pa.Array) -> NumberFacts:
    """For numbers as programs write them, which includes JSON's."""
    if numbers.null_count == len(numbers):
        return NumberFacts()
    data = bytes_of(numbers.drop_null())
    has_letters = bool(data.max() > ord("9"))
    has_points = holds(data, b".")
    is_doubtful = lengths(numbers) > FLOAT_DIGITS
    facts = NumberFacts(has_digits=True, has_fractions=has_points, has_points=has_points)
    facts = facts._replace(has_long_ones=has_letters or bool(is_doubtful.any()))
    if has_letters:
        is_special = ~misfitting(numbers, _SPECIAL)
        is_doubtful = (is_doubtful | misfitting(numbers, "[^e]*")) & ~is_special
        has_nan = pc.match_substring(numbers, "nan", ignore_case=True).true_count > 0
        facts = facts._replace(has_digits=not is_special.all(), has_fractions=True, has_nan=has_nan)
    if not is_doubtful.any():
        return facts
    doubtful = as_text(numbers.filter(is_doubtful))
    return facts._replace(
        changes_as_int=facts.has_fractions or not _can_cast(doubtful, pa.int64()),
        # The first few mostly show it, in a column of long ids.
        changes_as_float=not (_fit_float64(doubtful[:8]) and _fit_float64(doubtful)),
    )


def read_numbers(cells: pa.Array, mark: str, facts: NumberFacts) -> pa.Array:
    """Any part of the column that the `facts` describe."""
    if facts.needs_cleaning:
        cells = as_plain(trimmed(cells), NumberSpelling(Units.SYMBOLS, mark))
    return as_text(cells).cast(facts.type)


def _pattern(mark: str) -> str:
    grouped, _, _ = NumberSpelling(Units.SYMBOLS, mark).digits()
    point = re.escape(mark)
    whole = rf"(?:0|[1-9]\d*|{grouped})"
    signed = rf"(?:\+|{MINUS})?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:e[-+]?\d{{1,9}})?"
    # Ledgers write 7.25- and (7.25). Without cents, those may as well be labels.
    return rf"{signed}|{whole}{point}\d+{MINUS}|\({whole}{point}\d+\)|{_SPECIAL}"


def _facts_of_spelled(values: pa.Array, mark: str) -> NumberFacts:
    def any_has(text: str) -> bool:
        return bool(pc.match_substring(values, text).true_count)

    facts = facts_of_plain(as_plain(values, NumberSpelling(Units.SYMBOLS, mark)))
    return facts._replace(
        has_points=any_has("."),
        has_commas=any_has(","),
        needs_cleaning=True,
        changes_as_int=facts.changes_as_int or any_has("+"),  # as it would a phone number
    )


def _are_plain(cells: pa.Array) -> bool:
    """Such as -12.5. It is the commonest case, and this is far quicker than a pattern."""
    if not len(cells):
        return True
    used = bytes_of(cells)
    if used.max() > ord("9") or holds(used, b"+"):
        return False
    are_only_digits = used.min() >= ord("0")
    return (are_only_digits or _can_cast(cells, pa.float64())) and not _has_leading_zeros(cells)


def _has_leading_zeros(numbers: pa.Array) -> bool:
    offsets, data = string_parts(numbers)
    firsts = offsets[:-1]
    if holds(bytes_of(numbers), b"-"):
        firsts = firsts + (data.take(firsts) == ord("-"))
    is_zero = data.take(firsts) == ord("0")
    if not is_zero.any():
        return False
    seconds = firsts + 1
    has_more_digits = (seconds < offsets[1:]) & (data.take(seconds, mode="clip") != ord("."))
    return bool((is_zero & has_more_digits).any())


def _can_cast(cells: pa.Array, kind: pa.DataType) -> bool:
    try:
        as_text(cells).cast(kind)
    except pa.ArrowInvalid:
        return False
    return True


def _fit_float64(numbers: pa.Array) -> bool:
    """Whether each is the very number that its float is printed as."""
    printed = numbers.cast(pa.float64()).cast(numbers.type)
    differs = pc.not_equal(numbers, printed)
    given, printed = (_significant_digits(own.filter(differs)) for own in (numbers, printed))
    return _all(pc.equal(given, printed))


def _significant_digits(numbers: pa.Array) -> pa.Array:
    return pc.ascii_trim(pc.replace_substring_regex(numbers, r"[-+.]|[eE].*", ""), "0")


def _all(flags: pa.Array) -> bool:
    return not flags.false_count
