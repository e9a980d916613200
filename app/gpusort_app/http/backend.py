"""What the routes work with."""

import asyncio
import threading
from collections import defaultdict
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request

from gpusort.jobs.allowed import AllowedPlaces
from gpusort.jobs.connection import REDIS_AWAY, connect
from gpusort.jobs.data_dir import DataDir
from gpusort.jobs.fitness import refuse_unfit, warn_unless_durable
from gpusort.jobs.housekeeping import Housekeeping
from gpusort.jobs.metrics.requests import RequestTally
from gpusort.jobs.metrics.scrape import ServiceMetrics
from gpusort.jobs.pairing import Pairing
from gpusort.jobs.pulse import Pulse
from gpusort.jobs.record import JobRecord
from gpusort.jobs.recovery import Recovery
from gpusort.jobs.settings import ServeSettings
from gpusort.jobs.store import JobStore
from gpusort.jobs.waiting import WaitingRoom
from gpusort_app.http.access import Bearer, Keys, OwnSite
from gpusort_app.http.hang_up import while_connected

MOST_STAGED = 32


class Backend:
    def __init__(
        self,
        settings: ServeSettings,
        redis_url: str,
        data_dir: DataDir,
        operations: set[tuple[str, str]],
    ) -> None:
        redis = connect(redis_url)
        refuse_unfit(redis, subscribes=True)
        warn_unless_durable(redis)
        self.pairing = Pairing(redis, data_dir)
        with suppress(*REDIS_AWAY):
            self.pairing.establish()
        self.settings, self.data_dir = settings, data_dir
        self.allowed = settings.allowed_places()
        self.store, self.pulse = JobStore(redis), Pulse(redis)
        self.datasets, self.quotas = self.store.datasets, self.store.quotas
        self.waiting_room = WaitingRoom(redis, redis_url)
        self.recovery = Recovery(self.store)
        self.housekeeping = Housekeeping(self.store, data_dir, self.allowed, settings.retention)
        self.workers = self.store.workers
        self.requests = RequestTally(redis, operations)
        self.metrics = ServiceMetrics(redis, data_dir, self.requests)
        self.keys = Keys(settings.all_keys) if settings.all_keys else None
        self.site = OwnSite([settings.http_host, *settings.host_names])
        self.submitting = threading.Lock()  # so that a burst cannot overfill the queue
        # Parts that wait in files of their own are outside max_stored, so a key has only so many.
        self.staging = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(MOST_STAGED))

    def lease_room(self, owner: str, name: str, *, least: int, most: int, beyond: int = 0) -> int:
        """As `Quotas.lease`, within the key's `max_stored` and so many bytes `beyond` it."""
        if (max_stored := self.max_stored(owner)) is None:
            return most
        self.housekeeping.remove_unneeded_datasets()  # whose last job may have just ended
        return self.quotas.lease(owner, name, max_stored + beyond, least=least, most=most)

    def allowed_for(self, owner: str) -> AllowedPlaces:
        if not (self.keys and self.settings.keys_file):
            return self.allowed
        own = self.keys.of_owner[owner].allow_path
        return self.allowed.for_key(own, self.settings.paths_of_keys)

    def max_stored(self, owner: str) -> int | None:
        """The bytes that this key may have in the data dir, if there is a limit."""
        return self.keys.of_owner[owner].max_stored if self.keys else None

    async def job(
        self, request: Request, owner: str, job_id: str, wait_seconds: float | None = 0
    ) -> JobRecord:
        """The job, after waiting for its end for so long (None: however long it takes)."""
        record = await while_connected(request, self.waiting_room.wait(owner, job_id, wait_seconds))
        if record is None:
            raise no_job(job_id)
        return record

    async def with_position(self, job: JobRecord) -> JobRecord:
        if job.status == "queued":
            (job,) = await asyncio.to_thread(self.store.lines.with_positions, [job])
        return job


def no_job(job_id: str) -> HTTPException:
    return HTTPException(404, f"There is no job {job_id[:100]!r}. GET /jobs lists the jobs.")


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    backend.pulse.check()
    return backend


UsingBackend = Annotated[Backend, Depends(_backend)]


async def _owner(request: Request, backend: UsingBackend, bearer: Bearer) -> str:
    if backend.keys:
        return backend.keys.owner(bearer.credentials if bearer else None)
    return backend.site.owner(request)


# Whose jobs a request makes and sees. Routes without it are open to all.
Owner = Annotated[str, Depends(_owner)]


async def _owner_or_ticket(
    request: Request,
    backend: UsingBackend,
    job_id: str,
    bearer: Bearer,
    ticket: Annotated[
        str | None, Query(description="From `POST /jobs/{id}/ticket`, in place of an API key.")
    ] = None,
) -> str:
    if backend.keys and ticket and not bearer:
        return backend.keys.ticket_owner(ticket, job_id)
    return await _owner(request, backend, bearer)


ResultOwner = Annotated[str, Depends(_owner_or_ticket)]
