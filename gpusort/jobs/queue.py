"""The RQ queue. An entry is only a job's id, as JSON; the job itself is in the store."""

from collections.abc import Sequence

from redis import Redis
from redis.client import Pipeline
from rq import Queue
from rq.job import Job
from rq.serializers import JSONSerializer

# By name, so that the API need not import the worker. Queued entries hold it: never rename it.
TASK = "gpusort_worker.tasks.run_job"


class SortQueue(Queue):
    """The one queue that all workers serve."""

    @classmethod
    def on(cls, redis: Redis) -> "SortQueue":
        return cls("gpusort", connection=redis, serializer=JSONSerializer)

    def add(self, job_id: str, transaction: Pipeline, *, at_front: bool) -> None:
        self.enqueue_call(
            TASK, args=(job_id,), job_id=job_id, timeout=-1, pipeline=transaction, at_front=at_front
        )

    def drop(self, job_id: str, transaction: Pipeline) -> None:
        """Whether it still waits, or a worker has just taken it."""
        transaction.lrem(self.key, 1, job_id)
        transaction.lrem(self.intermediate_queue_key, 0, job_id)
        transaction.delete(Job.key_for(job_id))

    def lacks(self, job_ids: Sequence[str]) -> list[bool]:
        with self.connection.pipeline(transaction=False) as questions:
            for job_id in job_ids:
                questions.lpos(self.key, job_id)
            return [position is None for position in questions.execute()]
