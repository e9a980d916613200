"""The type of a column of CSV, from all its cells.

Each reading of the column stays in the race until a cell speaks against it. What is left at the end
does not depend on how the cells were divided, or in which order the threads saw them.
"""

import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from gpusort.formats.convert.dates import DateFacts, Moments, iso_moments, spelled_moments
from gpusort.formats.convert.memo import Memo
from gpusort.formats.convert.numbers import NumberFacts, examine_numbers, read_numbers
from gpusort.spec import SortSpec
from gpusort.text.cells import misfitting, trimmed
from gpusort.text.date_patterns import (
    DAY_FIRST,
    MONTH_FIRST,
    DateSpelling,
    pattern_of,
    spelling_of,
)
from gpusort.text.templates import Kind

K = TypeVar("K")
F = TypeVar("F", NumberFacts, DateFacts)

_FIRST_LOOK = 64  # cells, which end most races before a whole block is read in vain
# Every usual date matches both, which are far quicker to compile than the dates' own patterns.
_LIKE_DATES = r"\[?(?:\d+:|\d\d?\D|\d{4}[-/.]|\D{2,}[-/., ]).*", r".*\d\D+\d.*"
_USUAL_SPELLINGS = DAY_FIRST, MONTH_FIRST
_ISO_DAYS = DateFacts(frozenset([None]))


class ColumnType(NamedTuple):
    type: pa.DataType
    read: Callable[[pa.Array], pa.Array]  # any part of the column
    is_plain: bool  # then Arrow's reader of CSV gives the same
    options: tuple[str, ...] = ()  # that may have had a say
    has_nan: bool = False


class ColumnFinding(NamedTuple):
    """The readings that some cells have left in the race."""

    by_mark: dict[str, NumberFacts]
    by_spelling: list[DateFacts | None]  # of each usual one
    by_format: dict[str, DateFacts]
    spellings_differ: bool


