"""One worker's hold on one job: its heartbeat, and the ways in which it loses the job."""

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

T = TypeVar("T")

log = logging.getLogger(__name__)

BEAT_SECONDS = 0.25
STOP_SECONDS = 1.25  # for the sort to notice that the job is gone
_WATCHDOG_SECONDS = 30  # past the time limit, for a hang that holds the GIL

Outcome = Callable[[JobRecord], JobRecord]


class JobGoneError(Exception):
    """The job was canceled, timed out, handed back, or given to another worker."""


class Attempt:
    def __init__(self, job: JobRecord, store: JobStore, time_limit: float) -> None:
        self.job, self.store, self._time_limit = job, store, time_limit
        self._began = time.monotonic()
        self._progress = job.progress.phase, job.progress.fraction
        self._gone_at: float | None = None

    def update(self, outcome: Outcome) -> JobRecord | None:
        """Change the record, if the job is still ours. Returns it as it then is."""

        def fenced(job: JobRecord) -> JobRecord | None:
            return outcome(job.progressed(*self._progress)) if self._holds(job) else None

        return self.store.change(self.job.id, fenced)

    def insist(self, outcome: Outcome) -> None:
        """Like `update`, through an outage of Redis, and raising if the job is no longer ours."""
        if not self._holds(self.patiently(lambda: self.update(outcome))):
            raise JobGoneError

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
            self.update(self._timed_out if is_late else JobRecord.handed_back)
        elif not self._holds(self.update(lambda job: job)):
            self._gone_at = time.monotonic()

    def _timed_out(self, job: JobRecord) -> JobRecord:
        detail = (
            f"The job was stopped at the time limit of {self._time_limit:g} s, in the phase "
            f"{job.progress.phase!r}. A device or a disk may have hung. Submit it again or, if it "
            "is only large, raise the worker's --job-timeout."
        )
        return job.failed(Problem.of(500, detail))

    def _holds(self, job: JobRecord | None) -> bool:
        return job is not None and job.status == "running" and job.attempts == self.job.attempts

    def _check(self) -> None:
        if self._gone_at is not None:
            raise JobGoneError
