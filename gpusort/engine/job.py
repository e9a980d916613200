"""The ways to run a sort: plainly, with its metrics, or to warm the devices up."""

import gc
import time
from contextlib import suppress

import numpy as np

from gpusort.devices import DeviceGroup
from gpusort.engine.classic import ClassicMergeSort
from gpusort.engine.ends import HostSource, NullSink, Sink, Source
from gpusort.engine.metrics import Costs, summarise
from gpusort.engine.plan import Request, make_plan, out_of_memory
from gpusort.engine.progress import Tracker
from gpusort.engine.steps import MergeSort
from gpusort.errors import CapacityError
from gpusort.keys import Survey
from gpusort.report import Metrics, Progress

_PROOF_ROWS = 2**14  # on each device, which the least memory limit has room for


def sort(
    group: DeviceGroup,
    count: int,
    source: Source,
    sink: Sink,
    request: Request,
    tracker: Tracker | None = None,
) -> Survey:
    """Sort and verify on the first `count` devices. The sink gets nothing that failed.

    With a tracker, the devices' ledgers book the costs.
    """
    algorithm = ClassicMergeSort if request.classic else MergeSort
    with group.lock:
        for device in group.devices[:count]:
            device.ledger.reset(is_open=tracker is not None)
        try:
            return algorithm(group, count, source, request, tracker or Tracker(None, 0)).run(sink)
        except BaseException as error:
            # The traceback keeps the buffers alive until no queued work uses them.
            group.on_each(count, lambda _, device: None)
            if not isinstance(error, MemoryError):
                raise
    gc.collect()  # out here, so that the error holds no buffers
    raise out_of_memory(source.rows)


def measured_sort(
    group: DeviceGroup,
    source: Source,
    sink: Sink,
    request: Request,
    *,
    baseline: bool = False,
    progress: Progress | None = None,
) -> Metrics:
    """Plan, sort and report. With `baseline`, sort again on the fewest devices, to compare."""
    return surveyed_sort(group, source, sink, request, baseline=baseline, progress=progress)[0]


def surveyed_sort(
    group: DeviceGroup,
    source: Source,
    sink: Sink,
    request: Request,
    *,
    baseline: bool = False,
    progress: Progress | None = None,
) -> tuple[Metrics, Survey]:
    with group.lock:
        began, tracker = time.perf_counter(), Tracker(progress, source.rows)
        plan = make_plan(group, source, request)
        survey = sort(group, plan.count, source, sink, request, tracker)
        costs = Costs(group.devices[: plan.count])
        reference = costs if baseline else None
        if baseline and plan.fewest < plan.count:
            tracker.begin("baseline")
            reference = None  # an estimate will do, rather than lose a good result
            with suppress(CapacityError):
                sort(group, plan.fewest, source, NullSink(), request, Tracker(None, 0))
                reference = Costs(group.devices[: plan.fewest])
        seconds = time.perf_counter() - began
        return summarise(group, plan, source.rows, costs, reference, seconds), survey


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
