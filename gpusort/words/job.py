"""The ways to run a sort: plainly, with its metrics, or to warm the devices up."""

import gc
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from gpusort.devices import Device, DeviceGroup
from gpusort.figures.metrics import Costs, summarise
from gpusort.report import Metrics
from gpusort.words.classic import ClassicMergeSort
from gpusort.words.ends import HostSource, NullSink, Sink, Source, no_tick
from gpusort.words.full_range import FullRangeSort, uses_full_range
from gpusort.words.picks import picked
from gpusort.words.plan import Request, make_plan, out_of_memory
from gpusort.words.progress import Tracker
from gpusort.words.short import is_short, sort_short
from gpusort.words.steps import MergeSort

T = TypeVar("T")
SomeSink = TypeVar("SomeSink", bound=Sink)

_PROOF_ROWS = 2**14  # on each device, which the least memory limit has room for


def sort(
    group: DeviceGroup,
    count: int,
    source: Source,
    sink: Sink,
    request: Request,
    tracker: Tracker | None = None,
) -> None:
    """Sort and verify on the first `count` devices. The sink gets nothing that failed.

    With a tracker, the devices' ledgers book the costs.
    """

    def work() -> None:
        algorithm = ClassicMergeSort if request.classic else MergeSort
        # The shortcuts run steps together, which a tracker and the ledgers must tell apart.
        if tracker is None and not request.classic:
            lead = group.devices[0]
            if is_short(group, count, source) and sort_short(lead, source, sink, request):
                return
            if uses_full_range(group, source, request):
                algorithm = FullRangeSort
        algorithm(group, count, source, request, tracker or Tracker(None, 0)).run(sink)

    _on_devices(group, count, source.rows, work, is_booked=tracker is not None)


def pick(
    group: DeviceGroup,
    source: Source,
    new_sink: Callable[[int], SomeSink],
    request: Request,
    *,
    unique: bool,
    limit: int | None,
) -> SomeSink:
    """Find and verify some rows on the first device, and give them to a sink of their number."""

    def step(_: int, device: Device) -> SomeSink:
        result = picked(device, source, request, unique=unique, limit=limit)
        sink = new_sink(result.size)
        sink.store(device, 0, result, no_tick)
        return sink

    return _on_devices(group, 1, source.rows, lambda: group.on_each(1, step)[0], is_booked=False)


def _on_devices(
    group: DeviceGroup, count: int, rows: int, work: Callable[[], T], *, is_booked: bool
) -> T:
    """Hold the devices for some work, and leave them fit for more if it fails."""
    with group.lock:
        group.reset_ledgers(count, is_open=is_booked)
        try:
            return work()
        except BaseException as error:
            # The traceback keeps the buffers alive until no queued work uses them.
            group.on_each(count, lambda _, device: None)
            if not isinstance(error, MemoryError):
                raise
    gc.collect()  # out here, so that the error holds no buffers
    raise out_of_memory(rows)


def measured_sort(group: DeviceGroup, source: Source, sink: Sink, request: Request) -> Metrics:
    """Plan, sort, and report the devices' own figures."""
    with group.lock:
        began, plan = time.perf_counter(), make_plan(group, source, request)
        sort(group, plan.count, source, sink, request, Tracker(None, 0))
        costs = Costs(group.devices[: plan.count], plan.shares(source.rows), plan.fewest)
        return summarise(group, costs, source.rows, time.perf_counter() - began)


def warm_up(group: DeviceGroup) -> None:
    """Load all code, prove that the devices sort together, and measure their copy rates."""
    count = len(group.devices)
    group.on_each(count, lambda _, device: device.prepare())
    prove(group)
    for used in range(1, count + 1):
        group.copy_rate(used)


def prove(group: DeviceGroup) -> None:
    """One small, verified sort on all the devices."""
    count = len(group.devices)
    keys = np.random.default_rng(0).standard_normal(_PROOF_ROWS * count)
    sort(group, count, HostSource.of(keys), NullSink(), Request())
