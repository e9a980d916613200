"""Sort files into a file or a folder of parts, all on this host."""

import importlib
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gpusort import formats
from gpusort.devices import DeviceGroup
from gpusort.errors import CapacityError, OptionError
from gpusort.figures.metrics import Baseline, summarise_job
from gpusort.figures.progress import Meter
from gpusort.figures.timeline import Timeline
from gpusort.formats.input import Input
from gpusort.formats.output import scratch_file
from gpusort.formats.results import one_file, whole_folder
from gpusort.limits import Limits
from gpusort.memory.heap import choose_arrow_allocator
from gpusort.pipeline.attempt import Outcome, sort_once
from gpusort.report import FileReport, InputInfo, Progress, WorkerShare
from gpusort.spec import FormatName, SortSpec

_BASELINE_STARTS = 0.5  # in the progress of a job that has one


class Sorted(NamedTuple):
    """A result that is verified and in its place."""

    format: FormatName
    input_bytes: int
    outcome: Outcome
    baseline: Baseline | None

    def report(self, group: DeviceGroup, timeline: Timeline) -> FileReport:
        """The job ends now."""
        outcome, size, result_rows = self.outcome, self.input_bytes, sum(self.outcome.costs.rows)
        timeline.moved("read", size)
        timeline.moved("write", outcome.result_bytes)
        metrics = summarise_job(group, outcome.costs, timeline, outcome.rows, size, self.baseline)
        metrics["spilled_bytes"] = outcome.spilled_bytes
        metrics["workers"] = [WorkerShare(name=socket.gethostname(), rows=result_rows)]
        return FileReport(
            input=InputInfo(format=self.format, bytes=size, rows=outcome.rows, keys=outcome.keys),
            result_bytes=outcome.result_bytes,
            result_rows=result_rows,
            metrics=metrics,
        )


def sort_files(
    sources: Sequence[Path],
    destination: Path,
    spec: SortSpec,
    group: DeviceGroup,
    *,
    progress: Progress | None = None,
    names: Sequence[str] | None = None,
) -> FileReport:
    """Sort the concatenation of `sources`, which messages call by their `names`."""
    inputs, timeline = list(map(Input, sources, names or map(str, sources))), Timeline()
    with group.lock:
        done = sort_inputs(inputs, destination, spec, group, timeline, Meter.of(progress))
        return done.report(group, timeline)


def sort_inputs(
    inputs: Sequence[Input],
    destination: Path,
    spec: SortSpec,
    group: DeviceGroup,
    timeline: Timeline,
    meter: Meter,
) -> Sorted:
    if not inputs:
        raise OptionError("There is no input. Name at least one file.")
    choose_arrow_allocator(group.limits)
    format_name, baseline = formats.format_of(spec, inputs[0]), None
    size = sum(source.size for source in inputs)
    suffix = formats.result_suffix(spec, format_name)
    sort = partial(sort_once, format_name, inputs, group)
    with whole_folder(destination, suffix) if spec.part_rows else one_file(destination) as results:
        for source in inputs[1:]:
            formats.check_belongs(format_name, spec, source)
        outcome = sort(
            spec, results, timeline, meter.part(0, _BASELINE_STARTS if spec.baseline else 1)
        )
        if spec.baseline:  # before the result takes its place, which may be an input's
            fewest = spec.model_copy(update={"device_count": outcome.costs.fewest})
            scratch = partial(scratch_file, destination.resolve())
            # An estimate will do, rather than lose a good result for want of memory or disk.
            with timeline.span("baseline"), suppress(CapacityError, MemoryError, OSError):
                began = time.perf_counter()
                again = sort(
                    fewest, scratch, Timeline(), meter.part(_BASELINE_STARTS, 1).named("baseline")
                )
                baseline = Baseline(again.costs, time.perf_counter() - began)
    return Sorted(format_name, size, outcome, baseline)


def load_readers(limits: Limits) -> None:
    """Now, so that no job pays for them, in time or against its memory limit."""
    choose_arrow_allocator(limits)
    for module in ("formats.readers", "pipeline.rows", "devices.cpu.rows", "devices.cpu.text"):
        importlib.import_module(f"gpusort.{module}")
