"""The devices of the live workers.

They are labelled by host, since a worker has a new name at each start. Hosts come and go as well,
so only those with a worker are shown, and the totals of one that has long done nothing expire.
"""

import json
from collections.abc import Iterator, Sequence
from datetime import timedelta

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from redis import Redis
from redis.client import Pipeline

from gpusort.jobs.metrics.totals import KEY
from gpusort.jobs.workers import Lease, host_of
from gpusort.report import DeviceShare

_LABELS = ("host", "device", "uuid")  # workers that each see one GPU of a host all call it cuda:0
_HOST_EXPIRY = timedelta(days=30)


def count_work(transaction: Pipeline, worker: str, shares: Sequence[DeviceShare]) -> None:
    """The `worker` is that of any share that names none."""
    for share in shares:
        key = _key(host_of(share.get("worker", worker)))
        seconds = sum(phase["seconds"] for phase in share.get("phases", ()))
        transaction.hincrbyfloat(key, _field(share["name"], share["uuid"]), seconds)
        transaction.expire(key, _HOST_EXPIRY)


def families(redis: Redis, workers: Sequence[Lease]) -> Iterator[Metric]:
    busy = CounterMetricFamily(
        "gpusort_device_busy_seconds", "A device's time in succeeded jobs' phases.", labels=_LABELS
    )
    size = GaugeMetricFamily(
        "gpusort_device_memory_size_bytes", "The memory that a device works in.", labels=_LABELS
    )
    free = GaugeMetricFamily(
        "gpusort_device_memory_free_bytes", "What a job could get of that memory.", labels=_LABELS
    )
    # Workers that share a device have one series for it.
    memories = {
        (worker.host, device["name"], device["uuid"] or ""): worker.memory.get(device["name"])
        for worker in workers
        for device in worker.devices
    }
    with redis.pipeline(transaction=False) as questions:
        for host, name, uuid in memories:
            questions.hget(_key(host), _field(name, uuid))
        answers = questions.execute()
    for (labels, memory), seconds in zip(memories.items(), answers, strict=True):
        busy.add_metric(labels, float(seconds or 0))
        if memory:
            size.add_metric(labels, memory.size_bytes)
            free.add_metric(labels, memory.free_bytes)
    yield from (busy, size, free)


def _key(host: str) -> str:
    return f"{KEY}:host:{host}"


def _field(name: str, uuid: str | None) -> str:
    return json.dumps([name, uuid or ""])
