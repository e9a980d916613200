"""What the service needs of its Redis. It is checked at the start, before a job can suffer."""

import logging
from contextlib import suppress

import redis

from gpusort.errors import GpusortError
from gpusort.jobs.connection import REDIS_AWAY, error_code
from gpusort.jobs.store import ENDED_CHANNEL
from gpusort.jobs.waiting import PROBE_CHANNEL

log = logging.getLogger(__name__)

_CLUSTER_CODES = ("CLUSTERDOWN", "CROSSSLOT", "MOVED")
_ANSWER_SECONDS = 15


def refuse_unfit(client: redis.Redis, *, subscribes: bool) -> None:
    """Raises GpusortError. An outage is no reason: with a full Redis, jobs must still be deleted.

    Hosted servers keep their settings secret, so all that can be tried is tried.
    """
    with suppress(*REDIS_AWAY):
        _check_eviction(client)
        _check_channels(client, subscribes=subscribes)
        _check_keys(client)


def warn_unless_durable(client: redis.Redis) -> None:
    with suppress(redis.ResponseError):
        settings = client.config_get("append*")
        if (settings.get("appendonly"), settings.get("appendfsync")) != ("yes", "always"):
            log.warning(
                "Redis may lose accepted jobs if it or its host goes down. "
                "Run it with --appendonly yes --appendfsync always."
            )


def _check_eviction(client: redis.Redis) -> None:
    """The volatile- policies take only keys that expire, and none of a job's keys does."""
    with suppress(redis.ResponseError):
        memory = client.info("memory")
        policy = memory.get("maxmemory_policy", "")
        if memory.get("maxmemory") and policy.startswith("allkeys-"):
            raise GpusortError(
                f"Redis has the maxmemory-policy {policy}, so it would evict jobs when it is full. "
                "Set that to noeviction, or name another server with --redis-url."
            )


def _check_channels(client: redis.Redis, *, subscribes: bool) -> None:
    """A job's end is published in the transaction that stores it."""
    pattern = ENDED_CHANNEL + "*"
    try:
        client.publish(PROBE_CHANNEL, "")
        if subscribes:
            with client.pubsub() as subscription:
                subscription.psubscribe(pattern)
                subscription.get_message(timeout=_ANSWER_SECONDS)
    except REDIS_AWAY:
        raise
    except redis.ResponseError as error:
        raise GpusortError(
            f"Redis does not let this user publish and subscribe on the channels {pattern}, where "
            f"jobs end ({error}). Allow it with ACL SETUSER NAME +@pubsub &{pattern}."
        ) from None


def _check_keys(client: redis.Redis) -> None:
    """A write that changes nothing. As with a job, its keys lie in different slots of a cluster."""
    try:
        with client.pipeline() as transaction:
            transaction.delete("gpusort:never", "rq:never")
            transaction.execute()
    except redis.ResponseError as error:
        if (code := error_code(error)) in _CLUSTER_CODES:
            raise GpusortError(
                "Redis runs in cluster mode, where no transaction can hold all of a job's keys. "
                "Name a server without it with --redis-url."
            ) from None
        if code in ("READONLY", "MASTERDOWN"):
            raise GpusortError(
                "Redis is a read-only replica. Name its primary with --redis-url."
            ) from None
        if isinstance(error, REDIS_AWAY):
            raise
        raise GpusortError(
            f"Redis does not let this user write the keys gpusort:* and rq:* ({error}). "
            "Allow it with ACL SETUSER NAME ~gpusort:* ~rq:* +@read +@write +@transaction."
        ) from None
