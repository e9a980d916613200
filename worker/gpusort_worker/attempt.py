"""One worker's hold on a job, or on one of its tasks: its heartbeat, and how it loses that."""

import contextlib
import faulthandler
import logging
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from gpusort import parallel
from gpusort.jobs.connection import REDIS_AWAY
from gpusort.jobs.logs import about_job
from gpusort.jobs.periodic import every
from gpusort.jobs.problem import Problem
from gpusort.jobs.record import JobRecord
from gpusort.jobs.store import JobStore
from gpusort.sharing.schedule import Next

T = TypeVar("T")

log = logging.getLogger(__name__)

BEAT_SECONDS = 0.25
STOP_SECONDS = 1.25  # for the sort to notice that the job is gone
_WRITES_PER_SECOND = 16  # to a shared job's record, for the progress of all its workers
_WATCHDOG_SECONDS = 30  # past the time limit, for a hang that holds the GIL

Outcome = Callable[[JobRecord], JobRecord]


class JobGoneError(Exception):
    """The job was canceled, timed out, handed back, or given to another worker."""


class Attempt:
    def __init__(self, job: JobRecord, store: JobStore, time_limit: float) -> None:
        self.job, self.store, self._time_limit = job, store, time_limit
        self._began = time.monotonic()  # its time limit counts from then
        self._progress = job.progress.phase, job.progress.fraction
        self._gone_at: float | None = None

    def update(self, outcome: Outcome) -> JobRecord | None:
        """Change the record, if the job is still ours. Returns it as it then is."""

        def fenced(job: JobRecord) -> JobRecord | None:
            return outcome(self._progressed(job)) if self._holds(job) else None

        return self.store.change(self.job.id, fenced)

    def given_up(self, job: JobRecord) -> JobRecord:
        return job.handed_back()

    def lost(self, job: JobRecord, cause: str) -> JobRecord:
        return job.lost(cause)

    def insist(self, outcome: Outcome) -> None:
        """Like `update`, through an outage of Redis, and raising if the job is no longer ours."""
        if not self._holds(self.patiently(lambda: self.update(outcome))):
            raise JobGoneError

    def claim(self, stamp: str) -> None:
        """The destination, for the result of this stamp."""
        self.insist(lambda job: job.claiming_destination(stamp))

    def patiently(self, call: Callable[[], T]) -> T:
        """Through any outage of Redis, for as long as the job is ours."""
        while True:
            self._check()
            with contextlib.suppress(*REDIS_AWAY):
                return call()
            time.sleep(BEAT_SECONDS)

    def note_progress(self, phase: str, fraction: float) -> None:
        """The heartbeat stores it, so a short job never pays."""
        self._progress = phase, fraction
        self._check()

    @contextlib.contextmanager
    def watched(
        self, must_leave: Callable[[], bool], replace_process: Callable[[], None]
    ) -> Iterator[None]:
        """Once the job is gone, the block gets a JobGoneError, or else the process must go."""

        def heartbeat() -> None:
            if self._gone_at is None:
                self._beat(must_leave())
            elif time.monotonic() - self._gone_at >= STOP_SECONDS:
                with about_job(self.job.id):
                    log.warning("It is gone but does not stop, so the worker starts afresh")
                replace_process()

        faulthandler.dump_traceback_later(self._time_limit + _WATCHDOG_SECONDS, exit=True, file=2)
        try:
            with every(BEAT_SECONDS, heartbeat), parallel.checking(self._check):
                yield
        finally:
            faulthandler.cancel_dump_traceback_later()

    def _beat(self, must_leave: bool) -> None:
        is_late = time.monotonic() - self._began > self._time_limit
        if is_late or must_leave:
            self._gone_at = time.monotonic()  # even if Redis is away: recovery will see to it
            self.update(self._timed_out if is_late else self.given_up)
        elif not self._holds(self._show_life()):
            self._gone_at = time.monotonic()

    def _show_life(self) -> JobRecord | None:
        return self.update(lambda job: job)

    def _progressed(self, job: JobRecord) -> JobRecord:
        return job.progressed(*self._progress)

    def _timed_out(self, job: JobRecord) -> JobRecord:
        detail = (
            f"The job was stopped at the time limit of {self._time_limit:g} s, in the phase "
            f"{job.progress.phase!r}. A device or a disk may have hung. Submit it again or, if it "
            "is only large, raise the worker's --job-timeout."
        )
        return job.failed(Problem.of(500, detail))

    def _holds(self, job: JobRecord | None) -> bool:
        return job is not None and self._is_same_attempt(job) and job.schedule is None

    def _is_same_attempt(self, job: JobRecord) -> bool:
        return job.status == "running" and job.attempts == self.job.attempts

    def _check(self) -> None:
        if self._gone_at is not None:
            raise JobGoneError


class TaskAttempt(Attempt):
    """The job's record says that this worker runs one of its tasks. The time limit is for all that
    the worker has spent on the job, and so not for the time in which other jobs had their turns."""

    def __init__(self, job: JobRecord, store: JobStore, time_limit: float, worker: str) -> None:
        super().__init__(job, store, time_limit)
        assert job.schedule is not None
        task = job.schedule.task_of(worker)
        assert task is not None
        self.schedule, self.task, self._worker = job.schedule, task, worker
        self._task_began = self._written_at = self._began
        self._began -= job.schedule.members[worker]
        self._progress = job.progress.phase, 0

    def finished(self, job: JobRecord, decided: Next | None) -> JobRecord:
        assert job.schedule is not None
        seconds = time.monotonic() - self._task_began
        return job.scheduled(job.schedule.finished(self._worker, seconds, decided))

    def given_up(self, job: JobRecord) -> JobRecord:
        return job.without_member(self._worker)

    def lost(self, job: JobRecord, cause: str) -> JobRecord:
        return job.without_member(self._worker, cause)

    def _show_life(self) -> JobRecord | None:
        """Its lease does that, so it mostly just looks."""
        if time.monotonic() - self._written_at < len(self.schedule.members) / _WRITES_PER_SECOND:
            return self.store.get(self.job.id)
        self._written_at = time.monotonic()
        return super()._show_life()

    def _progressed(self, job: JobRecord) -> JobRecord:
        assert job.schedule is not None
        phase, fraction = self._progress
        return job.scheduled(job.schedule.progressed(self._worker, fraction), phase)

    def _holds(self, job: JobRecord | None) -> bool:
        if job is None or job.schedule is None or not self._is_same_attempt(job):
            return False
        return job.schedule.task_of(self._worker) == self.task
