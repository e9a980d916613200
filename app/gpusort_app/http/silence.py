"""Connections that have no request under way. Anyone can open them, even without a key."""

import asyncio
import resource

SILENT_SECONDS = 10


def raise_descriptor_limit() -> None:
    """Each connection takes one. The usual limit of 1,024 is only there for `select`'s sake."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


class SilentConnections:
    """Closes each of them in time, and sooner if they would leave too few descriptors."""

    def __init__(self) -> None:
        self._timers: dict[asyncio.Transport, asyncio.TimerHandle] = {}  # the oldest first

    def add(self, connection: asyncio.Transport) -> None:
        """If it is here already, its time starts again."""
        self.discard(connection)
        loop = asyncio.get_running_loop()
        self._timers[connection] = loop.call_later(SILENT_SECONDS, self._close, connection)
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if len(self._timers) > descriptors // 4:
            self._close(next(iter(self._timers)))

    def discard(self, connection: asyncio.Transport) -> None:
        if timer := self._timers.pop(connection, None):
            timer.cancel()

    def _close(self, connection: asyncio.Transport) -> None:
        self.discard(connection)
        connection.close()
