"""What a worker does with a job, and with a task of one that is shared."""

import gc
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NoReturn, TypeVar

from gpusort import words
from gpusort.devices import DeviceGroup
from gpusort.jobs import teams
from gpusort.jobs.connection import REDIS_AWAY
from gpusort.jobs.logs import about_job
from gpusort.jobs.problem import Problem
from gpusort.jobs.record import JobRecord
from gpusort.jobs.store import JobStore
from gpusort_worker.attempt import BEAT_SECONDS, Attempt, JobGoneError, Outcome, TaskAttempt
from gpusort_worker.job_files import JobFiles
from gpusort_worker.stop_signal import StopSignal

if TYPE_CHECKING:
    from gpusort_worker.teamwork import Teamwork

T = TypeVar("T")

log = logging.getLogger(__name__)

FINISH_SECONDS = 5  # that a job gets after SIGTERM, before it is handed back


@dataclass(frozen=True)
class JobRunner:
    """Runs jobs, one at a time, on devices that stay open in between."""

    worker_name: str
    store: JobStore
    files: JobFiles
    teamwork: "Teamwork"
    group: DeviceGroup
    time_limit: float
    stop_signal: StopSignal
    replace_process: Callable[[], NoReturn]
    last_turns: dict[str, int] = field(default_factory=dict)  # of the keys' shared jobs; they rise

    def run(self, job_id: str) -> None:
        job = self._patiently(lambda: self.store.change(job_id, self._started))
        # It may have been canceled meanwhile, or have been in the queue twice.
        if job is None or job.schedule or job.busy_workers != [self.worker_name]:
            return
        log.info("Attempt %d started on %s", job.attempts, self.worker_name)
        attempt = Attempt(job, self.store, self.time_limit)
        self._see_through(attempt, partial(self._begin, attempt))

    def run_task(self) -> None:
        """One, if any waits for this worker. Other jobs then get a turn before the next."""
        job = teams.next_job(self.worker_name, self._patiently(self.store.running), self.last_turns)
        if job is None:
            return
        self.last_turns[job.owner] = max(self.last_turns.values(), default=0) + 1
        job = self._patiently(partial(self.store.change, job.id, self._with_task))
        if job and job.schedule and self.worker_name in job.busy_workers:
            attempt = TaskAttempt(job, self.store, self.time_limit, self.worker_name)
            with about_job(job.id):
                log.info("Task %s %d started on %s", *attempt.task[:2], self.worker_name)
                self._see_through(attempt, partial(self.teamwork.do_task, attempt))
        self._patiently(partial(self.store.call, [self.worker_name]))

    def _begin(self, attempt: Attempt) -> Outcome:
        for earlier in range(1, attempt.job.attempts):
            self.files.remove_attempt(attempt.job, earlier)
        return self.teamwork.share(attempt) or self.files.sort(attempt, self.group)

    def _see_through(self, attempt: Attempt, work: Callable[[], Outcome]) -> None:
        with attempt.watched(self._must_leave, self.replace_process):
            outcome, is_sound = self._outcome(attempt, work)
        stored = self._patiently(lambda: attempt.update(outcome))
        log.info("%s", _fate(stored))
        # Only now, because freeing gigabytes takes time that the client need not wait for.
        self._tidy(attempt.job, stored)
        if not is_sound:
            self.replace_process()
        if stored is None or stored.status != "succeeded":
            gc.collect()  # an error's frames hold the devices' buffers, in cycles

    def _started(self, job: JobRecord) -> JobRecord | None:
        return job.started(self.worker_name) if job.status == "queued" else None

    def _with_task(self, job: JobRecord) -> JobRecord | None:
        if job.schedule is None or self.worker_name not in job.schedule.wanted_now:
            return None
        return job.scheduled(job.schedule.taken_by(self.worker_name))

    def _outcome(self, attempt: Attempt, work: Callable[[], Outcome]) -> tuple[Outcome, bool]:
        """What becomes of the job, and whether the devices still work."""
        try:
            return work(), True
        except JobGoneError:
            return attempt.given_up, True
        except Exception as error:
            problem = Problem.from_error(error)
            if problem.status >= 500:
                log.exception("The sort raised an error")
        if problem.status == 500 and not self._devices_work():
            return partial(attempt.lost, cause="a device failed"), False
        return lambda job: job.failed(problem), True

    def _devices_work(self) -> bool:
        """Most CUDA errors spoil the context for good."""
        try:
            words.prove(self.group)
        except Exception as error:
            log.error("The devices no longer work, so the worker starts afresh: %r", error)
            return False
        return True

    def _tidy(self, job: JobRecord, stored: JobRecord | None) -> None:
        if stored and stored.schedule and stored.attempts == job.attempts:
            return  # its other tasks need the files
        if job.schedule or (stored and not stored.ended):
            self.files.remove_attempt(job, job.attempts)
        if stored is None:
            self.files.data_dir.remove_job(job.id)
        elif stored.ended:
            with suppress(OSError):  # housekeeping tries again
                self.files.data_dir.tidy(stored)

    def _patiently(self, call: Callable[[], T]) -> T:
        """Through any outage of Redis, unless the worker must stop."""
        while True:
            try:
                return call()
            except REDIS_AWAY:
                if self._must_leave():
                    raise
                time.sleep(BEAT_SECONDS)

    def _must_leave(self) -> bool:
        return (self.stop_signal.seconds_since() or 0) > FINISH_SECONDS


def _fate(job: JobRecord | None) -> str:
    if job is None:
        return "Deleted"
    if job.error:
        return f"Failed, with {job.error.detail!r}"  # quoted, since it may hold the user's text
    if job.metrics:
        return f"Succeeded: {job.input.rows:,} rows in {job.metrics['total_seconds']:.3f} s"
    if job.schedule:
        return f"Shared by {len(job.schedule.members)} workers, in the stage {job.schedule.stage}"
    return "Canceled" if job.ended else f"Given up here, and now {job.status}"


# RQ finds a task by its name and passes it only JSON, so the runner must come this way.
current_runner: ContextVar[JobRunner] = ContextVar("current_runner")


def run_job(job_id: str) -> None:
    with about_job(job_id):
        current_runner.get().run(job_id)


def run_task() -> None:
    current_runner.get().run_task()
