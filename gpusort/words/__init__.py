"""The sorter of unsigned words, written once for every kind of device."""

from gpusort.words.ends import (
    ArraySink,
    HostSink,
    HostSource,
    NullSink,
    RandomSource,
    Sink,
    Source,
)
from gpusort.words.job import measured_sort, pick, prove, sort, warm_up
from gpusort.words.plan import Request, count_that_pays, fits_at_once, make_plan, most_rows

__all__ = [
    "ArraySink",
    "HostSink",
    "HostSource",
    "NullSink",
    "RandomSource",
    "Request",
    "Sink",
    "Source",
    "count_that_pays",
    "fits_at_once",
    "make_plan",
    "measured_sort",
    "most_rows",
    "pick",
    "prove",
    "sort",
    "warm_up",
]
