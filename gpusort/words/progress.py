"""Turn the rows that a sort of words has moved, and its phases, into one rising fraction."""

import threading

from gpusort.report import Progress

# Where each phase starts and ends. Transfers take nearly all of a GPU job's time.
_SPANS = {
    "read": (0.0, 0.35),
    "encode": (0.35, 0.4),
    "runs": (0.4, 0.5),
    "split": (0.5, 0.51),
    "exchange": (0.51, 0.53),
    "merge": (0.53, 0.58),
    "verify": (0.58, 0.6),
    "write": (0.6, 1.0),
}


class Tracker:
    def __init__(self, progress: Progress | None, rows: int) -> None:
        self._progress, self._rows = progress, rows
        self._lock = threading.Lock()
        self._phase, self._done = "read", 0

    def begin(self, phase: str) -> None:
        self._phase, self._done = phase, 0
        self.tick(0)

    def tick(self, rows: int) -> None:
        if self._progress is not None:
            with self._lock:
                self._done += rows
                start, end = _SPANS[self._phase]
                self._progress(self._phase, start + (end - start) * self._done / max(1, self._rows))
