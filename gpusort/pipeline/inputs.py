"""Sort files on this host into a draft, and again for a baseline."""

import socket
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from gpusort import formats
from gpusort.devices import DeviceGroup
from gpusort.errors import CapacityError
from gpusort.figures.metrics import Baseline, summarise_job
from gpusort.figures.progress import Meter
from gpusort.figures.timeline import Timeline
from gpusort.formats.input import Input
from gpusort.pipeline.attempt import Outcome, sort_once
from gpusort.report import Clustering, FileReport, InputInfo, WorkerShare
from gpusort.spec import FormatName, SortSpec
from gpusort.storage.drafts.base import Draft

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


def sort_inputs(
    format_name: FormatName,
    inputs: Sequence[Input],
    draft: Draft,
    new_draft: Callable[[], AbstractContextManager[Draft]],
    spec: SortSpec,
    group: DeviceGroup,
    timeline: Timeline,
    meter: Meter,
) -> Sorted:
    for source in inputs[1:]:
        formats.check_belongs(format_name, spec, source)

    def sort(spec: SortSpec, draft: Draft, timeline: Timeline, meter: Meter) -> Outcome:
        outcome = sort_once(format_name, inputs, group, spec, draft.next_file, timeline, meter)
        with timeline.span("write"):
            draft.compress(group.limits, partial(meter.report, "write", 1))
        return outcome

    outcome, baseline = sort_with_baseline(sort, spec, draft, new_draft, timeline, meter)
    with timeline.span("write"):
        bought = measure_clustering(spec, outcome, inputs, draft.files, group)
    size = sum(source.size for source in inputs)
    return Sorted(format_name, size, draft.size, outcome, baseline, bought)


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


def measure_clustering(
    spec: SortSpec,
    outcome: Outcome,
    inputs: Sequence[Input],
    results: Sequence[Path],
    group: DeviceGroup,
) -> list[Clustering]:
    """Nothing, unless the job has clustered some rows into Parquet."""
    if not spec.cluster or spec.output != "sorted":
        return []
    from gpusort.formats.parquet.skipping import clustering  # it loads Arrow

    keys = outcome.keys[len(spec.group_keys) :]
    written = [Input(path, path.name) for path in results]
    found = clustering([key["column"] for key in keys], inputs, written, group.limits)
    return found if any(own["after"] is not None for own in found) else []
