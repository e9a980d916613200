"""From a job's record to the places that its sort reads and writes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gpusort.devices import DeviceGroup
from gpusort.formats import result_suffix
from gpusort.jobs.allowed import AllowedPlaces
from gpusort.jobs.data_dir import DataDir, remove
from gpusort.jobs.record import JobRecord
from gpusort.pipeline.places import sort_places
from gpusort.storage.destinations import check_destination
from gpusort.storage.place import Place
from gpusort_worker.attempt import Attempt, Outcome


@dataclass(frozen=True)
class JobFiles:
    data_dir: DataDir
    allowed: AllowedPlaces

    def sort(self, attempt: Attempt, group: DeviceGroup) -> Outcome:
        job, data_dir = attempt.job, self.data_dir
        self.allowed.check(job.spec)
        for earlier in range(1, job.attempts):
            data_dir.remove(data_dir.attempt_path(job.id, earlier))
        sources = self.allowed.sources(job.spec) or list(map(data_dir.source, job.inputs))
        # The API also had the upload's media type to go by.
        spec = job.spec.model_copy(update={"format": job.input.format})
        sort = partial(sort_places, sources, spec=spec, group=group, progress=attempt.note_progress)

        with self.allowed.explaining(), ExitStack() as cleanup:
            if destination := self.allowed.destination(spec):
                path = None
                _check(job, destination)
                draft = cleanup.enter_context(_draft(job, destination))
                claim = partial(_claim, attempt, destination)
                report = sort(destination, draft=draft, before_publishing=claim)
            else:
                folder = data_dir.attempt_path(job.id, job.attempts)
                path = f"{folder}/result{result_suffix(spec, job.input.format)}"
                report = sort(cleanup.enter_context(data_dir.writing(path)))
        return lambda job: job.succeeded(report, path)


def _check(job: JobRecord, destination: Place) -> None:
    overwrite = job.spec.overwrite or job.has_claimed_destination
    check_destination(destination, in_parts=bool(job.spec.part_rows), overwrite=overwrite)


def _claim(attempt: Attempt, destination: Place) -> None:
    """So that a job that was canceled, or given to another worker, leaves the place alone."""
    _check(attempt.job, destination)
    attempt.insist(JobRecord.claiming_destination)


@contextmanager
def _draft(job: JobRecord, destination: Place) -> Iterator[Path | None]:
    """Beside a local destination, under a name by which the next attempt finds what this leaves."""
    if not destination.is_local:
        yield None
        return
    *earlier, own = (
        destination.path.with_name(f".gpusort-{job.id}-{attempt}.partial")
        for attempt in range(1, job.attempts + 1)
    )
    for folder in earlier:
        remove(folder)
    own.mkdir(parents=True)
    try:
        yield own / destination.name
    finally:
        remove(own)
