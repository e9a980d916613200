"""All that /metrics shows, read afresh at every scrape."""

import shutil
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from redis import Redis

from gpusort.jobs.data_dir import DataDir
from gpusort.jobs.metrics import devices, jobs, totals
from gpusort.jobs.metrics.requests import RequestTally
from gpusort.jobs.store import JobStore
from gpusort.jobs.workers import WorkerRegistry

_OLDEST_JOBS = 50


class ServiceMetrics(Collector):
    def __init__(self, redis: Redis, data_dir: DataDir, requests: RequestTally) -> None:
        self._redis, self._data_dir, self._requests = redis, data_dir, requests
        self._store, self._workers = JobStore(redis), WorkerRegistry(redis)

    def collect(self) -> Iterator[Metric]:
        stored, workers = totals.read(self._redis), self._workers.alive()
        yield from self._queue()
        yield from jobs.families(stored)
        yield GaugeMetricFamily("gpusort_workers", "Workers that take jobs.", len(workers))
        yield from devices.families(self._redis, workers)
        yield from self._disk()
        yield from self._requests.families(stored)

    def _queue(self) -> Iterator[Metric]:
        queued, running = self._store.count("queued"), self._store.count("running")
        # The very oldest may have spent its time in attempts that were lost.
        waits = [job.seconds_in_queue for job in self._store.oldest("queued", _OLDEST_JOBS)]
        yield GaugeMetricFamily("gpusort_queued_jobs", "Jobs that wait for a worker.", queued)
        yield GaugeMetricFamily("gpusort_running_jobs", "Jobs that have a worker.", running)
        yield GaugeMetricFamily(
            "gpusort_queue_age_seconds", "The longest wait of a queued job, or 0.", max([0, *waits])
        )

    def _disk(self) -> Iterator[Metric]:
        if not self._data_dir.root.is_local:
            return
        with suppress(OSError):  # the other metrics are needed most when storage has failed
            disk = shutil.disk_usage(self._data_dir.root.path)
            yield GaugeMetricFamily(
                "gpusort_data_dir_size_bytes", "The size of the data dir's file system.", disk.total
            )
            yield GaugeMetricFamily(
                "gpusort_data_dir_free_bytes", "The space that is left on it.", disk.free
            )
