"""Reaching Redis."""

import contextlib
import logging

import redis

from gpusort.errors import GpusortError, OptionError

log = logging.getLogger(__name__)

# What any call raises while Redis is away, or refuses to write because its disk or memory is full.
REDIS_AWAY = (redis.ConnectionError, redis.TimeoutError, redis.ResponseError)


def client_for(url: str) -> redis.Redis:
    """Safe to share among threads. It connects when it is used."""
    # The messages leave the URL out: it may hold a password.
    try:
        return redis.Redis.from_url(url, socket_connect_timeout=5, socket_timeout=15)
    except ValueError as error:
        raise OptionError(f"Bad --redis-url: {error}.") from None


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


def warn_unless_durable(client: redis.Redis) -> None:
    with contextlib.suppress(redis.ResponseError):  # hosted servers keep their settings secret
        settings = client.config_get("append*")
        if (settings.get("appendonly"), settings.get("appendfsync")) != ("yes", "always"):
            log.warning(
                "Redis may lose accepted jobs if it or its host goes down. "
                "Run it with --appendonly yes --appendfsync always."
            )
