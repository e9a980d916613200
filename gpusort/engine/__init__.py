"""The sort itself, written once for every kind of device."""

from gpusort.engine.ends import (
    ArraySink,
    HostSink,
    HostSource,
    NullSink,
    RandomSource,
    Sink,
    Source,
)
from gpusort.engine.in_runs import SortInRuns, sort_within_limits
from gpusort.engine.job import measured_sort, prove, sort, warm_up
from gpusort.engine.plan import Request, count_that_pays, fits_at_once, make_plan, most_rows

__all__ = [
    "ArraySink",
    "HostSink",
    "HostSource",
    "NullSink",
    "RandomSource",
    "Request",
    "Sink",
    "SortInRuns",
    "Source",
    "count_that_pays",
    "fits_at_once",
    "make_plan",
    "measured_sort",
    "most_rows",
    "prove",
    "sort",
    "sort_within_limits",
    "warm_up",
]
