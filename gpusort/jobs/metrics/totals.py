"""Counters and histograms whose values lie in Redis.

Prometheus takes a series' first sample for its starting point, and so would miss the event that
created it. Hence every series is shown at zero beforehand: either it is `expected` by the code, or
it is `announce`d by a process that may add to it.
"""

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

from prometheus_client.core import CounterMetricFamily, Exemplar, HistogramMetricFamily, Metric
from redis import Redis
from redis.client import Pipeline

# One hash. A field is the JSON array [metric, label values, part, bucket's upper bound or null].
KEY = "gpusort:metrics"

Labels: TypeAlias = tuple[str, ...]
Amounts: TypeAlias = dict[str, float]  # to be added, by field
_Series: TypeAlias = dict[tuple[str, float | None], Any]  # by part and upper bound
Totals: TypeAlias = defaultdict[str, dict[Labels, _Series]]  # by metric


def read(redis: Redis) -> Totals:
    totals: Totals = defaultdict(dict)
    for field, value in cast(dict[bytes, bytes], redis.hgetall(KEY)).items():
        name, labels, part, bound = json.loads(field)
        totals[name].setdefault(tuple(labels), {})[part, bound] = json.loads(value)
    return totals


def add(transaction: Pipeline, amounts: Amounts) -> None:
    for field, amount in amounts.items():
        transaction.hincrbyfloat(KEY, field, amount)


@dataclass(frozen=True)
class _Total:
    name: str
    documentation: str
    label_names: Labels = ()

    def _field(self, labels: Labels, part: str, bound: float | None = None) -> str:
        return json.dumps([self.name, labels, part, bound])

    def _series(self, totals: Totals, expected: Iterable[Labels]) -> list[tuple[Labels, _Series]]:
        stored = totals[self.name]
        shown = {*stored, *expected} if self.label_names else {()}
        return [(labels, stored.get(labels, {})) for labels in sorted(shown)]


class Counter(_Total):
    def amounts(self, labels: Labels = (), amount: float = 1) -> Amounts:
        return {self._field(labels, "count"): amount}

    def increase(self, transaction: Pipeline, labels: Labels = (), amount: float = 1) -> None:
        add(transaction, self.amounts(labels, amount))

    def family(self, totals: Totals, expected: Iterable[Labels] = ()) -> Metric:
        family = CounterMetricFamily(self.name, self.documentation, labels=self.label_names)
        for labels, series in self._series(totals, expected):
            family.add_metric(labels, series.get(("count", None), 0))
        return family


@dataclass(frozen=True)
class Histogram(_Total):
    # Counts are stored by upper bound: bounds may be added, but not removed.
    bounds: tuple[float, ...] = ()

    def amounts(self, labels: Labels, value: float) -> Amounts:
        bucket = self._field(labels, "count", self._bound_of(value))
        return {bucket: 1, self._field(labels, "sum"): value}

    def observe(self, transaction: Pipeline, labels: Labels, value: float, job_id: str) -> None:
        add(transaction, self.amounts(labels, value))
        exemplar = json.dumps([{"job_id": job_id}, value, time.time()])
        transaction.hset(KEY, self._field(labels, "exemplar", self._bound_of(value)), exemplar)

    def announce(self, transaction: Pipeline, labels: Labels) -> None:
        transaction.hsetnx(KEY, self._field(labels, "sum"), "0")

    def family(self, totals: Totals, expected: Iterable[Labels] = ()) -> Metric:
        family = HistogramMetricFamily(self.name, self.documentation, labels=self.label_names)
        for labels, series in self._series(totals, expected):
            buckets: list[Any] = []
            so_far = 0
            for bound in (*self.bounds, math.inf):
                so_far += series.get(("count", bound), 0)
                latest = series.get(("exemplar", bound))
                label = "+Inf" if bound == math.inf else f"{bound:g}"
                buckets.append((label, so_far, latest and Exemplar(*latest)))
            family.add_metric(labels, buckets, series.get(("sum", None), 0))
        return family

    def _bound_of(self, value: float) -> float:
        return next((bound for bound in self.bounds if value <= bound), math.inf)


def decades(first: int, last: int, steps: tuple[int, ...]) -> tuple[float, ...]:
    """Bounds from 10**first to 10**last, at these steps within each power of ten."""
    below = (float(f"{step}e{power}") for power in range(first, last) for step in steps)
    return (*below, float(f"1e{last}"))
