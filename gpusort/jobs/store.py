"""Job records in Redis.

Every change is one transaction that holds only if the record is still as it was read. So an API,
a worker and one that was taken for dead may all try, and the first to end a job decides.
"""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypeVar, cast

from redis import Redis
from redis.client import Pipeline

from gpusort.jobs.metrics.jobs import count_change, count_submission
from gpusort.jobs.queue import SortQueue
from gpusort.jobs.record import JobRecord, Status, now

T = TypeVar("T")

ENDED_CHANNEL = "gpusort:ended:"  # and the job's id; the message is its record
CURSOR_PATTERN = r"^[0-9]{20}-[0-9a-f]{32}$"

# Whoever ends a job tidies its files. After this long, housekeeping sees that it was done.
REVIEW_DELAY = timedelta(seconds=10)

_REVIEWS = "gpusort:reviews"
_EVERYONE = "*"  # as an owner; only unfinished jobs are indexed so


class QueueFullError(Exception):
    pass


class Page(NamedTuple):
    records: list[JobRecord]
    next_cursor: str | None


class JobStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self.queue = SortQueue.on(redis)

    def submit(self, record: JobRecord, most_queued: int) -> JobRecord:
        """Returns the job, or else the earlier one that has its idempotency key."""
        claim = _claim(record.owner, record.idempotency_key)

        def attempt(transaction: Pipeline) -> JobRecord:
            # Our own job is there if a transaction went through and its answer was lost.
            claimant = cast(bytes | None, transaction.get(claim)) if claim else None
            if earlier := _read(transaction, claimant.decode() if claimant else record.id):
                return earlier
            if transaction.zcard(_index(record.owner, "queued")) >= most_queued:
                raise QueueFullError
            transaction.multi()
            if claim:
                transaction.set(claim, record.id)
            transaction.zadd(_index(record.owner, None), {_position(record): 0})
            self._enter(transaction, record, at_front=False)
            count_submission(transaction)
            return record

        return self._transact(claim or _key(record.id), attempt)

    def has_room(self, owner: str, idempotency_key: str | None, most_queued: int) -> bool:
        """Whether `submit` would now take a job. A repeat needs no room."""
        has_room = self._redis.zcard(_index(owner, "queued")) < most_queued
        return has_room or self.with_key(owner, idempotency_key) is not None

    def with_key(self, owner: str, idempotency_key: str | None) -> JobRecord | None:
        claim = _claim(owner, idempotency_key)
        job_id = cast(bytes | None, self._redis.get(claim)) if claim else None
        return self.get(job_id.decode()) if job_id else None

    def change(self, job_id: str, how: Callable[[JobRecord], JobRecord | None]) -> JobRecord | None:
        """Returns the record as it then is. `how` gives None to leave it, and may be asked again,
        also about its own outcome. A job that it leaves queued goes to the front."""

        def attempt(transaction: Pipeline) -> JobRecord | None:
            old = _read(transaction, job_id)
            if old is None or old.ended or (new := how(old)) is None:
                return old
            transaction.multi()
            if new.status == old.status == "running":
                transaction.set(_key(job_id), new.model_dump_json())
            else:
                self._leave(transaction, old)
                self._enter(transaction, new, at_front=True)
                count_change(transaction, old, new)
            return new

        return self._transact(_key(job_id), attempt)

    def delete(self, record: JobRecord) -> None:
        """Of a job that has ended."""

        def attempt(transaction: Pipeline) -> None:
            if transaction.exists(_key(record.id)):  # or else its claim may be another job's by now
                claim = _claim(record.owner, record.idempotency_key)
                transaction.multi()
                transaction.delete(*filter(None, (_key(record.id), claim)))
                transaction.zrem(_index(record.owner, None), _position(record))
                self._leave(transaction, record)
                transaction.zadd(_REVIEWS, {record.id: (now() + REVIEW_DELAY).timestamp()})

        self._transact(_key(record.id), attempt)

    def _transact(self, watched: str, attempt: Callable[[Pipeline], T]) -> T:
        """`attempt` is repeated if that key changes meanwhile, or the connection breaks."""
        return cast(
            T, self._redis.transaction(cast(Any, attempt), watched, value_from_callable=True)
        )

    def _enter(self, transaction: Pipeline, record: JobRecord, *, at_front: bool) -> None:
        text = record.model_dump_json()
        transaction.set(_key(record.id), text)
        for owner in (record.owner,) if record.ended else (record.owner, _EVERYONE):
            transaction.zadd(_index(owner, record.status), {_position(record): 0})
        if record.status == "queued":
            self.queue.add(record.id, transaction, at_front=at_front)
        if record.expires_at:
            review = min(now() + REVIEW_DELAY, record.expires_at)
            transaction.zadd(_REVIEWS, {record.id: review.timestamp()})
            transaction.publish(ENDED_CHANNEL + record.id, text)

    def _leave(self, transaction: Pipeline, record: JobRecord) -> None:
        for owner in (record.owner, _EVERYONE):
            transaction.zrem(_index(owner, record.status), _position(record))
        if record.status == "queued":
            self.queue.drop(record.id, transaction)

    def check_writable(self) -> None:
        self._redis.set("gpusort:never", 0, xx=True)  # it is refused like a write, but makes none

    def get(self, job_id: str) -> JobRecord | None:
        return _read(self._redis, job_id)

    def page(
        self, owner: str, status: Status | None, limit: int, cursor: str | None = None
    ) -> Page:
        """The newest jobs that are older than `cursor`."""
        start = "+" if cursor is None else f"({cursor}"
        found = self._redis.zrevrangebylex(_index(owner, status), start, "-", 0, limit + 1)
        positions = cast(list[bytes], found)
        return Page(
            self._at(positions[:limit], status),
            positions[limit - 1].decode() if len(positions) > limit else None,
        )

    def count(self, status: Status) -> int:
        """Of everyone's jobs that are queued, or running."""
        return self._redis.zcard(_index(_EVERYONE, status))

    def oldest(self, status: Status, limit: int) -> list[JobRecord]:
        """Of everyone's jobs that are queued, or running."""
        found = self._redis.zrange(_index(_EVERYONE, status), 0, limit - 1)
        return self._at(cast(list[bytes], found), status)

    def _at(self, positions: Sequence[bytes], status: Status | None) -> list[JobRecord]:
        keys = [_key(position.decode().partition("-")[2]) for position in positions]
        stored = self._redis.mget(keys) if keys else []
        records = map(JobRecord.model_validate_json, filter(None, stored))
        # A job may have moved on between the two reads.
        return [record for record in records if status in (None, record.status)]

    def due_for_review(self, limit: int) -> list[str]:
        due = self._redis.zrangebyscore(_REVIEWS, 0, now().timestamp(), 0, limit)
        return [job_id.decode() for job_id in cast(list[bytes], due)]

    def review_at(self, job_id: str, time: datetime | None) -> None:
        if time is None:
            self._redis.zrem(_REVIEWS, job_id)
        else:
            self._redis.zadd(_REVIEWS, {job_id: time.timestamp()})


def _read(redis: Redis, job_id: str) -> JobRecord | None:
    stored = redis.get(_key(job_id))
    return None if stored is None else JobRecord.model_validate_json(stored)


def _key(job_id: str) -> str:
    return f"gpusort:job:{job_id}"


def _claim(owner: str, idempotency_key: str | None) -> str | None:
    return idempotency_key and f"gpusort:idempotency:{owner}:{idempotency_key}"


def _index(owner: str, status: Status | None) -> str:
    return f"gpusort:jobs:{owner}:{status or 'all'}"


def _position(record: JobRecord) -> str:
    """A job's entry in the indexes. It sorts by age and is unique, so it serves as a cursor."""
    return f"{record.created_at:%Y%m%d%H%M%S%f}-{record.id}"
