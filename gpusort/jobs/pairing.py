"""All processes that share a Redis must share a data dir, or they fail each other's jobs.

A path does not tell, since each host may mount it elsewhere. So an API leaves a random id in its
data dir and in Redis, and the others look for that id in theirs.
"""

import secrets
import socket

from pydantic import BaseModel
from redis import Redis

from gpusort.errors import GpusortError
from gpusort.jobs.data_dir import DataDir
from gpusort.jobs.store import JobStore
from gpusort.jobs.workers import WorkerRegistry

MAINTAIN_SECONDS = 5

_KEY = "gpusort:data-dir"


class OtherDataDirError(GpusortError):
    """This process's data dir is not the one that goes with its Redis."""


class _Paired(BaseModel):
    id: str
    where: str  # only for messages


class Pairing:
    def __init__(self, redis: Redis, data_dir: DataDir) -> None:
        self._redis, self._data_dir = redis, data_dir
        self._own_id: str | None = None  # kept, so that the data dir is not asked before every job

    def check(self) -> None:
        """For a worker. While no API has paired the two, any data dir will do."""
        if other := self._other():
            raise self._error(other, "Give the same folder or s3:// prefix as --data-dir.")

    def establish(self) -> None:
        """For an API that starts. It takes Redis over from a data dir that nothing needs."""
        if other := self._other():
            store = JobStore(self._redis)
            has_jobs = store.count("queued") or store.count("running")
            if has_jobs or WorkerRegistry(self._redis).alive():
                raise self._error(
                    other,
                    "It has unfinished jobs or live workers. Give the same --data-dir, or another "
                    f"--redis-url. If that data dir is gone for good, delete the key {_KEY}.",
                )
            self._redis.delete(_KEY)
        self.maintain()

    def maintain(self) -> None:
        """An API calls this every MAINTAIN_SECONDS. Redis may come back empty, and a bucket's
        lifecycle rule may take the id's file for an old one."""
        own_id = self._own_id = self._own_id or secrets.token_hex(16)
        if not self._data_dir.has_id(own_id):
            self._data_dir.add_id(own_id)
        own = _Paired(id=own_id, where=f"{self._data_dir.root.url} on {socket.gethostname()}")
        self._redis.set(_KEY, own.model_dump_json(), nx=True)

    def _other(self) -> _Paired | None:
        if (stored := self._redis.get(_KEY)) is None:
            return None
        paired = _Paired.model_validate_json(stored)
        if paired.id != self._own_id and not self._data_dir.has_id(paired.id):
            return paired
        self._own_id = paired.id
        return None

    def _error(self, other: _Paired, cure: str) -> OtherDataDirError:
        return OtherDataDirError(
            f"The service on this Redis has another data dir than {self._data_dir.root.url}: "
            f"the one at {other.where}. {cure}"
        )
