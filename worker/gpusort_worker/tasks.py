"""What a worker does with a job."""

import gc
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NoReturn, TypeVar

from gpusort import words
from gpusort.devices import DeviceGroup
from gpusort.jobs.connection import REDIS_AWAY
from gpusort.jobs.logs import about_job
from gpusort.jobs.problem import Problem
from gpusort.jobs.record import JobRecord
from gpusort.jobs.store import JobStore
from gpusort_worker.attempt import BEAT_SECONDS, Attempt, JobGoneError, Outcome
from gpusort_worker.job_files import JobFiles
from gpusort_worker.stop_signal import StopSignal

T = TypeVar("T")

log = logging.getLogger(__name__)

FINISH_SECONDS = 5  # that a job gets after SIGTERM, before it is handed back


@dataclass(frozen=True)
class JobRunner:
    """Runs jobs, one at a time, on devices that stay open in between."""

    worker_name: str
    store: JobStore
    files: JobFiles
    group: DeviceGroup
    time_limit: float
    stop_signal: StopSignal
    replace_process: Callable[[], NoReturn]

    def run(self, job_id: str) -> None:
        job = self._patiently(lambda: self.store.change(job_id, self._started))
        # It may have been canceled meanwhile, or have been in the queue twice.
        if job is None or (job.status, job.worker) != ("running", self.worker_name):
            return
        log.info("Attempt %d started on %s", job.attempts, self.worker_name)
        attempt = Attempt(job, self.store, self.time_limit)
        with attempt.watched(self._must_leave, self.replace_process):
            outcome, is_sound = self._outcome(attempt)
        stored = self._patiently(lambda: attempt.update(outcome))
        log.info("%s", _fate(stored))
        # Only now, because freeing gigabytes takes time that the client need not wait for.
        self._tidy(job, stored)
        if not is_sound:
            self.replace_process()
        if stored is None or stored.status != "succeeded":
            gc.collect()  # an error's frames hold the devices' buffers, in cycles

    def _started(self, job: JobRecord) -> JobRecord | None:
        return job.started(self.worker_name) if job.status == "queued" else None

    def _outcome(self, attempt: Attempt) -> tuple[Outcome, bool]:
        """What becomes of the job, and whether the devices still work."""
        try:
            return self.files.sort(attempt, self.group), True
        except JobGoneError:
            return JobRecord.handed_back, True
        except Exception as error:
            problem = Problem.from_error(error)
            if problem.status >= 500:
                log.exception("The sort raised an error")
        if problem.status == 500 and not self._devices_work():
            return lambda job: job.lost("a device failed"), False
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
        data_dir = self.files.data_dir
        if stored is None:
            data_dir.remove_job(job.id)
        elif stored.ended:
            with suppress(OSError):  # housekeeping tries again
                data_dir.tidy(stored)
        else:
            data_dir.remove(data_dir.attempt_path(job.id, job.attempts))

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
    return "Canceled" if job.ended else f"Given up here, and now {job.status}"


# RQ finds a task by its name and passes it only JSON, so the runner must come this way.
current_runner: ContextVar[JobRunner] = ContextVar("current_runner")


def run_job(job_id: str) -> None:
    with about_job(job_id):
        current_runner.get().run(job_id)
