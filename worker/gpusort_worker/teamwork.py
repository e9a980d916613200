"""A worker's part in the jobs that several share."""

import logging
from dataclasses import dataclass
from functools import partial

from gpusort.devices import DeviceGroup
from gpusort.figures.progress import Meter
from gpusort.formats.portion import NotShareableError
from gpusort.jobs import teams
from gpusort.sharing.committing import commit
from gpusort.sharing.folder import SharedFolder
from gpusort.sharing.planning import plan_sharing
from gpusort.sharing.schedule import Schedule
from gpusort.sharing.shared_job import SharedJob
from gpusort.sharing.tasks import run_task
from gpusort.storage.destinations import Destination
from gpusort_worker.attempt import Attempt, Outcome, TaskAttempt
from gpusort_worker.job_files import JobFiles, prepared, spec_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Teamwork:
    worker_name: str
    crew: str
    files: JobFiles
    group: DeviceGroup

    def share(self, attempt: Attempt) -> Outcome | None:
        """Divide a job that has just started into tasks. None if this worker is to do it all."""
        job, store = attempt.job, attempt.store
        if (wanted := teams.wanted_workers(job, self.group.tuning)) == 1:
            return None
        idle, engaged = attempt.patiently(
            lambda: teams.crew_members(self.crew, store.workers.alive(), store.running())
        )
        if len(team := teams.choose_team(job, wanted, idle, engaged)) == 1:
            return None
        try:
            with self.files.allowed_for(job).explaining():
                portions = self._plan(attempt, len(team))
        except NotShareableError as error:
            attempt.patiently(partial(attempt.update, _unshared(error)))
            return None
        schedule = Schedule.of(portions, self.crew, team, job.spec.worker_count or len(team))
        return lambda job: job.scheduled(schedule)

    def do_task(self, attempt: TaskAttempt) -> Outcome:
        try:
            with self.files.allowed_for(attempt.job).explaining():
                if attempt.task.stage == "commit":
                    return self._commit(attempt)
                shared = self._shared_job(attempt, self._destination(attempt))
                decided = run_task(shared, attempt.schedule, attempt.task)
        except NotShareableError as error:
            return _unshared(error)
        return partial(attempt.finished, decided=decided)

    def _plan(self, attempt: Attempt, workers: int) -> int:
        destination, sources = self._destination(attempt), self.files.sources(attempt)
        if destination.is_table_of(sources):
            raise NotShareableError("it rewrites a Delta table")
        shared = self._shared_job(attempt, prepared(destination, attempt.job))
        return plan_sharing(shared, sources, workers)

    def _commit(self, attempt: TaskAttempt) -> Outcome:
        shared = self._shared_job(attempt, prepared(self._destination(attempt), attempt.job))
        report = commit(shared, attempt.schedule.done, attempt.claim)
        return lambda job: job.succeeded(report, None)

    def _destination(self, attempt: Attempt) -> Destination:
        destination = self.files.allowed_for(attempt.job).destination(attempt.job.spec)
        assert destination is not None  # since the result is in parts
        return destination

    def _shared_job(self, attempt: Attempt, destination: Destination) -> SharedJob:
        job, data_dir = attempt.job, self.files.data_dir
        return SharedJob(
            find_sources=partial(self.files.sources, attempt),
            destination=destination,
            spec=spec_of(job),
            folder=SharedFolder(data_dir.root / data_dir.attempt_path(job.id, job.attempts)),
            draft_owner=job.draft_owner(job.attempts),
            worker=self.worker_name,
            group=self.group,
            meter=Meter.of(attempt.note_progress),
        )


def _unshared(error: NotShareableError) -> Outcome:
    reason = str(error)
    log.warning("It needs one worker, since %r", reason)  # quoted, as it may hold the user's text
    return lambda job: job.unshared(reason)
