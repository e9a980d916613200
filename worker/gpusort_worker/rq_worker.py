"""RQ's worker, made fit for long native calls in a process that must not fork."""

import logging
import secrets
import signal
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from types import FrameType

from redis.client import Pipeline
from rq import Queue, SimpleWorker
from rq.exceptions import StopRequested
from rq.job import Job
from rq.worker import DequeueStrategy
from rq.worker_registration import clean_worker_registry

from gpusort.errors import GpusortError
from gpusort.jobs.connection import REDIS_AWAY, RedisRefusal
from gpusort.jobs.pairing import OtherDataDirError, Pairing
from gpusort.jobs.queue import TaskQueue
from gpusort.jobs.record import JobRecord
from gpusort_worker.tasks import JobRunner

log = logging.getLogger(__name__)


class SortWorker(SimpleWorker):
    """Runs jobs in its own process, because a fork would lose the CUDA context.

    RQ only hands jobs out. Its registries would be a second account of who runs what, and one that
    takes minutes to notice a death: the job's record is the only one.
    """

    max_connection_wait_time = 1.0

    def __init__(self, runner: JobRunner, pairing: Pairing) -> None:
        queue = runner.store.queue
        super().__init__(
            [queue],
            name=f"{runner.worker_name}-{secrets.token_hex(8)}",  # RQ takes no name twice
            connection=queue.connection,
            serializer=queue.serializer,
        )
        self._store, self._pairing = runner.store, pairing
        self._is_busy = False
        # It serves its own queue too, but RQ need not register it there.
        self._ordered_queues = [TaskQueue.of(runner.worker_name, queue.connection), queue]

    def execute_job(self, job: Job, queue: Queue) -> None:
        try:
            self._pairing.check()  # the API may have started after us
        except OtherDataDirError:
            self._store.change(job.id, _put_back)
            raise StopRequested from None
        self._is_busy = True
        try:
            job.perform()
        finally:
            self._is_busy = False

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        """RQ's own writes to Redis, and so may raise in the midst of a sort."""
        self._stop_requested = True
        if not self._is_busy:
            raise StopRequested

    def run_maintenance_tasks(self) -> None:
        """Only the names of dead workers are left to clean up."""
        clean_worker_registry(self.queues[0])
        self.last_cleaned_at = datetime.now(UTC)  # type: ignore[assignment]

    @property
    def dequeue_timeout(self) -> int:
        return 2

    def subscribe(self) -> None:
        """RQ's remote commands act on forks. Their listener can also delay a stop by a minute."""

    def heartbeat(self, timeout: int | None = None, pipeline: Pipeline | None = None) -> None:
        # RQ sends three of these around every job, and Redis syncs its disk for each write.
        fresh = datetime.now(UTC) - timedelta(seconds=30)
        if pipeline is not None or self.last_heartbeat is None or self.last_heartbeat < fresh:
            super().heartbeat(timeout, pipeline)


def _put_back(job: JobRecord) -> JobRecord | None:
    return job.handed_back() if job.status == "queued" else None


def work(runner: JobRunner, pairing: Pairing) -> None:
    """Until SIGTERM or SIGINT. RQ waits for Redis only while it is idle: an outage at any other
    moment ends its loop, so one SortWorker follows another.

    Raises GpusortError if the service has another data dir, or Redis refuses the worker.
    """
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    runner.stop_signal.listen()
    while True:
        try:
            with suppress(*REDIS_AWAY, StopRequested):
                pairing.check()
                SortWorker(runner, pairing).work(
                    logging_level="WARNING", dequeue_strategy=DequeueStrategy.ROUND_ROBIN
                )
        except RedisRefusal as error:
            raise GpusortError(
                f"Redis refused a command of the worker ({error}). Allow it in Redis's settings."
            ) from None
        for number, handler in handlers.items():  # RQ leaves its own behind
            signal.signal(number, handler)
        if runner.stop_signal.seconds_since() is not None:
            return
        log.warning("Lost the queue, and will try again")
        time.sleep(1)
