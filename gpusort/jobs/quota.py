"""What each key has in the data dir, and whether its `max_stored` leaves room for more.

A key's ledger has an entry for each of its datasets, jobs and uploads under way. An entry is set
or removed, never added to, so no repeated step and no crash can make the sum drift.
"""

import math
import threading
import time
from http import HTTPStatus
from typing import cast

from redis import Redis
from redis.client import Pipeline

from gpusort.errors import ServiceError
from gpusort.jobs.record import JobRecord

RENEW_SECONDS = 5
LEASE_SECONDS = 60  # after which the upload of a killed API no longer counts


class Quotas:
    """Any thread may call any method."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._leases: dict[tuple[str, str], int] = {}  # this process's, by owner and name
        self._lock = threading.Lock()

    def lease(self, owner: str, name: str, max_stored: int, *, least: int, most: int) -> int:
        """Room for what is still arriving, until it is released: `most` bytes, or all that is left.
        The entry is made first, so that two processes cannot both take the last of the room."""
        with self._lock:
            self._write_lease(owner, name, most)
            others = self._stored(owner, but_for=_lease_field(name))
            if others + least > max_stored:
                self._redis.hdel(_ledger(owner), _lease_field(name))
                self._leases.pop((owner, name), None)
                raise _refusal(max_stored, others, f"so there is no room for {least:,} more")
            size = self._leases[owner, name] = min(most, max_stored - others)
            if size < most:
                self._write_lease(owner, name, size)
        return size

    def release(self, owner: str, name: str) -> None:
        with self._lock:
            if self._leases.pop((owner, name), None) is not None:
                self._redis.hdel(_ledger(owner), _lease_field(name))

    def renew_leases(self) -> None:
        """Every RENEW_SECONDS."""
        with self._lock:
            for (owner, name), size in self._leases.items():
                self._write_lease(owner, name, size)

    def check_room_for_result(self, job: JobRecord) -> None:
        """A finished sort is not thrown away for the last few bytes, so one result may take a key
        past its limit. That key then stores nothing more."""
        if job.max_stored is None:
            return
        spec = job.spec
        may_shrink = spec.output_format or spec.compression or spec.columns
        if spec.keeps_all and spec.output == "sorted" and not may_shrink:
            check_result_size(job, job.input.bytes)
        if (others := self._stored(job.owner, but_for=job.id)) > job.max_stored:
            raise _refusal(job.max_stored, others, "so there is no room for another result")

    def _write_lease(self, owner: str, name: str, size: int) -> None:
        entry = f"{size} {time.time() + LEASE_SECONDS}"
        self._redis.hset(_ledger(owner), _lease_field(name), entry)

    def _stored(self, owner: str, *, but_for: str) -> int:
        entries = cast(dict[bytes, bytes], self._redis.hgetall(_ledger(owner)))
        entries.pop(but_for.encode(), None)
        total, lapsed, present = 0, [], time.time()
        for name, entry in entries.items():
            size, until = entry.split()
            if float(until) > present:
                total += int(size)
            else:
                lapsed.append(name)
        if lapsed:
            self._redis.hdel(_ledger(owner), *lapsed)
        return total


def check_result_size(job: JobRecord, size: int) -> None:
    if job.max_stored is not None and size > job.max_stored:
        raise ServiceError(
            f"A result of {size:,} bytes is over this key's max_stored of {job.max_stored:,}. "
            "Give the job a destination, or ask the service's operator for more room.",
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        )


def enter(redis: Redis, owner: str, name: str, size: int, until: float = math.inf) -> None:
    """In place of any lease under that name."""
    redis.hset(_ledger(owner), name, f"{size} {until}")
    redis.hdel(_ledger(owner), _lease_field(name))


def strike(redis: Redis, owner: str, name: str) -> None:
    redis.hdel(_ledger(owner), name)


def count_job(transaction: Pipeline, job: JobRecord) -> None:
    """Its uploads count until it ends, and then its result until that expires."""
    if job.inputs:
        enter(transaction, job.owner, job.id, job.input.bytes)
    elif job.result_path and job.result and job.expires_at:
        enter(transaction, job.owner, job.id, job.result.bytes, job.expires_at.timestamp())
    else:
        strike(transaction, job.owner, job.id)


def _ledger(owner: str) -> str:
    return f"gpusort:stored:{owner}"


def _lease_field(name: str) -> str:
    return f"lease:{name}"


def _refusal(max_stored: int, stored: int, consequence: str) -> ServiceError:
    return ServiceError(
        f"This key stores {stored:,} bytes and its max_stored is {max_stored:,}, {consequence}. "
        "Delete some of its jobs or datasets, which GET /jobs and GET /datasets list.",
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    )
