"""Learning of SIGTERM while the main thread is in a native call, where no handler can run."""

import contextlib
import os
import signal
import time


class StopSignal:
    def __init__(self) -> None:
        self._heard_at: float | None = None
        self._reader, self._writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def listen(self) -> None:
        """From the main thread. Any signal that has a handler counts."""
        signal.set_wakeup_fd(self._writer)

    def seconds_since(self) -> float | None:
        with contextlib.suppress(BlockingIOError):
            if self._heard_at is None and os.read(self._reader, 1):
                self._heard_at = time.monotonic()
        return None if self._heard_at is None else time.monotonic() - self._heard_at
