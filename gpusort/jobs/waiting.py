"""Waiting for jobs to end. Any number of waiters share one subscription, and hold no thread."""

import asyncio
import contextlib
import itertools
import logging

from redis.asyncio import Redis

from gpusort.jobs.connection import REDIS_AWAY
from gpusort.jobs.record import JobRecord
from gpusort.jobs.store import ENDED_CHANNEL, JobStore

log = logging.getLogger(__name__)


class WaitingRoom:
    """`listen` must be running for `wait` to be woken."""

    def __init__(self, store: JobStore, redis_url: str) -> None:
        self._store = store
        self._redis_url, self._is_closed = redis_url, False
        # Each waiter's mailbox gets the ended job, or None when it must look for itself.
        self._mailboxes: dict[str, set[asyncio.Queue[JobRecord | None]]] = {}

    async def wait(self, owner: str, job_id: str, seconds: float | None) -> JobRecord | None:
        """The job once it has ended, or as it is after `seconds`. None if `owner` has none."""
        if seconds != 0:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    return await self._ending(owner, job_id)
        return await self._look_up(owner, job_id)

    async def _ending(self, owner: str, job_id: str) -> JobRecord | None:
        # The mailbox is up before the record is read, so an ending cannot slip in between.
        mailbox: asyncio.Queue[JobRecord | None] = asyncio.Queue()
        mailboxes = self._mailboxes.setdefault(job_id, set())
        mailboxes.add(mailbox)
        try:
            record = await self._look_up(owner, job_id)
            while record is not None and not (record.ended or self._is_closed):
                record = await mailbox.get() or await self._look_up(owner, job_id)
            return record
        finally:
            mailboxes.remove(mailbox)
            if not mailboxes:
                del self._mailboxes[job_id]

    async def _look_up(self, owner: str, job_id: str) -> JobRecord | None:
        record = await asyncio.to_thread(self._store.get, job_id)
        return record if record and record.owner == owner else None

    async def listen(self) -> None:
        """Runs until it is cancelled, through any outage of Redis."""
        while True:
            try:
                await self._follow_endings()
            except REDIS_AWAY as error:
                log.warning("Lost Redis, and will try again: %s", error)
                await asyncio.sleep(1)

    async def _follow_endings(self) -> None:
        redis = Redis.from_url(self._redis_url, socket_timeout=None, decode_responses=True)
        async with redis, redis.pubsub() as subscription:
            await subscription.psubscribe(ENDED_CHANNEL + "*")
            async for message in subscription.listen():
                if message["type"] == "pmessage":
                    job_id = message["channel"].removeprefix(ENDED_CHANNEL)
                    for mailbox in self._mailboxes.get(job_id, ()):
                        mailbox.put_nowait(JobRecord.model_validate_json(message["data"]))
                else:  # just subscribed, and endings until now went unheard
                    self._wake_all()

    def close(self) -> None:
        """End all waits, with the jobs as they are."""
        self._is_closed = True
        self._wake_all()

    def _wake_all(self) -> None:
        for mailbox in itertools.chain(*self._mailboxes.values()):
            mailbox.put_nowait(None)
