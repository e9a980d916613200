"""The RQ queues. An entry is at most a job's id, as JSON; the job itself is in the store."""

from redis import Redis
from redis.client import Pipeline
from rq import Queue
from rq.job import Job
from rq.serializers import JSONSerializer

# By name, so that the API need not import the worker. Queued entries hold it: never rename it.
TASK = "gpusort_worker.tasks.run_job"
SHARED_TASK = "gpusort_worker.tasks.run_task"

_CALL_SECONDS = 7 * 24 * 3600  # after which that of a dead worker expires


class SortQueue(Queue):
    """The one queue that all workers serve."""

    @classmethod
    def on(cls, redis: Redis) -> "SortQueue":
        return cls("gpusort", connection=redis, serializer=JSONSerializer)

    def add(self, job_id: str, transaction: Pipeline, *, at_front: bool) -> None:
        self.enqueue_call(
            TASK, args=(job_id,), job_id=job_id, timeout=-1, pipeline=transaction, at_front=at_front
        )

    def replace(self, old_id: str, new_id: str, transaction: Pipeline) -> None:
        """Put one job in the place of another, which must still be in the queue."""
        self.add(new_id, transaction, at_front=False)
        transaction.lrem(self.key, -1, new_id)  # RQ can add a job only at an end
        transaction.linsert(self.key, "BEFORE", old_id, new_id)
        self.drop(old_id, transaction)

    def watch_holds(self, job_id: str, transaction: Pipeline) -> bool:
        """Whether the job is in the queue. The transaction fails if a worker takes it meanwhile."""
        transaction.watch(self.key)  # type: ignore[no-untyped-call]
        return transaction.lpos(self.key, job_id) is not None

    def drop(self, job_id: str, transaction: Pipeline) -> None:
        """Whether it still waits, or a worker has just taken it."""
        transaction.lrem(self.key, 1, job_id)
        transaction.delete(Job.key_for(job_id))


class TaskQueue(Queue):
    """One worker's own. It holds at most one entry: a call to take a task of a shared job."""

    @classmethod
    def of(cls, worker: str, redis: Redis) -> "TaskQueue":
        return cls(f"gpusort-{worker}", connection=redis, serializer=JSONSerializer)

    def call(self, transaction: Pipeline) -> None:
        # A host's name may have letters that RQ takes in no id.
        entry = f"call-{self.name.encode().hex()}"
        transaction.delete(self.key)
        self.enqueue_call(
            SHARED_TASK, job_id=entry, timeout=-1, ttl=_CALL_SECONDS, pipeline=transaction
        )
        transaction.expire(self.key, _CALL_SECONDS)
        transaction.srem(self.redis_queues_keys, self.key)  # which RQ would list for ever
