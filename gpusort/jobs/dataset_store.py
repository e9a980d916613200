"""Datasets in Redis: which parts they have, which jobs need them, and when they expire.

Whoever sends a part gives it a random token. Its entry is that token once it is stored, and the
token behind a mark while it is being written in place.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar, cast

from redis import Redis
from redis.client import Pipeline

from gpusort.errors import ServiceError
from gpusort.jobs import quota
from gpusort.jobs.dataset import Dataset, DatasetRecord, already_used, lacks_parts, no_dataset
from gpusort.jobs.job import now
from gpusort.jobs.record import JobRecord

T = TypeVar("T")

MOST_DATASETS = 10_000  # of one key

_EXPIRIES, _DELETED = "gpusort:dataset-expiries", "gpusort:deleted-datasets"
_WRITING = "writing:"


class DatasetState(NamedTuple):
    record: DatasetRecord
    is_used: bool  # by a job, so that its parts no longer change
    is_deleted: bool  # so that only the jobs that still need it know of it


class DatasetStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def create(self, dataset: DatasetRecord) -> None:
        if self._redis.scard(_index(dataset.owner)) >= MOST_DATASETS:
            raise ServiceError(
                f"You have {MOST_DATASETS:,} datasets. Delete some, which GET /datasets lists.",
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            )
        with self._redis.pipeline() as transaction:
            transaction.hsetnx(_key(dataset.id), "record", dataset.model_dump_json())
            transaction.sadd(_index(dataset.owner), dataset.id)
            transaction.zadd(_EXPIRIES, {dataset.id: _expiry(dataset.retention_seconds)})
            quota.enter(transaction, dataset.owner, dataset.id, dataset.bytes)
            transaction.execute()

    def state(self, dataset_id: str) -> DatasetState | None:
        """Whoever owns it, and even if it is deleted."""
        return _read(self._redis, dataset_id)

    def owned(self, owner: str, dataset_id: str) -> DatasetState:
        """Raises ServiceError unless this owner has it."""
        return _owned(self._redis, owner, dataset_id)

    def described(self, dataset: DatasetRecord) -> Dataset:
        expiry = self._redis.zscore(_EXPIRIES, dataset.id) or now().timestamp()
        return Dataset(
            **dataset.model_dump(),
            missing=dataset.missing_from(self.tokens(dataset)),
            expires_at=datetime.fromtimestamp(expiry, UTC),
        )

    def all_of(self, owner: str) -> list[Dataset]:
        """Those that expire last come first."""
        ids = cast(set[bytes], self._redis.smembers(_index(owner)))
        states = (self.state(dataset_id.decode()) for dataset_id in ids)
        found = [self.described(state.record) for state in states if state]
        return sorted(found, key=lambda dataset: dataset.expires_at, reverse=True)

    def touch(self, dataset: DatasetRecord) -> None:
        _prolong(self._redis, dataset.id, dataset.retention_seconds)

    # Parts

    def tokens(self, dataset: DatasetRecord) -> dict[int, str]:
        """Of the parts that are stored, by their numbers."""
        return _tokens(self._redis, dataset)

    def claim_part(
        self, dataset: DatasetRecord, number: int, token: str, *, overtakes: bool
    ) -> bool:
        """Whether this sender may now write it in place. Meanwhile it counts as missing."""

        def attempt(transaction: Pipeline) -> None:
            _check_open(transaction, dataset)
            transaction.multi()
            claim = transaction.hset if overtakes else transaction.hsetnx
            claim(_parts(dataset.id), str(number), _WRITING + token)
            _prolong(transaction, dataset.id, dataset.retention_seconds)

        self._transact(dataset.id, attempt)
        return self.has_claim(dataset, number, token)

    def has_claim(self, dataset: DatasetRecord, number: int, token: str) -> bool:
        return self._redis.hget(_parts(dataset.id), str(number)) == (_WRITING + token).encode()

    def drop_claim(self, dataset: DatasetRecord, number: int) -> None:
        self._redis.hdel(_parts(dataset.id), str(number))

    def store_part(self, dataset: DatasetRecord, number: int, token: str) -> str | None:
        """Returns the entry that it has replaced."""

        def attempt(transaction: Pipeline) -> str | None:
            entry = cast(bytes | None, transaction.hget(_parts(dataset.id), str(number)))
            if entry == token.encode():  # the transaction went through, and its answer was lost
                return None
            _check_open(transaction, dataset)
            transaction.multi()
            transaction.hset(_parts(dataset.id), str(number), token)
            _prolong(transaction, dataset.id, dataset.retention_seconds)
            return entry.decode() if entry else None

        return self._transact(dataset.id, attempt)

    def check_open(self, dataset: DatasetRecord) -> None:
        """Raises ServiceError unless it still takes parts."""
        _check_open(self._redis, dataset)

    # The end

    def delete(self, dataset: DatasetRecord) -> None:
        """It is `unneeded` once its jobs have ended."""

        def attempt(transaction: Pipeline) -> None:
            if transaction.exists(_key(dataset.id)):
                transaction.multi()
                _mark_deleted(transaction, dataset)

        self._transact(dataset.id, attempt)

    def delete_expired(self) -> None:
        def attempt(transaction: Pipeline) -> None:
            state = _read(transaction, dataset_id)
            expiry = transaction.zscore(_EXPIRIES, dataset_id)
            if state is None or expiry is None or expiry > now().timestamp():
                return
            is_needed = transaction.exists(_jobs(dataset_id))
            transaction.multi()
            if is_needed:
                _prolong(transaction, dataset_id, state.record.retention_seconds)
            else:
                _mark_deleted(transaction, state.record)

        for due in cast(list[bytes], self._redis.zrangebyscore(_EXPIRIES, 0, now().timestamp())):
            dataset_id = due.decode()
            self._transact(dataset_id, attempt)

    def unneeded(self) -> list[DatasetRecord]:
        """The deleted ones whose files may go."""
        ids = [own.decode() for own in cast(set[bytes], self._redis.smembers(_DELETED))]
        with self._redis.pipeline(transaction=False) as questions:
            for dataset_id in ids:
                questions.exists(_jobs(dataset_id))
            are_needed = questions.execute()
        free = (own for own, is_needed in zip(ids, are_needed, strict=True) if not is_needed)
        return [state.record for state in map(self.state, free) if state]

    def forget(self, dataset: DatasetRecord) -> None:
        """Once its files have gone."""
        with self._redis.pipeline() as transaction:
            transaction.delete(_key(dataset.id), _parts(dataset.id))
            transaction.srem(_DELETED, dataset.id)
            quota.strike(transaction, dataset.owner, dataset.id)
            transaction.execute()

    def _transact(self, dataset_id: str, attempt: Callable[[Pipeline], T]) -> T:
        """`attempt` is repeated if a job takes the dataset meanwhile, or if that is deleted."""
        watched = _key(dataset_id)
        return cast(
            T, self._redis.transaction(cast(Any, attempt), watched, value_from_callable=True)
        )


def watch_datasets(transaction: Pipeline, job: JobRecord) -> None:
    """Before a job is stored. Raises ServiceError unless its datasets are whole, and makes the
    transaction fail if they do not stay so."""
    for dataset_id in set(job.spec.dataset or ()):
        transaction.watch(_key(dataset_id), _parts(dataset_id))  # type: ignore[no-untyped-call]
        dataset = _owned(transaction, job.owner, dataset_id).record
        if missing := dataset.missing_from(_tokens(transaction, dataset)):
            raise lacks_parts(dataset, missing)


def hold_datasets(transaction: Pipeline, job: JobRecord) -> None:
    """With each change of a job's status. It needs its datasets until it ends."""
    for dataset_id in set(job.spec.dataset or ()):
        if job.ended:
            transaction.srem(_jobs(dataset_id), job.id)
        else:
            transaction.sadd(_jobs(dataset_id), job.id)
            transaction.hset(_key(dataset_id), "is_used", 1)
        _prolong(transaction, dataset_id, job.retention_seconds)


