"""Whether a column holds dates, and in which spelling."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches import Batch
from gpusort.by import SortKey
from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.text.ambiguity import disagreement
from gpusort.text.cells import Cells, Tally, any_of, groups_of, matching_any
from gpusort.text.date_guesses import (
    GUESSABLE,
    READ_BY_A_GUESS,
    SURELY_A_DATE,
    guess_formats,
)
from gpusort.text.date_patterns import (
    DATE_OR_VERSION,
    DAY_FIRST,
    DAY_WORD_YEAR,
    EITHER_WAY,
    MONTH_FIRST,
    DateSpelling,
    spelling_of,
)
from gpusort.text.date_values import Instants, date_key, read_dates
from gpusort.text.date_words import AMERICAN_ZONES, ZONES
from gpusort.text.month_names import with_english_months

FIRST_YEAR = 1969  # as in POSIX: 68 is 2068, and 69 is 1969
_MONTHS_IN_YEAR = 12


class _Trial(NamedTuple):
    spelling: DateSpelling
    misfits: Tally
    date_format: str | None  # unless the spelling is a usual one


class _Omissions(NamedTuple):
    """What a column's dates leave to the reader."""

    short_years: set[int]
    yearless_months: set[int]
    zones: set[str]


class Dates:
    """A column read as dates: in `date_format`, or else in whichever spellings fit it best."""

    type = "date"

    def __init__(self, cells: Cells, date_format: str | None, first_year: int | None) -> None:
        self._cells, self._present = cells, cells.count_present()
        self._date_format, self._given_year = date_format, first_year
        self._first_year = first_year or FIRST_YEAR
        trials = [self._try_format(date_format)] if date_format else self._infer()
        self.misfits = min((trial.misfits for trial in trials), key=lambda tally: tally.rows)
        self._fitting = [trial for trial in trials if not trial.misfits.rows]

    def reader(self, key: SortKey) -> Callable[[pa.Array], Batch[Array]]:
        """For any part of the column, if it has no misfits."""
        spelling, *others = (trial.spelling for trial in self._fitting)
        for other in others:
            self._check_agreement(spelling, other)
        omissions = self._omissions(spelling)
        if year := self._better_first_year(omissions):
            raise self._century_fault(spelling, year)
        if not self._date_format and _spans_new_year(omissions.yearless_months):
            raise self._new_year_fault(spelling)
        if zone := _vague_zone(omissions.zones):
            raise self._zone_fault(zone)
        return partial(date_key, key=key, spelling=spelling, first_year=self._first_year)

    def fitting_formats(self, row: int) -> list[str]:
        """Values for date_format that suit this cell, and with which all others are dates too."""
        guesses = guess_formats(self._cells.at(row))
        return [own for own in guesses if not self._try_format(own).misfits.rows]

    def _infer(self) -> list[_Trial]:
        trials = [self._try(DAY_FIRST)]
        if self._cells.matches(EITHER_WAY).rows:
            trials.append(self._try(MONTH_FIRST))
        if all(trial.misfits.rows for trial in trials) and _are_dates_not_versions(self._cells):
            dotted = self._try_format("%d.%m.%y")
            if _are_few(dotted.misfits, self._cells):
                return [dotted]
        # Where most are usual dates, the others are slips: 31/04/24 is not in the year 2031.
        if any(2 * trial.misfits.rows < self._present for trial in trials):
            return trials
        return trials + self._guess()

    def _guess(self) -> list[_Trial]:
        """Formats from one cell. If it may be no date at all, they must fit the whole column."""
        cells = self._cells
        sure = cells.matches(SURELY_A_DATE)
        if not sure.rows and (not self._present or cells.misfits(GUESSABLE).rows):
            return []
        example = cells.at(sure.first if sure.rows else cells.matches(GUESSABLE).first)
        trials = [self._try_format(own) for own in guess_formats(example)]
        return [trial for trial in trials if sure.rows or not trial.misfits.rows]

    def _try(self, spelling: DateSpelling, date_format: str | None = None) -> _Trial:
        return _Trial(spelling, self._read(spelling).tally(Instants.misfitting), date_format)

    def _try_format(self, date_format: str) -> _Trial:
        return self._try(spelling_of(date_format), date_format)

    def _read(self, spelling: DateSpelling) -> Cells:
        return self._cells.changed(read_dates, spelling, self._first_year)

    def _omissions(self, spelling: DateSpelling) -> _Omissions:
        found = _Omissions(set(), set(), set())
        for years, months, zones in self._read(spelling).each(_omissions_in):
            found.short_years.update(years)
            found.yearless_months.update(months)
            found.zones.update(zones)
        return found

    def _better_first_year(self, omissions: _Omissions) -> int | None:
        return None if self._given_year else after_widest_gap(omissions.short_years)

    def _check_agreement(self, one: DateSpelling, other: DateSpelling) -> None:
        both = self._cells.changed(_read_both, one, other, self._first_year)
        if (row := disagreement(both, lambda own: own)) is None:
            return
        ways, formats = "two ways", [own.date_format for own in self._fitting if own.date_format]
        if not formats:
            ways, formats = "two ways, day first or month first", self.fitting_formats(row)
        cure = f"Say which with date_format, such as {' or '.join(formats)}."
        if year := self._better_first_year(self._omissions(one)):
            cure += f" Years of two digits also need a century, such as with first_year={year}."
        raise self._cells.fault(row, f"reads {ways}, which sort differently. {cure}")

    def _century_fault(self, spelling: DateSpelling, year: int) -> InputError:
        found = self._read(spelling).tally(lambda own: own.short_years[own.codes] == year % 100)
        return self._cells.fault(
            found.first,
            "has a year of two digits, and the order depends on its century. Say when the "
            f"column's hundred years begin, such as with first_year={year}.",
        )

    def _new_year_fault(self, spelling: DateSpelling) -> InputError:
        row = self._read(spelling).tally(lambda own: own.yearless_months[own.codes] == 1).first
        return self._cells.fault(
            row,
            "has no year, so it may come before or after the column's December. Add the years, "
            f"or put January first with date_format={self._fitting[0].date_format}.",
        )

    def _zone_fault(self, zone: str) -> InputError:
        as_text = self._cells.column.advised_by("text")
        return self._cells.fault(
            self._cells.matches(f".*[^a-z]{any_of([zone])}(?:[^a-z].*)?").first,
            "names a time zone that has several offsets, and other cells have another. Write "
            f"offsets such as +05:30, or sort the column as text with {as_text}.",
        )


