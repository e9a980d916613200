"""Which columns of text are dates or timestamps that Arrow's types hold unchanged."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.keys import Array
from gpusort.keys.columns import TICKS_PER_SECOND, null_mask, to_numpy
from gpusort.text.cells import as_text, lengths
from gpusort.text.date_patterns import DateSpelling
from gpusort.text.date_values import read_whole_dates
from gpusort.text.plain import DAY

_ISO_DAY = r"\d{4}-\d\d-\d\d"
_ISO_TIME = r"[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?"
_ISO = re.compile(
    rf"{_ISO_DAY}(?:{_ISO_TIME}(?P<zone>Z|(?P<hours>[-+]\d\d)(?::?(?P<minutes>\d\d))?)?)?".encode()
)
_DAY_LENGTH, _MICROSECONDS_LENGTH = len("2024-03-01"), len("2024-03-01T21:30:00.123456")
_MOST_SECONDS_IN_NS = 2**63 // 10**9 - 1  # from 1970, either way


class DateFacts(NamedTuple):
    """Of some cells that are all dates or nulls. The defaults describe no cells."""

    offsets: frozenset[int | None] = frozenset()  # in minutes east of UTC; None for no zone
    has_times: bool = False
    has_nanoseconds: bool = False
    is_far: bool = False  # beyond the years that nanoseconds reach
    needs_cleaning: bool = False  # before Arrow can read them

    def joined(self, other: "DateFacts") -> "DateFacts":
        flags = map(any, zip(self[1:], other[1:], strict=True))
        return DateFacts(self.offsets | other.offsets, *flags)

    @property
    def type(self) -> pa.DataType | None:
        """A column has one time zone, so several offsets would be lost."""
        if len(self.offsets) != 1 or (self.has_nanoseconds and self.is_far):
            return None
        if not self.has_times:
            return pa.date32()
        (offset,) = self.offsets
        if abs(offset or 0) >= DAY // 60:
            return None
        return pa.timestamp("ns" if self.has_nanoseconds else "us", _zone_name(offset))


class Moments(NamedTuple):
    """Some cells as dates. A null counts as 0."""

    seconds: Array  # since 1970
    nanoseconds: Array
    offsets: frozenset[int | None]
    has_times: bool
    needs_cleaning: bool = False

    @property
    def facts(self) -> DateFacts:
        farthest = max(self.seconds.max(initial=0), -self.seconds.min(initial=0))
        has_nanoseconds = self.has_times and bool((self.nanoseconds % 1000).any())
        is_far = bool(farthest > _MOST_SECONDS_IN_NS)
        return DateFacts(self.offsets, self.has_times, has_nanoseconds, is_far, self.needs_cleaning)

    def as_array(self, kind: pa.DataType, cells: pa.Array) -> pa.Array:
        if kind == pa.date32():
            values = (self.seconds // DAY).astype(np.int32)
        else:
            per_second = TICKS_PER_SECOND[kind.unit]
            values = self.seconds * per_second + self.nanoseconds // (10**9 // per_second)
        return pa.array(values, mask=null_mask(cells)).view(kind)


def iso_moments(cells: pa.Array) -> Moments | None:
    """By Arrow's parser, which is quick, if all are ISO dates that end in the first one's zone."""
    present = cells.drop_null()
    if not len(present) or not (first := _ISO.fullmatch(present[0].as_py())):
        return None
    zone, sizes = (first["zone"] or b"").decode(), lengths(present)
    try:
        if sizes.min() == sizes.max() == _DAY_LENGTH:
            days = to_numpy(as_text(cells).cast(pa.date32()).view(pa.int32()).fill_null(0))
            seconds = days.astype(np.int64) * DAY
            return Moments(
                seconds, np.zeros(seconds.size, np.int64), frozenset([None]), has_times=False
            )
        pattern = f"^{_ISO_DAY}(?:{_ISO_TIME})?{re.escape(zone)}$"
        if pc.match_substring_regex(present, pattern).false_count:
            return None
        unit = "ns" if sizes.max() - len(zone) > _MICROSECONDS_LENGTH else "us"
        times = as_text(cells).cast(pa.timestamp(unit, "UTC" if zone else None))
    except pa.ArrowInvalid:
        return None
    seconds, rest = np.divmod(to_numpy(times.view(pa.int64()).fill_null(0)), TICKS_PER_SECOND[unit])
    nanoseconds = rest * (10**9 // TICKS_PER_SECOND[unit])
    return Moments(
        seconds,
        nanoseconds,
        frozenset([_offset(first)]),
        has_times=True,
        needs_cleaning=unit == "ns",
    )


def spelled_moments(
    cells: pa.Array, spelling: DateSpelling, first_year: int | None
) -> Moments | None:
    """For trimmed cells, if all are whole dates in this spelling."""
    if (found := read_whole_dates(cells, spelling, first_year)) is None:
        return None
    instants, offsets, has_times = found
    seconds = np.where(instants.is_null, 0, instants.seconds)[instants.codes]
    return Moments(seconds, instants.nanoseconds[instants.codes], offsets, has_times, True)


def _offset(iso: re.Match[bytes]) -> int | None:
    if iso["hours"] is None:
        return 0 if iso["zone"] else None
    minutes = 60 * abs(int(iso["hours"])) + int(iso["minutes"] or 0)
    return -minutes if iso["hours"].startswith(b"-") else minutes


def _zone_name(offset: int | None) -> str | None:
    if not offset:
        return None if offset is None else "UTC"
    hours, minutes = divmod(abs(offset), 60)
    return f"{'+' if offset > 0 else '-'}{hours:02}:{minutes:02}"
