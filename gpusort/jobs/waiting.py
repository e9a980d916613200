"""Waiting for jobs to end. Any number of waiters share one subscription, and hold no thread."""

import asyncio
import contextlib
import itertools
import logging

import redis
from redis.asyncio import Redis
from redis.asyncio.client import PubSub

from gpusort.jobs.connection import REDIS_AWAY, RedisRefusal
from gpusort.jobs.record import JobRecord
from gpusort.jobs.store import ENDED_CHANNEL, JobStore

log = logging.getLogger(__name__)

PROBE_CHANNEL = ENDED_CHANNEL + "probe"  # no job has that id

_QUIET_SECONDS = 2


class WaitingRoom:
    """`listen` must be running for `wait` to be woken."""

    def __init__(self, client: redis.Redis, redis_url: str) -> None:
        self._client, self._store = client, JobStore(client)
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
            except (*REDIS_AWAY, RedisRefusal) as error:
                log.warning("Lost Redis, and will try again: %s", error)
                await asyncio.sleep(1)

    async def _follow_endings(self) -> None:
        client = Redis.from_url(self._redis_url, socket_timeout=15, decode_responses=True)
        async with client, client.pubsub() as subscription:
            await subscription.psubscribe(ENDED_CHANNEL + "*")
            while message := await self._next_message(subscription):
                if message["channel"] == PROBE_CHANNEL:
                    continue
                if message["type"] == "pmessage":
                    job_id = message["channel"].removeprefix(ENDED_CHANNEL)
                    for mailbox in self._mailboxes.get(job_id, ()):
                        mailbox.put_nowait(JobRecord.model_validate_json(message["data"]))
                else:  # just subscribed, and endings until now went unheard
                    self._wake_all()

    async def _next_message(self, subscription: PubSub) -> dict[str, str] | None:
        """None if the subscription has gone deaf, as on a server that a failover left behind."""
        message: dict[str, str] | None = await subscription.get_message(timeout=_QUIET_SECONDS)
        if message is None:
            await asyncio.to_thread(self._client.publish, PROBE_CHANNEL, "")
            message = await subscription.get_message(timeout=_QUIET_SECONDS)
        return message

    def close(self) -> None:
        """End all waits, with the jobs as they are."""
        self._is_closed = True
        self._wake_all()

    def _wake_all(self) -> None:
        for mailbox in itertools.chain(*self._mailboxes.values()):
            mailbox.put_nowait(None)
