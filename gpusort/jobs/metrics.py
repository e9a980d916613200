"""Prometheus metrics. Workers add to totals in Redis and any API process shows them, so they
survive restarts and keep their exemplars."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

from prometheus_client.core import CounterMetricFamily, Exemplar, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from redis import Redis
from redis.client import Pipeline

from gpusort.jobs.record import JobRecord

# One hash. A field is the JSON array [metric, label values, part, bucket's upper bound or null].
_TOTALS = "gpusort:metrics"
_JOBS = "gpusort_jobs"

# The parts of one labelled series, by (part, upper bound).
_Series = dict[tuple[str, float | None], Any]


@dataclass(frozen=True)
class _Histogram:
    name: str
    documentation: str
    labels: tuple[str, ...]
    bounds: tuple[float, ...]

    def observe(self, transaction: Pipeline, labels: list[str], value: float, job_id: str) -> None:
        bound = next(bound for bound in self.bounds if value <= bound)
        exemplar = json.dumps([{"job_id": job_id}, value, time.time()])
        transaction.hincrby(_TOTALS, _field(self.name, labels, "count", bound))
        transaction.hincrbyfloat(_TOTALS, _field(self.name, labels, "sum"), value)
        transaction.hset(_TOTALS, _field(self.name, labels, "exemplar", bound), exemplar)

    def family(self, all_series: dict[tuple[str, ...], _Series]) -> Metric:
        family = HistogramMetricFamily(self.name, self.documentation, labels=self.labels)
        for labels, series in sorted(all_series.items()):
            buckets: list[Any] = []
            so_far = 0
            for bound in self.bounds:
                so_far += series.get(("count", bound), 0)
                latest = series.get(("exemplar", bound))
                label = "+Inf" if bound == math.inf else f"{bound:g}"
                buckets.append((label, so_far, latest and Exemplar(*latest)))
            family.add_metric(labels, buckets, series["sum", None])
        return family


# Counts are stored by upper bound: bounds may be added, but not removed.
_BANDWIDTH = _Histogram(
    "gpusort_job_bandwidth_bytes_per_second",
    "Device memory read and written per second of sorting, for each succeeded job.",
    ("device_kind", "device_count"),
    (*(step * 10.0**power for power in range(7, 14) for step in (1, 2, 3, 5, 7)), math.inf),
)
_EFFICIENCY = _Histogram(
    "gpusort_job_scaling_efficiency",
    "Speed-up over the baseline per added device, for each succeeded job. 1 is ideal.",
    ("device_kind", "device_count", "basis"),
    (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1.0, 1.1, 1.5, math.inf),
)


def count(transaction: Pipeline, job: JobRecord) -> None:
    """Add a job that has ended to the totals."""
    transaction.hincrby(_TOTALS, _field(_JOBS, [job.status], "count"))
    if figures := job.metrics:
        devices = [figures["device_kind"], str(figures["device_count"])]
        _BANDWIDTH.observe(transaction, devices, figures["bandwidth_bytes_per_second"], job.id)
        _EFFICIENCY.observe(
            transaction, [*devices, figures["scaling_basis"]], figures["scaling_efficiency"], job.id
        )


class JobMetrics(Collector):
    """The totals, read afresh at every scrape."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def collect(self) -> Iterator[Metric]:
        totals: dict[str, dict[tuple[str, ...], _Series]] = defaultdict(lambda: defaultdict(dict))
        for field, value in cast(dict[bytes, bytes], self._redis.hgetall(_TOTALS)).items():
            name, labels, part, bound = json.loads(field)
            totals[name][tuple(labels)][part, bound] = json.loads(value)

        jobs = CounterMetricFamily(_JOBS, "Jobs that have ended.", labels=["status"])
        for status in ("succeeded", "failed", "canceled"):
            jobs.add_metric([status], totals[_JOBS][status,].get(("count", None), 0))
        yield jobs
        for histogram in (_BANDWIDTH, _EFFICIENCY):
            yield histogram.family(totals[histogram.name])


def _field(name: str, labels: list[str], part: str, bound: float | None = None) -> str:
    return json.dumps([name, labels, part, bound])