def may_be_dates(chunk: pa.Array) -> Array:
    """Which cells some column could hold as a date, without a date_format."""
    patterns = DAY_FIRST.pattern, DATE_OR_VERSION, READ_BY_A_GUESS, DAY_WORD_YEAR
    return matching_any(with_english_months(chunk), patterns)


def have_unknown_months(cells: Cells) -> bool:
    """Whether most are plainly dates such as 15 ožujka 2024, whatever the language."""

    def distinct_words(chunk: pa.Array) -> list[bytes]:
        words = pc.unique(groups_of(chunk, DAY_WORD_YEAR)["word"].view(chunk.type))
        return list(filter(None, words[: 2 * _MONTHS_IN_YEAR].to_pylist()))

    if 2 * cells.matches(DAY_WORD_YEAR).rows <= cells.count_present():
        return False
    words: set[bytes] = set().union(*cells.each(distinct_words))
    # A few words are rather names or codes, as in 3 Main 2020, unless they are plainly neither.
    letters = b"".join(words).decode(errors="replace")
    are_foreign_words = letters.islower() and not letters.isascii()
    return len(words) == _MONTHS_IN_YEAR or (are_foreign_words and 1 < len(words) < _MONTHS_IN_YEAR)


def _are_dates_not_versions(cells: Cells) -> bool:
    """1.3.24 may be a version. But those vary most in their last part, and dates least."""

    def distinct_parts(chunk: pa.Array) -> list[list[str]]:
        parts = groups_of(chunk, r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d\d)")
        return [pc.unique(own).to_pylist() for own in parts.values()]

    if not _are_few(cells.misfits(DATE_OR_VERSION), cells):
        return False
    if cells.matches(r"(?:.*\.)?0\d.*|.*:.*").rows:  # a version has no leading zero, and no time
        return True
    days, months, years = found = set[str](), set[str](), set[str]()
    for parts in cells.each(distinct_parts):
        for known, own in zip(found, parts, strict=True):
            known.update(filter(None, own))
    has_few_years = len(days) > len(years) or len(months) > 2 * len(years)
    return has_few_years or any(int(day) > 12 for day in days)


def _are_few(misfits: Tally, cells: Cells) -> bool:
    return 4 * misfits.rows < cells.count_present()


def _read_both(
    chunk: pa.Array, one: DateSpelling, other: DateSpelling, first_year: int
) -> tuple[Array, Array]:
    first, second = (read_dates(chunk, own, first_year).floats() for own in (one, other))
    return first, second


def _omissions_in(read: Instants) -> _Omissions:
    years, months = (np.unique(own[own >= 0]) for own in (read.short_years, read.yearless_months))
    return _Omissions(set(years.tolist()), set(months.tolist()), set(read.zones))


def after_widest_gap(short_years: set[int]) -> int | None:
    """Round the century, where the years likely begin. None if the usual first year will do."""
    years = sorted(FIRST_YEAR + (short - FIRST_YEAR) % 100 for short in short_years)
    if len(years) < 2:
        return None
    widest, after = max((later - earlier, later) for earlier, later in pairwise(years))
    return 1900 + after % 100 if widest > years[0] + 100 - years[-1] else None


def _spans_new_year(months: set[int]) -> bool:
    """A log that has December and January, but no summer, has likely run from one to the other."""
    return months >= {12, 1} and months.isdisjoint({5, 6, 7, 8})


def _vague_zone(zones: set[str]) -> str | None:
    """A name without one sure offset. It does no harm where all cells have it."""
    vague = zones - ZONES.keys() - {""}
    if "CST" in zones and zones.isdisjoint(AMERICAN_ZONES):
        vague.add("CST")
    return min(vague) if vague and len(zones) > 1 else None
