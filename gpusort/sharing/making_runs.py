"""The first stage: a task sorts its portion of the input into runs, in the shared folder."""

from contextlib import closing
from functools import partial

from gpusort.figures.progress import Meter
from gpusort.formats.base import Job, Reader, Writer
from gpusort.formats.portion import Findings, Portion, UnsettledError
from gpusort.keys.fingerprint import MODULUS
from gpusort.pipeline.driver import Sort
from gpusort.pipeline.plan import Plan
from gpusort.pipeline.run import Run
from gpusort.sharing.reports import RunsReport, SortedPortion, name_of
from gpusort.sharing.run_places import KeyLayout
from gpusort.sharing.run_reader import SharedFile
from gpusort.sharing.run_writer import GrowingRun, RunWriter
from gpusort.sharing.schedule import Task
from gpusort.sharing.shared_job import SharedJob, digest_of

_MOST_RUNS = 2**11  # of a job, if its tasks do not merge their own
_RUNS_TO_OVERLAP = 4  # so that one goes up to S3 while the next is read
_AMPLE_PIECES = 4  # times the least, before it is worth making more runs for that


def make_runs(shared: SharedJob, task: Task, agreed: Findings | None) -> None:
    portion, name = Portion(task.number, shared.plan.portions, agreed), name_of("runs", task.serial)
    with shared.opened(portion) as (job, reader, writer):
        try:
            report = _sort_portion(shared, f"{name}.runs", job, reader, writer)
        except UnsettledError:
            report = RunsReport(work=shared.work("read"), findings=portion.noted, portion=None)
    shared.folder.save(name, report)


def _sort_portion(
    shared: SharedJob, file: str, job: Job, reader: Reader, writer: Writer
) -> RunsReport:
    assert job.portion is not None
    portions, folder, meter = job.portion.count, shared.folder, shared.meter.part(0.05, 1)
    # Each merge gets a piece of each run, and there are as many merges as portions.
    most_runs = reader.size // (portions * job.group.tuning.least_piece_bytes)
    most_runs = max(1, min(most_runs, _MOST_RUNS // portions))
    overlapping = max(1, min(_RUNS_TO_OVERLAP, most_runs // _AMPLE_PIECES))
    plan = Plan(job, reader, 1 if folder.place.is_local else overlapping)
    sort = Sort(job, reader, writer, plan)
    with folder.new_file(file, job.group.limits, partial(meter.report, "spill", 0)) as output:
        run_writer = RunWriter(output, SharedFile(folder.as_input(file, 0)), job)
        if plan.runs <= most_runs:
            runs = sort.make_runs(meter, run_writer.keep)
        else:
            runs = _as_one_run(sort, run_writer, meter)
        places = run_writer.finish(runs, file)
        job.timeline.begin_stage("spill")
    reader.note_findings()
    job.timeline.moved("read", shared.plan.input_bytes // portions)
    return RunsReport(
        work=shared.work("runs", sort.costs(), job.store.spilled_bytes + output.size),
        findings=job.portion.noted,
        portion=SortedPortion(
            form=digest_of(reader.form()),
            layout=KeyLayout.of(runs[0].stored.batch) if runs else None,
            runs=places,
            fingerprint=_fingerprint_of(runs),
            rows=sort.rows,
            coverage=reader.coverage,
        ),
    )


def _as_one_run(sort: Sort, writer: RunWriter, meter: Meter) -> list[Run]:
    """Its short runs wait on this host, and only their merge is shared."""
    if not (runs := sort.make_runs(meter.part(0, 0.5))):
        return []
    run = GrowingRun(writer, [own.stored.batch for own in runs])
    with closing(sort.as_one_run(runs, meter.part(0.5, 1))) as batches:
        for device, batch, index in batches:
            run.add(device, batch, index)
            del batch
    return [run.finished(_fingerprint_of(runs))]


def _fingerprint_of(runs: list[Run]) -> int:
    return sum(run.fingerprint or 0 for run in runs) % MODULUS
