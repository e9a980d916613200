"""How API keys take turns.

Each key's jobs wait in a line of their own, by priority and then by age. Only the head of each line
is in RQ's queue. When a worker starts it, the next of that line goes to the back of the queue,
behind the heads of all other keys.

A job that is handed back has had its turn. It joins no line, and goes to the front of the queue.

A Redis transaction reads first and writes afterwards. So each `plan_` method reads, and returns the
function that writes, for the store to call with its own writes.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

from redis.client import Pipeline

from gpusort.jobs.queue import SortQueue
from gpusort.jobs.record import JobRecord, id_in
from gpusort.spec import Priority

_OWNERS = "gpusort:lines"  # that have a line
SCORES: dict[Priority, int] = {"high": 0, "normal": 1, "low": 2}


class _Line(NamedTuple):
    length: int
    turn: int  # where its head is in RQ's queue; -1 if a worker has just taken it


class Lines:
    def __init__(self, queue: SortQueue) -> None:
        self._queue, self._redis = queue, queue.connection

    def plan_joining(self, job: JobRecord, transaction: Pipeline) -> Callable[[], None]:
        line, score = _line(job.owner), SCORES[job.spec.priority]
        transaction.watch(line)  # type: ignore[no-untyped-call]
        heads = cast(list[tuple[bytes, float]], transaction.zrange(line, 0, 0, withscores=True))
        is_head = not heads or (score, job.index_entry.encode()) < (heads[0][1], heads[0][0])
        overtaken = id_in(heads[0][0]) if heads and is_head else None
        has_turn = overtaken is not None and self._queue.watch_holds(overtaken, transaction)

        def write() -> None:
            transaction.zadd(line, {job.index_entry: score})
            transaction.sadd(_OWNERS, job.owner)
            if overtaken and has_turn:
                self._queue.replace(overtaken, job.id, transaction)
            elif is_head:
                self._queue.add(job.id, transaction, at_front=False)

        return write

    def plan_change(
        self, old: JobRecord, new: JobRecord, transaction: Pipeline
    ) -> Callable[[], None]:
        """For a job that starts, ends or is handed back."""
        if old.status == "queued" and new.status != "queued":
            return self._plan_leaving(new, transaction)

        def write() -> None:
            if new.status == "queued":
                self._queue.drop(new.id, transaction)
                self._queue.add(new.id, transaction, at_front=True)

        return write

    def _plan_leaving(self, job: JobRecord, transaction: Pipeline) -> Callable[[], None]:
        line = _line(job.owner)
        transaction.watch(line)  # type: ignore[no-untyped-call]
        first_ids = [id_in(entry) for entry in cast(list[bytes], transaction.zrange(line, 0, 1))]
        successor = first_ids[1] if len(first_ids) == 2 and first_ids[0] == job.id else None
        # A key whose head is canceled has not had its turn, and keeps its place.
        has_turn = bool(successor) and job.ended and self._queue.watch_holds(job.id, transaction)

        def write() -> None:
            transaction.zrem(line, job.index_entry)
            if first_ids == [job.id]:
                transaction.srem(_OWNERS, job.owner)
            if successor and has_turn:
                self._queue.replace(job.id, successor, transaction)
                return
            self._queue.drop(job.id, transaction)
            if successor:
                self._queue.add(successor, transaction, at_front=False)

        return write

    def due_in_queue(self, queued_index: str) -> list[bytes]:
        """Of the jobs in that index, those that are in no line, and the heads of the lines."""
        lines = [_line(owner) for owner in self._owners()]
        with self._redis.pipeline() as snapshot:
            snapshot.zdiff([queued_index, *lines])
            for line in lines:
                snapshot.zrange(line, 0, 0)
            return [entry for entries in snapshot.execute() for entry in entries]

    def with_positions(self, jobs: Sequence[JobRecord]) -> list[JobRecord]:
        """The jobs, each queued one with its `queue_position`."""
        queued = [job for job in jobs if job.status == "queued"]
        positions = self._positions(queued) if queued else {}
        return [job.model_copy(update={"queue_position": positions.get(job.id)}) for job in jobs]

    def _positions(self, jobs: Sequence[JobRecord]) -> dict[str, int]:
        owners = self._owners().union(job.owner for job in jobs)
        with self._redis.pipeline() as snapshot:
            snapshot.lrange(self._queue.key, 0, -1)
            for owner in owners:
                snapshot.zcard(_line(owner))
                snapshot.zrange(_line(owner), 0, 0)
            for job in jobs:
                snapshot.zrank(_line(job.owner), job.index_entry)
            answers = iter(snapshot.execute())

        turns = {job_id.decode(): turn for turn, job_id in enumerate(next(answers))}
        lines = {}
        for owner in owners:
            length, heads = next(answers), next(answers)
            if heads:
                lines[owner] = _Line(length, turns.get(id_in(heads[0]), -1))
        positions = {}
        for job, rank in zip(jobs, answers, strict=True):
            if rank:
                behind_heads = _starts_before(lines[job.owner], rank, list(lines.values()))
                positions[job.id] = len(turns) + behind_heads
            else:  # it is in RQ's queue, unless a worker has just taken it
                positions[job.id] = turns.get(job.id, 0)
        return positions

    def _owners(self) -> set[str]:
        return {owner.decode() for owner in cast(set[bytes], self._redis.smembers(_OWNERS))}


def _starts_before(own: _Line, rank: int, lines: Sequence[_Line]) -> int:
    """How many jobs behind the lines' heads start before the one at `rank` in its `own` line.

    They start in rounds: every line's second job, then every line's third, and so on.
    """
    earlier_rounds = sum(min(line.length, rank) - 1 for line in lines)
    same_round = sum(line.length > rank and line.turn < own.turn for line in lines)
    return earlier_rounds + same_round


def _line(owner: str) -> str:
    return f"gpusort:line:{owner}"
