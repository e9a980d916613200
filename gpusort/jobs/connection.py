"""Reaching Redis, and telling an outage, which passes, from a refusal, which does not."""

from typing import Any

import redis
from redis.exceptions import ExecAbortError

from gpusort.errors import GpusortError, OptionError


class RedisBusyError(redis.ResponseError):
    """Redis answers, but cannot serve for now."""


# What any call raises during an outage, after which it is worth trying again. The last is for a
# transaction that Redis took, and then could no longer carry out.
REDIS_AWAY = (redis.ConnectionError, redis.TimeoutError, RedisBusyError, ExecAbortError)
# Caught after those: a missing right or command, which only the operator can mend.
RedisRefusal = redis.ResponseError

_NO_LONGER_PRIMARY = ("READONLY", "UNBLOCKED", "MASTERDOWN")
# Its memory or disk is full, it lacks replicas, or someone's script runs.
_PASSING = (*_NO_LONGER_PRIMARY, "OOM", "MISCONF", "NOREPLICAS", "BUSY")


def client_for(url: str) -> redis.Redis:
    """Safe to share among threads. It connects when it is used."""
    # The messages leave the URL out: it may hold a password.
    try:
        client = redis.Redis.from_url(url, socket_connect_timeout=5, socket_timeout=15)
    except ValueError as error:
        raise OptionError(f"Bad --redis-url: {error}.") from None
    _watch_for_outages(client.connection_pool)
    return client


def connect(url: str) -> redis.Redis:
    """A client for a server that has just answered."""
    client = client_for(url)
    try:
        client.ping()
    except redis.RedisError as error:
        raise GpusortError(
            f"Cannot reach Redis: {str(error).rstrip('.')}. Start it, or correct --redis-url."
        ) from None
    return client


def error_code(error: redis.ResponseError) -> str:
    """The first word of Redis's answer, which redis-py takes off the messages that it knows."""
    return error.status_code or str(error).partition(" ")[0]


def _watch_for_outages(pool: redis.ConnectionPool) -> None:
    """In the connections, since every answer passes there: ours, a transaction's and RQ's."""

    class WatchedConnection(pool.connection_class):  # type: ignore[name-defined, misc]
        def read_response(self, *arguments: Any, **options: Any) -> Any:
            try:
                return super().read_response(*arguments, **options)
            except redis.ResponseError as error:
                if (code := error_code(error)) in _NO_LONGER_PRIMARY:
                    # After a failover, only new connections follow the address to the new primary.
                    pool.update_active_connections_for_reconnect()
                    pool.disconnect(inuse_connections=False)
                if code in _PASSING:
                    raise RedisBusyError(str(error), status_code=code) from error
                raise

    pool.connection_class = WatchedConnection
