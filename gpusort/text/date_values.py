"""The instants of dates in a known spelling, as a key."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches import Batch
from gpusort.batches.lane import INDEX, fixed_lane, flag_lane
from gpusort.by import SortKey
from gpusort.keys import Array
from gpusort.keys.columns import null_mask, to_numpy
from gpusort.keys.fields import null_field, number_field
from gpusort.text.cells import groups_of, integers, lengths, look_up, matching
from gpusort.text.date_patterns import DateSpelling, with_any_words
from gpusort.text.date_words import MONTHS, ZONES
from gpusort.text.month_names import with_english_months

_LEAP_YEAR = 2000  # for dates without one
_UTC_NAMES = {"Z", "UT", "UTC", "GMT"}
_FINER_THAN_NANOSECONDS = r".*[.,:]\d{10,}.*"
_NO_NAME_AFTER_OFFSET = r".*\d\]?"


class Instants(NamedTuple):
    """Some cells as dates. All but `codes` describe their distinct spellings."""

    codes: Array  # each cell's place among those
    is_valid: Array  # which nulls are not
    is_null: Array
    seconds: Array  # since 1970
    nanoseconds: Array
    short_years: Array  # those of two digits, or else -1
    yearless_months: Array  # of the timestamps that have no year, or else -1
    zones: frozenset[str]  # the names that stand for offsets, and "" if a cell has none

    def misfitting(self) -> Array:
        is_misfit: Array = ~(self.is_valid | self.is_null)[self.codes]
        return is_misfit

    def floats(self) -> Array:
        """Nulls become NaN."""
        seconds: Array = np.where(self.is_null, np.nan, self.seconds)[self.codes]
        return seconds


def date_key(
    chunk: pa.Array, key: SortKey, spelling: DateSpelling, first_year: int
) -> Batch[Array]:
    read = read_dates(chunk, spelling, first_year)
    values = (fixed_lane(own[read.codes]) for own in (read.seconds, read.nanoseconds))
    fields = [null_field(0, key), number_field(1, INDEX, key), number_field(2, INDEX, key)]
    return Batch(len(chunk), [flag_lane(null_mask(chunk)), *values], fields)


def read_dates(chunk: pa.Array, spelling: DateSpelling, first_year: int) -> Instants:
    """Years of two digits lie in the hundred that begin with `first_year`."""
    coded = chunk.dictionary_encode(null_encoding="encode")  # dates repeat themselves a lot
    return instants_of(coded, *date_parts(coded.dictionary, spelling), first_year)


def read_whole_dates(
    chunk: pa.Array, spelling: DateSpelling, first_year: int | None
) -> tuple[Instants, frozenset[int | None], bool] | None:
    """Also their offsets from UTC in minutes, with None for no zone, and whether any has a time.

    None unless each instant says what its cell does, and no more: nothing is guessed or lost.
    """
    coded = chunk.dictionary_encode(null_encoding="encode")
    parts, matches = date_parts(coded.dictionary, spelling)
    read = instants_of(coded, parts, matches, first_year or 0)
    has_offset = lengths(parts["east"]) > 0
    is_whole = lengths(parts["year"]) >= (2 if first_year else 4)
    is_whole &= (lengths(parts["day"]) > 0) & (integers(parts["second"]) < 60)
    is_whole &= ~matching(coded.dictionary, _FINER_THAN_NANOSECONDS)
    is_whole &= ~has_offset | matching(coded.dictionary, _NO_NAME_AFTER_OFFSET)
    if not (read.is_null | (read.is_valid & is_whole)).all() or read.zones - _UTC_NAMES - {""}:
        return None
    has_zone = has_offset | (lengths(parts["zone"]) > 0)
    offsets: set[int | None] = set(np.unique(_offsets(parts)[has_zone]).tolist())
    if (matches & ~has_zone).any():
        offsets.add(None)
    return read, frozenset(offsets), bool(lengths(parts["hour"]).any())


def instants_of(
    coded: pa.Array, parts: dict[str, pa.Array], matches: Array, first_year: int
) -> Instants:
    year_digits, has_date = lengths(parts["year"]), np.zeros(matches.size, bool)
    for name in ("year", "month", "day"):
        has_date |= lengths(parts[name]) > 0
    written_year, month = integers(parts["year"]), _months(parts)
    year = np.select(
        [year_digits == 2, year_digits == 4, has_date],
        [first_year + (written_year - first_year) % 100, written_year, _LEAP_YEAR],
        1970,
    )
    day = np.where(lengths(parts["day"]), integers(parts["day"]), 1)
    days, exists = _days_since_1970(year, month, day)
    days += 7 * np.maximum(integers(parts["week"]) - 1, 0)  # near enough for their order
    seconds, is_time = _seconds(parts, has_date)
    is_yearless = has_date & (year_digits == 0) & (lengths(parts["hour"]) > 0)
    zones = pc.if_else(lengths(parts["east"]) > 0, "", parts["zone"]).filter(matches)
    return Instants(
        codes=to_numpy(coded.indices),
        is_valid=matches & exists & is_time,
        is_null=to_numpy(coded.dictionary.is_null()),
        seconds=days * 86_400 + seconds,
        nanoseconds=integers(pc.ascii_rpad(parts["fraction"], 9, "0")),
        short_years=np.where(year_digits == 2, written_year, -1).astype(np.int8),
        yearless_months=np.where(is_yearless, month, -1).astype(np.int8),
        zones=frozenset(name.upper() for name in pc.unique(zones).to_pylist()),
    )


def _days_since_1970(year: Array, month: Array, day: Array) -> tuple[Array, Array]:
    """And whether each date exists."""
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    first, following = (
        start.astype("M8[D]").astype(np.int64)
        for start in (months, months + np.timedelta64(1, "M"))
    )
    return first + day - 1, (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)


def date_parts(cells: pa.Array, spelling: DateSpelling) -> tuple[dict[str, pa.Array], Array]:
    """The named groups of each cell's pattern, or else empty strings; and whether it has one."""
    cells = with_english_months(cells)
    absent = pa.repeat(pa.scalar("", pa.large_string()), len(cells))
    parts: dict[str, pa.Array] = defaultdict(lambda: absent)
    is_present = to_numpy(cells.is_valid())
    is_left = is_present.copy()
    for pattern in spelling.patterns:
        if not is_left.any():
            break
        is_own = is_left & matching(cells, pattern)
        if is_own.any():
            for name, found in groups_of(cells.filter(is_own), with_any_words(pattern)).items():
                parts[name] = pc.replace_with_mask(parts[name], is_own, found)
            is_left &= ~is_own
    return parts, is_present & ~is_left