def _read(redis: Redis, dataset_id: str) -> DatasetState | None:
    fields = cast(dict[bytes, bytes], redis.hgetall(_key(dataset_id)))
    if b"record" not in fields:
        return None
    record = DatasetRecord.model_validate_json(fields[b"record"])
    return DatasetState(record, b"is_used" in fields, b"is_deleted" in fields)


def _owned(redis: Redis, owner: str, dataset_id: str) -> DatasetState:
    state = _read(redis, dataset_id)
    if state is None or state.is_deleted or state.record.owner != owner:
        raise no_dataset(dataset_id)
    return state


def _check_open(redis: Redis, dataset: DatasetRecord) -> None:
    if _owned(redis, dataset.owner, dataset.id).is_used:
        raise already_used(dataset)


def _tokens(redis: Redis, dataset: DatasetRecord) -> dict[int, str]:
    entries = cast(dict[bytes, bytes], redis.hgetall(_parts(dataset.id)))
    tokens = {int(number): entry.decode() for number, entry in entries.items()}
    return {number: token for number, token in tokens.items() if not token.startswith(_WRITING)}


def _mark_deleted(transaction: Pipeline, dataset: DatasetRecord) -> None:
    transaction.hset(_key(dataset.id), "is_deleted", 1)
    transaction.sadd(_DELETED, dataset.id)
    transaction.srem(_index(dataset.owner), dataset.id)
    transaction.zrem(_EXPIRIES, dataset.id)


def _prolong(redis: Redis, dataset_id: str, seconds: float) -> None:
    """A deleted dataset has no expiry, and gets none."""
    redis.zadd(_EXPIRIES, {dataset_id: _expiry(seconds)}, xx=True)


def _expiry(seconds: float) -> float:
    return now().timestamp() + seconds


def _key(dataset_id: str) -> str:
    return f"gpusort:dataset:{dataset_id}"


def _parts(dataset_id: str) -> str:
    return f"gpusort:dataset-parts:{dataset_id}"


def _jobs(dataset_id: str) -> str:
    return f"gpusort:dataset-jobs:{dataset_id}"


def _index(owner: str) -> str:
    return f"gpusort:datasets:{owner}"
