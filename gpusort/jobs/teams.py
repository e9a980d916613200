"""Which workers share a job, and to which job a worker gives its next turn."""

from collections.abc import Mapping, Sequence

from gpusort.jobs.lines import SCORES
from gpusort.jobs.record import JobRecord
from gpusort.jobs.workers import Lease
from gpusort.spec.options import MOST_WORKERS
from gpusort.tuning import Tuning


def wanted_workers(job: JobRecord, tuning: Tuning) -> int:
    if job.needs_one_worker or not job.spec.in_parts:
        return 1
    paying = min(job.input.bytes // tuning.bytes_per_worker, MOST_WORKERS)
    return job.spec.worker_count or max(1, paying)


def crew_members(
    crew: str, alive: Sequence[Lease], running: Sequence[JobRecord]
) -> tuple[list[str], list[str]]:
    """The idle ones and the others. A worker that a shared job counts on is not idle."""
    engaged = {
        name for job in running for name in (job.schedule.members if job.schedule else [job.worker])
    }
    names = [worker.name for worker in alive if worker.crew == crew]
    return [own for own in names if own not in engaged], [own for own in names if own in engaged]


def choose_team(job: JobRecord, wanted: int, idle: list[str], engaged: list[str]) -> list[str]:
    """The worker that has taken it comes first. Only a job that asks for them waits for others."""
    assert job.worker is not None
    others = idle + engaged if job.spec.worker_count else idle
    return list(dict.fromkeys([job.worker, *others]))[:wanted]


def next_job(
    worker: str, running: Sequence[JobRecord], last_turns: Mapping[str, int]
) -> JobRecord | None:
    """Of the key whose turn was longest ago, and then as in that key's line. Before all else comes
    a task that the worker has taken already, and has not heard so from Redis."""
    wanting = []
    for job in running:
        if job.schedule and worker in job.schedule.running:
            return job
        if job.schedule and worker in job.schedule.wanted_now:
            wanting.append(job)
    return min(
        wanting,
        key=lambda job: (last_turns.get(job.owner, 0), SCORES[job.spec.priority], job.index_entry),
        default=None,
    )
