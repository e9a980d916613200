"""HTTP requests. Redis syncs its disk for each write, so an API process sends them in batches."""

import secrets
import threading
from collections import defaultdict
from collections.abc import Iterator, Set
from datetime import timedelta
from typing import Any, cast

from prometheus_client.core import Metric
from redis import Redis
from redis.client import Pipeline

from gpusort.jobs.metrics import totals
from gpusort.jobs.metrics.totals import Amounts, Counter, Histogram, Totals, decades

SEND_SECONDS = 1

_REQUESTS = Counter(
    "gpusort_http_requests", "Requests that were answered.", ("method", "route", "code")
)
_DURATION = Histogram(
    "gpusort_http_request_duration_seconds",
    "From a request's headers to the end of its answer, with any upload, wait and download.",
    ("method", "route"),
    decades(-3, 3, (1, 3)),
)
_CODES = ("2xx", "3xx", "4xx", "5xx")
_UNKNOWN = ("other", "other")
_RECEIPT_EXPIRY = timedelta(days=1)


class RequestTally:
    """Of one API process. `operations` are the methods and route templates that it serves. All
    other requests count as one, so that no client can add a series."""

    def __init__(self, redis: Redis, operations: Set[tuple[str, str]]) -> None:
        self._redis, self._operations = redis, {*operations, _UNKNOWN}
        self._lock = threading.Lock()
        self._noted: Amounts = defaultdict(float)
        self._batch: Amounts = {}
        self._batch_number = 0
        self._receipt = f"{totals.KEY}:batch:{secrets.token_hex(8)}"

    def note(self, method: str, route: str, status: int, seconds: float) -> None:
        operation = (method, route) if (method, route) in self._operations else _UNKNOWN
        amounts = _REQUESTS.amounts((*operation, f"{status // 100}xx"))
        amounts |= _DURATION.amounts(operation, seconds)
        with self._lock:
            for field, amount in amounts.items():
                self._noted[field] += amount

    def send(self) -> None:
        """Call this every SEND_SECONDS, from one thread. What it cannot send, it keeps."""
        self._send_batch()
        with self._lock:
            self._batch, self._noted = self._noted, defaultdict(float)
        self._batch_number += 1
        self._send_batch()

    def _send_batch(self) -> None:
        def attempt(transaction: Pipeline) -> None:
            # The receipt is there if a transaction went through and its answer was lost.
            if transaction.get(self._receipt) != number:
                transaction.multi()
                transaction.set(self._receipt, number, ex=_RECEIPT_EXPIRY)
                totals.add(transaction, self._batch)

        if self._batch:
            number = b"%d" % self._batch_number
            self._redis.transaction(cast(Any, attempt), self._receipt)
            self._batch = {}

    def families(self, stored: Totals) -> Iterator[Metric]:
        answers = [(*operation, code) for operation in self._operations for code in _CODES]
        yield _REQUESTS.family(stored, answers)
        yield _DURATION.family(stored, self._operations)
