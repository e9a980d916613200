"""A sort into a draft, its baseline, and what the job reports of them."""

import socket
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple, TypeVar

from gpusort.devices import DeviceGroup
from gpusort.errors import CapacityError
from gpusort.figures.metrics import Baseline, summarise_job
from gpusort.figures.progress import Meter
from gpusort.figures.timeline import Timeline
from gpusort.formats.input import Input
from gpusort.pipeline.attempt import Outcome
from gpusort.report import Clustering, FileReport, InputInfo, WorkerShare
from gpusort.spec import FormatName, SortSpec

DraftT = TypeVar("DraftT")

_BASELINE_STARTS = 0.5  # in the progress of a job that has one


class Sorted(NamedTuple):
    """A result that is verified."""

    format: FormatName
    input_bytes: int
    result_bytes: int
    outcome: Outcome
    baseline: Baseline | None
    clustering: Sequence[Clustering] = ()

    def report(self, group: DeviceGroup, timeline: Timeline) -> FileReport:
        """The job ends now."""
        outcome, size, result_rows = self.outcome, self.input_bytes, sum(self.outcome.costs.rows)
        timeline.moved("read", size)
        timeline.moved("write", self.result_bytes)
        metrics = summarise_job(group, outcome.costs, timeline, outcome.rows, size, self.baseline)
        metrics["spilled_bytes"] = outcome.spilled_bytes
        metrics["workers"] = [WorkerShare(name=socket.gethostname(), rows=result_rows)]
        if self.clustering:
            metrics["clustering"] = list(self.clustering)
        return FileReport(
            input=InputInfo(format=self.format, bytes=size, rows=outcome.rows, keys=outcome.keys),
            result_bytes=self.result_bytes,
            result_rows=result_rows,
            metrics=metrics,
        )


def sort_with_baseline(
    sort: Callable[[SortSpec, DraftT, Timeline, Meter], Outcome],
    spec: SortSpec,
    draft: DraftT,
    new_draft: Callable[[], AbstractContextManager[DraftT]],
    timeline: Timeline,
    meter: Meter,
) -> tuple[Outcome, Baseline | None]:
    """If the job asks for a baseline, that writes a `new_draft`, which is thrown away."""
    outcome = sort(spec, draft, timeline, meter.part(0, _BASELINE_STARTS if spec.baseline else 1))
    baseline = None
    if spec.baseline:
        fewest = spec.model_copy(update={"device_count": outcome.costs.fewest})
        rest = meter.part(_BASELINE_STARTS, 1).named("baseline")
        # An estimate will do, rather than lose a good result for want of memory or disk.
        with (
            timeline.span("baseline"),
            suppress(CapacityError, MemoryError, OSError),
            new_draft() as scratch,
        ):
            began = time.perf_counter()
            again = sort(fewest, scratch, Timeline(), rest)
            baseline = Baseline(again.costs, time.perf_counter() - began)
    return outcome, baseline


def clustering_measure(
    spec: SortSpec, outcome: Outcome, inputs: Sequence[Input], group: DeviceGroup
) -> Callable[[Sequence[Input]], list[Clustering]]:
    """For the result's files. It finds nothing, unless the job has clustered rows into Parquet."""
    if not spec.cluster or spec.output != "sorted":
        return lambda results: []
    from gpusort.formats.parquet.skipping import clustering_of  # it loads Arrow

    keys = outcome.keys[len(spec.group_keys) :]
    return clustering_of([key["column"] for key in keys], inputs, group.limits)
