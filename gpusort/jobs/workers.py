"""Which workers are alive. Each holds a short lease, which it renews even in the midst of a job."""

import secrets
from datetime import datetime
from typing import cast

from pydantic import BaseModel
from redis import Redis

from gpusort.report import DeviceInfo

LEASE_SECONDS = 5
_NAMES = "gpusort:workers"


class WorkerInfo(BaseModel):
    """A worker that is warm and takes jobs."""

    name: str
    host: str
    pid: int
    ready_at: datetime
    devices: list[DeviceInfo]


class Memory(BaseModel):
    """The memory that a device works in. A GPU's slices share theirs, and so do CPU threads."""

    size_bytes: int
    free_bytes: int


class Lease(WorkerInfo):
    """A worker, with what only the service needs."""

    memory: dict[str, Memory] = {}  # by the device's name
    crew: str | None = None  # workers that have the same can share a job


def new_worker_name(host: str) -> str:
    return f"{host}-{secrets.token_hex(4)}"


def host_of(worker_name: str) -> str:
    return worker_name.rpartition("-")[0]


class WorkerRegistry:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def renew(self, worker: Lease) -> None:
        with self._redis.pipeline() as transaction:
            transaction.set(_lease(worker.name), worker.model_dump_json(), ex=LEASE_SECONDS)
            transaction.sadd(_NAMES, worker.name)
            transaction.execute()

    def leave(self, worker: WorkerInfo) -> None:
        self._redis.delete(_lease(worker.name))

    def alive(self) -> list[Lease]:
        names = sorted(name.decode() for name in cast(set[bytes], self._redis.smembers(_NAMES)))
        leases = self._redis.mget([_lease(name) for name in names])
        if gone := [name for name, lease in zip(names, leases, strict=True) if lease is None]:
            self._redis.srem(_NAMES, *gone)
        return [Lease.model_validate_json(lease) for lease in leases if lease is not None]


def _lease(name: str) -> str:
    return f"gpusort:worker:{name}"
