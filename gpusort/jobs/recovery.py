"""Finding jobs that nobody is working on, and queueing them again.

A worker counts up its job's `heartbeats` several times a second. So a running job whose record
stands still has lost its worker, and one that stays out of RQ's queue though it is due there was
taken by a worker that died before it could say so. No clock is trusted, and no lock is held: every
API process looks, and a change holds only if the record is still the one that it saw.
"""

import logging
from collections.abc import Sequence

from gpusort.jobs.logs import about_job
from gpusort.jobs.record import JobRecord
from gpusort.jobs.store import JobStore

log = logging.getLogger(__name__)

LOOK_SECONDS = 1
STILL_LOOKS = 8

_MOST_RUNNING = 10_000


class Recovery:
    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._suspects: dict[str, tuple[JobRecord, int]] = {}

    def look(self) -> None:
        """Call this every LOOK_SECONDS."""
        # While Redis is away or takes no writes, no heartbeat arrives, so the count starts again.
        earlier, self._suspects = self._suspects, {}
        self._store.check_writable()
        suspects = {}
        for job in self._unattended():
            seen, looks = earlier.get(job.id, (None, 0))
            looks = looks + 1 if seen == job else 0
            if looks < STILL_LOOKS:
                suspects[job.id] = job, looks
            else:
                self._recover(job)
        self._suspects = suspects

    def _unattended(self) -> Sequence[JobRecord]:
        return self._store.oldest("running", _MOST_RUNNING) + self._store.missing_from_queue()

    def _recover(self, seen: JobRecord) -> None:
        def recovered(job: JobRecord) -> JobRecord | None:
            if job != seen:
                return None
            return (
                job.handed_back()
                if job.status == "queued"
                else job.lost("its worker died or froze")
            )

        if job := self._store.change(seen.id, recovered):
            with about_job(job.id):
                log.warning("It was left %s, and is now %s", seen.status, job.status)
