"""A key from a column of text. Its type comes from the whole column, unless the key says."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from gpusort.batches import Batch
from gpusort.batches.keys import string_key
from gpusort.by import SortKey, TextType
from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.spec import SortSpec
from gpusort.text.cells import Cells, trimmed
from gpusort.text.date_guesses import MONTH_DOT_YEAR
from gpusort.text.date_patterns import MEANT_AS_DATE, pattern_of
from gpusort.text.dates import Dates, have_unknown_months
from gpusort.text.leading_zeros import check_leading_zeros
from gpusort.text.month_names import with_english_months
from gpusort.text.numbers import Numbers


class Reading(NamedTuple):
    """How a column is read, which then holds for any part of it."""

    type: str
    read: Callable[[pa.Array], Batch[Array]]  # some cells, as a key
    follows_date_format: bool = False


def wanted_type(key: SortKey) -> TextType | None:
    return key.text_type or ("text" if key.collates else None)


def choose_reading(
    cells: Cells, key: SortKey, kind: TextType | None, spec: SortSpec, *, trusts_point: bool
) -> Reading:
    """As `kind` or, if that is None, as what fits every cell. Text is compared as it stands."""
    if kind == "text":
        return text_reading(key)
    typed = _Choice(cells.changed(trimmed), key, kind, spec, trusts_point).typed()
    if typed is None:
        return text_reading(key)
    return typed._replace(read=lambda chunk: typed.read(trimmed(chunk)))


def text_reading(key: SortKey) -> Reading:
    return Reading("text", lambda chunk: string_key(chunk, key))


def follows(cells: Cells, date_format: str | None) -> bool:
    """Whether this format is meant for the column. The job's other keys may be anything."""
    if date_format is None:
        return False
    values = cells.changed(trimmed)
    if not values.changed(with_english_months).matches(pattern_of(date_format)).rows:
        return False
    return _fits_most(Dates(values, date_format, None), values)


@dataclass(frozen=True)
class _Choice:
    values: Cells
    key: SortKey
    kind: TextType | None
    spec: SortSpec
    trusts_point: bool

    def typed(self) -> Reading | None:
        """None for text. A type that fits most of the column, but not all, is refused."""
        values, kind, spec = self.values, self.kind, self.spec
        if not (kind or values.count_present()):
            return None
        # A format comes before numbers, since a date such as 31122024 is also one.
        if kind in (None, "date") and follows(values, spec.date_format):
            dates = Dates(values, spec.date_format, spec.first_year)
            return self._as_dates(dates)._replace(follows_date_format=True)
        if kind in ("number", "size") or (kind is None and not _are_months(values)):
            numbers = self._numbers(kind, spec.decimal)
            # With the wrong decimal mark they are still numbers, and no text.
            with_any_mark = self._numbers(kind, None) if spec.decimal else numbers
            if kind or _fits_most(with_any_mark, values):
                return self._as_numbers(numbers, with_any_mark)
        dates = Dates(values, None, spec.first_year)
        if kind or _fits_most(dates, values) or _are_meant_as_dates(values):
            return self._as_dates(dates)
        return None

    def _numbers(self, kind: TextType | None, decimal: str | None) -> Numbers:
        return Numbers(self.values, kind, decimal, trusts_point=self.trusts_point)

    def _as_numbers(self, numbers: Numbers, with_any_mark: Numbers) -> Reading:
        spec = self.spec
        if not numbers.misfits.rows:
            if self.values.column.drops_ties and self.kind is None:
                check_leading_zeros(self.values)
            return Reading(numbers.type, numbers.reader(self.key))
        if not with_any_mark.misfits.rows:
            raise self._stray(
                numbers, [f"set decimal={'.' if spec.decimal == ',' else ','} instead"]
            )
        meanings: dict[TextType, str] = {"number": "amounts", "size": "sizes"}
        cures = [
            f"use {self.values.column.advised_by(kind)} if these are {meaning}"
            for kind, meaning in meanings.items()
            if not self._numbers(kind, spec.decimal).misfits.rows
        ]
        raise self._stray(numbers, cures)

    def _as_dates(self, dates: Dates) -> Reading:
        if not dates.misfits.rows:
            return Reading(dates.type, dates.reader(self.key))
        cures = []
        if formats := dates.fitting_formats(dates.misfits.first):
            cures.append(f"set date_format={formats[0]} if the dates are written so")
        elif have_unknown_months(self.values):
            cures.append("write the months in English or in digits")
        elif not (_fits_most(dates, self.values) or _are_meant_as_dates(self.values)):
            cures.append("say with date_format how the dates are written")
        raise self._stray(dates, cures)

    def _stray(self, trial: Numbers | Dates, cures: list[str]) -> InputError:
        """`cures` are the options with which the whole column fits."""
        complaint = f"is not a {trial.type}"
        if self.kind is None and _fits_most(trial, self.values):
            complaint += ", but most of the column is"
        advice = ", ".join(["Correct it", *cures])
        as_text = self.values.column.advised_by("text")
        return self.values.fault(
            trial.misfits.first,
            f"{complaint}. {advice}, or sort the column as text with {as_text}.",
        )


def _fits_most(trial: Numbers | Dates, values: Cells) -> bool:
    return 2 * trial.misfits.rows < values.count_present()


def _are_meant_as_dates(values: Cells) -> bool:
    are_in_digits = 2 * values.matches(MEANT_AS_DATE).rows > values.count_present()
    return are_in_digits or have_unknown_months(values)


def _are_months(values: Cells) -> bool:
    """Such as 03.2024, which nobody writes for a number."""
    return not values.misfits(MONTH_DOT_YEAR).rows and values.matches("0.*").rows > 0
