"""Noticing a Redis that neither answers nor refuses, so that requests do not queue up behind it."""

import time
from contextlib import suppress

import redis

_PATIENCE_SECONDS = 3


class Pulse:
    def __init__(self, client: redis.Redis) -> None:
        self._redis = client
        self._asked_at: float | None = None

    def ask(self) -> None:
        """Call this often, from one thread. A timeout leaves the question open."""
        self._asked_at = self._asked_at or time.monotonic()
        with suppress(redis.TimeoutError):
            with suppress(redis.ConnectionError, redis.ResponseError):
                self._redis.ping()
            self._asked_at = None

    def check(self) -> None:
        if (asked_at := self._asked_at) and time.monotonic() - asked_at > _PATIENCE_SECONDS:
            raise redis.TimeoutError