class ColumnSurvey:
    """Any thread may show it cells."""

    def __init__(self, spec: SortSpec, *, trusts_point: bool) -> None:
        self._spec, self._trusts_point = spec, trusts_point
        self._by_mark = dict.fromkeys(spec.decimal or ".,", NumberFacts())
        self._by_spelling = dict.fromkeys(_USUAL_SPELLINGS, DateFacts())
        self._by_format = dict.fromkeys(filter(None, [spec.date_format]), DateFacts())
        self._spellings_differ = self._has_begun = False
        self._lock = threading.Lock()
        self._examine_new = Memo(self._examined, pa.null())

    @property
    def is_text(self) -> bool:
        """Whatever the other cells hold."""
        return not (self._by_mark or self._by_spelling or self._by_format)

    @property
    def kind(self) -> Kind:
        """For a template. Unless that is TEXT, cells that fit it need not be examined: each
        reading that is left has met their like."""
        with self._lock:
            numbers, dates = dict(self._by_mark), set(self._by_spelling.values())
            if self._by_format or (numbers and dates):
                return Kind.TEXT
        if dates:
            return Kind.DAY if dates == {_ISO_DAYS} else Kind.TEXT
        kinds = {facts.kind for facts in numbers.values()}
        if kinds == {Kind.INTEGER}:
            return Kind.INTEGER
        return Kind.FLOAT if kinds == {Kind.FLOAT} and "," not in numbers else Kind.TEXT

    def examine(self, cells: pa.Array) -> None:
        if not self._has_begun and len(cells) > _FIRST_LOOK:
            self._examine(cells[:_FIRST_LOOK])
            self._has_begun = True
        dates = [*self._by_spelling.values(), *self._by_format.values()]
        if any(facts.needs_cleaning for facts in dates):
            self._examine_new(cells)
        else:
            self._examine(cells)

    def finding(self) -> ColumnFinding:
        by_spelling = list(map(self._by_spelling.get, _USUAL_SPELLINGS))
        return ColumnFinding(self._by_mark, by_spelling, self._by_format, self._spellings_differ)

    def add(self, found: ColumnFinding) -> None:
        """Of other cells of the column."""
        pairs = zip(_USUAL_SPELLINGS, found.by_spelling, strict=True)
        by_spelling = {spelling: facts for spelling, facts in pairs if facts}
        with self._lock:
            self._by_mark = _surviving(self._by_mark, found.by_mark)
            self._by_spelling = _surviving(self._by_spelling, by_spelling)
            self._by_format = _surviving(self._by_format, found.by_format)
            self._spellings_differ |= found.spellings_differ

    def choose(self) -> ColumnType | None:
        """None for text. A format comes before numbers, since 31122024 is also one."""
        for date_format, facts in self._by_format.items():
            if facts.type:
                read = partial(self._read_dates, spelling_of(date_format), facts.type, False)
                return ColumnType(
                    facts.type, Memo(read, facts.type), False, ("date_format", "first_year")
                )
        if (mark := self._mark()) and (numbers := self._by_mark[mark]).type:
            read = partial(read_numbers, mark=mark, facts=numbers)
            return ColumnType(
                numbers.type, read, not numbers.needs_cleaning, ("decimal",), numbers.has_nan
            )
        if len(self._by_spelling) > 1 and self._spellings_differ:
            return None
        for spelling, facts in self._by_spelling.items():
            if facts.type:
                read = partial(self._read_dates, spelling, facts.type, True)
                if facts.needs_cleaning:
                    return ColumnType(facts.type, Memo(read, facts.type), False, ("first_year",))
                return ColumnType(facts.type, read, True, ("first_year",))
        return None

    def _mark(self) -> str | None:
        """The decimal one, where the column leaves no doubt."""
        point, comma = self._by_mark.get("."), self._by_mark.get(",")
        if point and comma:
            is_doubtful = point.has_commas or (point.has_points and not self._trusts_point)
            return None if is_doubtful else "."
        if comma:  # without one, 192.168.100.200 is no number
            return "," if comma.has_commas or self._spec.decimal else None
        return "." if point else None

    def _examined(self, cells: pa.Array) -> pa.Array:
        self._examine(cells)
        return pa.nulls(len(cells))

    def _examine(self, cells: pa.Array) -> None:
        if self.is_text or cells.null_count == len(cells):
            return
        by_mark = examine_numbers(cells, "".join(self._by_mark)) if self._by_mark else {}
        are_numbers = any(facts.has_digits for facts in by_mark.values())
        moments = {} if are_numbers or not self._by_spelling else self._usual_moments(cells)
        by_format = {
            date_format: found.facts
            for date_format in self._by_format
            if (found := self._formatted_moments(cells, date_format))
        }
        by_spelling = [moments[own].facts if own in moments else None for own in _USUAL_SPELLINGS]
        seconds = [found.seconds for found in moments.values()]
        differ = len(seconds) > 1 and not np.array_equal(seconds[0], seconds[1])
        self.add(ColumnFinding(by_mark, by_spelling, by_format, differ))

    def _usual_moments(self, cells: pa.Array) -> dict[DateSpelling, Moments]:
        spellings, first_year = list(self._by_spelling), self._spec.first_year
        if iso := iso_moments(cells):
            return dict.fromkeys(spellings, iso)
        if iso := iso_moments(cells := trimmed(cells)):
            return dict.fromkeys(spellings, iso._replace(needs_cleaning=True))
        if any(misfitting(cells, pattern).any() for pattern in _LIKE_DATES):
            return {}
        return {
            spelling: found
            for spelling in spellings
            if (found := spelled_moments(cells, spelling, first_year))
        }

    def _formatted_moments(self, cells: pa.Array, date_format: str) -> Moments | None:
        cells = trimmed(cells)
        if misfitting(cells, pattern_of(date_format)).any():
            return None
        return spelled_moments(cells, spelling_of(date_format), self._spec.first_year)

    def _read_dates(
        self, spelling: DateSpelling, kind: pa.DataType, may_be_iso: bool, cells: pa.Array
    ) -> pa.Array:
        if may_be_iso and (found := iso_moments(cells)):
            return found.as_array(kind, cells)
        cells = trimmed(cells)
        found = iso_moments(cells) if may_be_iso else None
        found = found or spelled_moments(cells, spelling, self._spec.first_year)
        assert found is not None
        return found.as_array(kind, cells)


def _surviving(known: Mapping[K, F], found: Mapping[K, F]) -> dict[K, F]:
    return {own: facts.joined(found[own]) for own, facts in known.items() if own in found}
