"""Finding jobs that nobody is working on, and queueing them again.

A worker counts up its job's `heartbeats` several times a second. So a running job whose record
stands still has lost its worker, and one that stays out of RQ's queue though it is due there was
taken by a worker that died before it could say so. No clock is trusted, and no lock is held: every
API process looks, and a change holds only if the record is still the one that it saw.

A shared job has lost a worker once that has had no lease for some looks. Another takes its place.
"""

import logging
from collections.abc import Sequence
from functools import partial

from gpusort.jobs.logs import about_job
from gpusort.jobs.record import JobRecord
from gpusort.jobs.store import JobStore
from gpusort.jobs.teams import crew_members

log = logging.getLogger(__name__)

LOOK_SECONDS = 1
STILL_LOOKS = 8
_ABSENT_LOOKS = 4  # after the seconds that a lease lasts
_LOSS = "its worker died or froze"


class Recovery:
    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._suspects: dict[str, tuple[JobRecord, int]] = {}
        self._absences: dict[str, int] = {}  # the looks so far, by the worker

    def look(self) -> None:
        """Call this every LOOK_SECONDS."""
        # While Redis is away or takes no writes, no heartbeat arrives, so the count starts again.
        earlier, self._suspects = self._suspects, {}
        absences, self._absences = self._absences, {}
        self._store.check_writable()
        running, suspects = self._store.running(), {}
        self._look_at_teams(running, absences)
        for job in running + self._store.missing_from_queue():
            seen, looks = earlier.get(job.id, (None, 0))
            looks = looks + 1 if seen == job else 0
            if looks < STILL_LOOKS:
                suspects[job.id] = job, looks
            elif job.schedule:  # its workers are at other jobs, or a call to them was lost
                self._store.call(job.schedule.members)
            else:
                self._recover(job)
        self._suspects = suspects

    def _look_at_teams(self, running: Sequence[JobRecord], absences: dict[str, int]) -> None:
        if not (schedules := {job.id: job.schedule for job in running if job.schedule}):
            return
        alive = self._store.workers.alive()
        members = {name for schedule in schedules.values() for name in schedule.members}
        absent = members.difference(worker.name for worker in alive)
        absences = {name: absences.get(name, 0) + 1 for name in absent}
        lost = {name for name, looks in absences.items() if looks >= _ABSENT_LOOKS}
        for job_id, schedule in schedules.items():
            if gone := lost.intersection(schedule.members):
                with about_job(job_id):
                    log.warning("It has lost %s", ", ".join(sorted(gone)))
            if gone or len(schedule.members) < schedule.worker_count:
                idle, engaged = crew_members(schedule.crew, alive, running)
                mend = partial(_with_team_mended, schedule.crew, lost, idle + engaged, bool(alive))
                self._store.change(job_id, mend)
        self._absences = absences

    def _recover(self, seen: JobRecord) -> None:
        def recovered(job: JobRecord) -> JobRecord | None:
            if job != seen:
                return None
            return job.handed_back() if job.status == "queued" else job.lost(_LOSS)

        if job := self._store.change(seen.id, recovered):
            with about_job(job.id):
                log.warning("It was left %s, and is now %s", seen.status, job.status)


def _with_team_mended(
    crew: str, lost: set[str], others: list[str], has_workers: bool, job: JobRecord
) -> JobRecord | None:
    """If only workers of another crew are left, as after an upgrade, the job starts again."""
    if (before := job.schedule) is None or before.crew != crew:
        return None
    for worker in lost.intersection(before.members):
        job = job.without_member(worker, _LOSS)
        if job.schedule is None:
            return job
    assert job.schedule is not None
    filled = job.schedule.filled_from(others)
    if has_workers and not filled.members:
        return job.handed_back()
    return None if filled == before else job.scheduled(filled)
