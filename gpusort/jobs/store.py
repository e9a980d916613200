"""Job records in Redis.

Every change is one transaction that holds only if the record is still as it was read. So an API,
a worker and one that was taken for dead may all try, and the first to end a job decides.
"""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple, TypeVar, cast

from redis import Redis
from redis.client import Pipeline

from gpusort.jobs import quota
from gpusort.jobs.dataset_store import DatasetStore, hold_datasets, watch_datasets
from gpusort.jobs.job import Status, now
from gpusort.jobs.lines import Lines
from gpusort.jobs.metrics.jobs import count_change, count_submission
from gpusort.jobs.queue import SortQueue, TaskQueue
from gpusort.jobs.record import JobRecord, id_in
from gpusort.jobs.workers import WorkerRegistry

T = TypeVar("T")

ENDED_CHANNEL = "gpusort:ended:"  # and the job's id; the message is its record
CURSOR_PATTERN = r"^[0-9]{20}-[0-9a-f]{32}$"

# Whoever ends a job tidies its files. After this long, housekeeping sees that it was done.
REVIEW_DELAY = timedelta(seconds=10)

_REVIEWS = "gpusort:reviews"
_EVERYONE = "*"  # as an owner; only unfinished jobs are indexed so
_NAMES_AT_ONCE = 1000
_MOST_RUNNING = 10_000


class QueueFullError(Exception):
    pass


class Page(NamedTuple):
    records: list[JobRecord]
    next_cursor: str | None


class JobStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self.datasets, self.quotas = DatasetStore(redis), quota.Quotas(redis)
        self.queue = SortQueue.on(redis)
        self.lines, self.workers = Lines(self.queue), WorkerRegistry(redis)

    def submit(self, record: JobRecord, most_queued: int) -> JobRecord:
        """Returns the job, or else the earlier one that has its idempotency key."""
        claim = _claim(record.owner, record.idempotency_key)

        def attempt(transaction: Pipeline) -> JobRecord:
            # Our own job is there if a transaction went through and its answer was lost.
            claimant = cast(bytes | None, transaction.get(claim)) if claim else None
            if earlier := _read(transaction, claimant.decode() if claimant else record.id):
                return earlier
            watch_datasets(transaction, record)
            if transaction.zcard(_index(record.owner, "queued")) >= most_queued:
                raise QueueFullError
            join_line = self.lines.plan_joining(record, transaction)
            transaction.multi()
            if claim:
                transaction.set(claim, record.id)
            transaction.zadd(_index(record.owner, None), {record.index_entry: 0})
            transaction.hset(_names(record.owner), record.id, _folded(record.name or ""))
            self._enter(transaction, record)
            join_line()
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
            if new.status == old.status == "running":
                transaction.multi()
                transaction.set(_key(job_id), new.model_dump_json())
                for worker in _wanted_for(new) - _wanted_for(old):
                    TaskQueue.of(worker, self._redis).call(transaction)
                return new
            follow_in_queue = self.lines.plan_change(old, new, transaction)
            transaction.multi()
            self._leave(transaction, old)
            self._enter(transaction, new)
            follow_in_queue()
            count_change(transaction, old, new)
            return new

        return self._transact(_key(job_id), attempt)

    def call(self, workers: Iterable[str]) -> None:
        """Have them look for a task of a shared job. It does no harm if there is none."""
        with self._redis.pipeline() as transaction:
            transaction.multi()
            for worker in workers:
                TaskQueue.of(worker, self._redis).call(transaction)
            transaction.execute()

    def delete(self, record: JobRecord) -> None:
        """Of a job that has ended."""

        def attempt(transaction: Pipeline) -> None:
            if transaction.exists(_key(record.id)):  # or else its claim may be another job's by now
                claim = _claim(record.owner, record.idempotency_key)
                transaction.multi()
                transaction.delete(*filter(None, (_key(record.id), claim)))
                transaction.zrem(_index(record.owner, None), record.index_entry)
                transaction.hdel(_names(record.owner), record.id)
                self._leave(transaction, record)
                quota.strike(transaction, record.owner, record.id)
                transaction.zadd(_REVIEWS, {record.id: (now() + REVIEW_DELAY).timestamp()})

        self._transact(_key(record.id), attempt)

    def _transact(self, watched: str, attempt: Callable[[Pipeline], T]) -> T:
        """`attempt` is repeated if that key changes meanwhile, or the connection breaks."""
        return cast(
            T, self._redis.transaction(cast(Any, attempt), watched, value_from_callable=True)
        )

    def _enter(self, transaction: Pipeline, record: JobRecord) -> None:
        text = record.model_dump_json()
        transaction.set(_key(record.id), text)
        hold_datasets(transaction, record)
        quota.count_job(transaction, record)
        for owner in (record.owner,) if record.ended else (record.owner, _EVERYONE):
            transaction.zadd(_index(owner, record.status), {record.index_entry: 0})
        if record.expires_at:
            review = min(now() + REVIEW_DELAY, record.expires_at)
            transaction.zadd(_REVIEWS, {record.id: review.timestamp()})
            transaction.publish(ENDED_CHANNEL + record.id, text)

    def _leave(self, transaction: Pipeline, record: JobRecord) -> None:
        for owner in (record.owner, _EVERYONE):
            transaction.zrem(_index(owner, record.status), record.index_entry)

    def check_writable(self) -> None:
        self._redis.set("gpusort:never", 0, xx=True)  # it is refused like a write, but makes none

    def get(self, job_id: str) -> JobRecord | None:
        return _read(self._redis, job_id)

    def page(
        self,
        owner: str,
        status: Status | None,
        limit: int,
        cursor: str | None = None,
        name: str | None = None,
    ) -> Page:
        """The newest jobs that are older than `cursor`, and whose name holds `name`."""
        if name:
            entries = list(islice(self._named(owner, status, cursor, _folded(name)), limit + 1))
        else:
            entries = self._newest(owner, status, cursor, limit + 1)
        return Page(
            self._at(entries[:limit], status),
            entries[limit - 1].decode() if len(entries) > limit else None,
        )

    def _newest(
        self, owner: str, status: Status | None, cursor: str | None, limit: int
    ) -> list[bytes]:
        start = "+" if cursor is None else f"({cursor}"
        found = self._redis.zrevrangebylex(_index(owner, status), start, "-", 0, limit)
        return cast(list[bytes], found)

    def _named(
        self, owner: str, status: Status | None, cursor: str | None, text: str
    ) -> Iterator[bytes]:
        """The names are kept apart from the records, which are a hundred times as large."""
        while entries := self._newest(owner, status, cursor, _NAMES_AT_ONCE):
            names = self._redis.hmget(_names(owner), [id_in(entry) for entry in entries])
            for entry, name in zip(entries, cast(list[bytes | None], names), strict=True):
                if text in (self._name_in_record(entry) if name is None else name.decode()):
                    yield entry
            cursor = entries[-1].decode()

    def _name_in_record(self, entry: bytes) -> str:
        """For a job that was stored before the names were kept apart."""
        record = self.get(id_in(entry))
        return _folded(record.name or "") if record else ""

    def count(self, status: Status) -> int:
        """Of everyone's jobs that are queued, or running."""
        return self._redis.zcard(_index(_EVERYONE, status))

    def oldest(self, status: Status, limit: int) -> list[JobRecord]:
        """Of everyone's jobs that are queued, or running."""
        found = self._redis.zrange(_index(_EVERYONE, status), 0, limit - 1)
        return self._at(cast(list[bytes], found), status)

    def running(self) -> list[JobRecord]:
        """Everyone's, the oldest first."""
        return self.oldest("running", _MOST_RUNNING)

    def missing_from_queue(self) -> list[JobRecord]:
        """Queued jobs that should be in RQ's queue and are not, as when a worker has taken one."""
        entries = self.lines.due_in_queue(_index(_EVERYONE, "queued"))
        present = set(self.queue.get_job_ids())
        return self._at([entry for entry in entries if id_in(entry) not in present], "queued")

    def _at(self, entries: Sequence[bytes], status: Status | None) -> list[JobRecord]:
        keys = [_key(id_in(entry)) for entry in entries]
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


def _wanted_for(job: JobRecord) -> set[str]:
    return set(job.schedule.wanted_now) if job.schedule else set()


def _key(job_id: str) -> str:
    return f"gpusort:job:{job_id}"


def _claim(owner: str, idempotency_key: str | None) -> str | None:
    return idempotency_key and f"gpusort:idempotency:{owner}:{idempotency_key}"


def _index(owner: str, status: Status | None) -> str:
    return f"gpusort:jobs:{owner}:{status or 'all'}"


def _names(owner: str) -> str:
    return f"gpusort:names:{owner}"


def _folded(name: str) -> str:
    """For a search in any case. macOS spells the accents in file names as characters apart."""
    return unicodedata.normalize("NFC", name.casefold())
