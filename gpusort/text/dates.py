"""Dates and times as people write them, compared as instants."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches import Batch
from gpusort.batches.lane import INDEX, fixed_lane, flag_lane
from gpusort.by import SortKey
from gpusort.keys import Array
from gpusort.keys.columns import null_mask, to_numpy
from gpusort.keys.fields import null_field, number_field
from gpusort.text.ambiguity import disagreement
from gpusort.text.cells import Cells, groups_of, integers, lengths, misfitting
from gpusort.text.date_patterns import THREE_PARTS, USUAL, pattern_of

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_INVALID = np.iinfo(np.int64).min
_LEAP_YEAR = 2000  # for dates without one
_CENTURY_PIVOT = 69  # as in POSIX: 68 is 2068, and 69 is 1969


class Dates:
    """A column read as dates, with the day first or the month first, whichever fits it best."""

    def __init__(self, cells: Cells, date_format: str | None, tolerated: int) -> None:
        """With more than `tolerated` cells that look like no date, it reads no further."""
        self._cells = cells
        self._pattern = pattern_of(date_format) if date_format else USUAL
        self.misfits = cells.misfits(self._pattern)
        if self.misfits.rows > tolerated:
            return
        self._read = cells.changed(_read_each_once, self._pattern)
        ways = range(1 if date_format else 2)
        misfits = [self._read.tally(partial(_is_invalid, way=way)) for way in ways]
        self.misfits = min(misfits, key=lambda tally: tally.rows)
        self._fitting = [way for way in ways if not misfits[way].rows]

    def reader(self, key: SortKey) -> Callable[[pa.Array], Batch[Array]]:
        """For any part of the column, if it has no misfits."""
        way, *other = self._fitting
        if other and (row := disagreement(self._read, lambda own: (own[0], own[1]))) is not None:
            raise self._cells.fault(
                row,
                "reads two ways, day first or month first, which sort differently. "
                "Say which with date_format, such as %d/%m/%Y or %m/%d/%Y.",
            )
        return partial(_as_key, key=key, pattern=self._pattern, way=way)


def _as_key(chunk: pa.Array, key: SortKey, pattern: str, way: int) -> Batch[Array]:
    seconds, nanoseconds = _read_each_once(chunk, pattern)[[way, -1]]
    if (nulls := null_mask(chunk)) is not None:
        seconds[nulls] = 0
    lanes = [flag_lane(nulls), fixed_lane(seconds), fixed_lane(nanoseconds)]
    fields = [null_field(0, key), number_field(1, INDEX, key), number_field(2, INDEX, key)]
    return Batch(len(chunk), lanes, fields)


def _is_invalid(read: Array, way: int) -> Array:
    is_invalid: Array = read[way] == _INVALID
    return is_invalid


def _read_each_once(chunk: pa.Array, pattern: str) -> Array:
    """Columns of dates repeat themselves a lot."""
    coded = chunk.dictionary_encode(null_encoding="encode")
    return _read(coded.dictionary, pattern)[:, to_numpy(coded.indices)]


def _read(chunk: pa.Array, pattern: str) -> Array:
    """Seconds since 1970 in each way to read the dates, and then nanoseconds."""
    absent = pa.repeat(pa.scalar("", pa.large_string()), len(chunk))
    parts = defaultdict(lambda: absent, groups_of(chunk, pattern))
    seconds, is_time = _seconds(parts)
    fits = is_time & ~misfitting(chunk, pattern)
    readings = [
        np.where(fits & exists, days * 86_400 + seconds, _INVALID)
        for days, exists in (_either_way(parts["date"]) if pattern == USUAL else [_as_named(parts)])
    ]
    return np.stack([*readings, integers(pc.ascii_rpad(parts["fraction"], 9, "0"))])


def _seconds(parts: dict[str, pa.Array]) -> tuple[Array, Array]:
    """Since midnight in UTC, and whether the time exists."""
    names = "hour", "minute", "second", "hours", "minutes"
    hour, minute, second, hours, minutes = (integers(parts[name]) for name in names)
    has_half = lengths(parts["half"]) > 0
    is_valid = (hour <= np.where(has_half, 12, 24)) & (minute < 60) & (second <= 60)
    is_pm = to_numpy(pc.starts_with(parts["half"], "p", ignore_case=True))
    hour = np.where(has_half, hour % 12 + 12 * is_pm, hour)
    offset = np.where(to_numpy(pc.equal(parts["east"], "-")), -1, 1) * (60 * hours + minutes)
    return 60 * (60 * hour + minute - offset) + second, is_valid


def _either_way(written: pa.Array) -> list[tuple[Array, Array]]:
    """The days with the day first, and with the month first. A time with no date is on day 0."""
    whole = pc.replace_substring_regex(written, r"^(\D+)(\d{4})$", r"\1 1 \2")  # as in May 2024
    whole = pc.replace_substring_regex(whole, "^$", "1970-01-01")
    parts = groups_of(whole.view(pa.large_binary()), THREE_PARTS)
    (a, a_is_name), (b, b_is_name), (c, _) = map(_number_or_month, parts.values())
    year_first = (lengths(parts["a"]) == 4) & ~a_is_name
    year = np.where(year_first, a, _years(parts["c"]))
    # 31.12.2024 is never written with the month first.
    is_open = ~(b_is_name | year_first | to_numpy(pc.match_substring(written, ".")))
    return [
        days_since_1970(year, np.where(first, a, b), np.where(year_first, c, np.where(first, b, a)))
        for first in (a_is_name, a_is_name | is_open)
    ]


def _as_named(parts: dict[str, pa.Array]) -> tuple[Array, Array]:
    year, month, day = parts["year"], parts["month"], parts["day"]
    return days_since_1970(
        np.where(lengths(year), _years(year), _LEAP_YEAR),
        np.where(lengths(month), _number_or_month(month)[0], 1),
        np.where(lengths(day), integers(day), 1),
    )


def _years(digits: pa.Array) -> Array:
    year = integers(digits)
    return np.where(lengths(digits) == 2, year + np.where(year < _CENTURY_PIVOT, 2000, 1900), year)


def days_since_1970(year: Array, month: Array, day: Array) -> tuple[Array, Array]:
    """And whether each date exists."""
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    first, following = (
        start.astype("M8[D]").astype(np.int64)
        for start in (months, months + np.timedelta64(1, "M"))
    )
    return first + day - 1, (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)


def _number_or_month(part: pa.Array) -> tuple[Array, Array]:
    name = pc.ascii_lower(pc.utf8_slice_codeunits(part, 0, 3))
    month = pc.index_in(name, pa.array(_MONTHS, name.type))
    number = integers(pc.if_else(month.is_null(), part, pa.scalar("", part.type)))
    return number + to_numpy(month.fill_null(-1)) + 1, to_numpy(month.is_valid())