def _months(parts: dict[str, pa.Array]) -> Array:
    written = parts["month"]
    named = look_up(pc.ascii_lower(written), MONTHS, pa.int64())
    numbers = integers(
        pc.if_else(pc.ascii_is_decimal(written), written, pa.scalar("", written.type))
    )
    months = numbers + to_numpy(named.fill_null(0))
    return np.where(lengths(written), months, np.maximum(1, 3 * integers(parts["quarter"]) - 2))


def _seconds(parts: dict[str, pa.Array], has_date: Array) -> tuple[Array, Array]:
    """Since midnight in UTC, and whether the time exists."""
    hour, minute, second = (integers(parts[name]) for name in ("hour", "minute", "second"))
    half = pc.if_else(lengths(parts["half"]) > 0, parts["half"], parts["bare_half"])
    has_half, has_second = lengths(half) > 0, lengths(parts["second"]) > 0
    is_west = to_numpy(pc.equal(parts["east"], "-"))
    is_duration = ~has_date & ~has_half & has_second  # such as 25:10:00
    is_period = ~has_date & ~has_second & is_west  # such as 9:00-17:00
    is_valid = (hour <= np.where(has_half, 12, 24)) | is_duration
    is_valid &= (minute < 60) & (second <= 60) & ~is_period
    is_pm = to_numpy(pc.starts_with(half, "p", ignore_case=True))
    hour = np.where(has_half, hour % 12 + 12 * is_pm, hour)
    return 60 * (60 * hour + minute - _offsets(parts)) + second, is_valid


def _offsets(parts: dict[str, pa.Array]) -> Array:
    """In minutes east of UTC."""
    named = to_numpy(look_up(pc.ascii_upper(parts["zone"]), ZONES, pa.int64()).fill_null(0))
    sign = np.where(to_numpy(pc.equal(parts["east"], "-")), -1, 1)
    written = sign * (60 * integers(parts["hours"]) + integers(parts["minutes"]))
    return np.where(lengths(parts["east"]), written, named)
