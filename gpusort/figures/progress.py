"""The steps of a job, each counting its own work, as one rising fraction."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from gpusort.report import Progress


@dataclass
class _Shared:
    progress: Progress | None
    lock: threading.Lock = field(default_factory=threading.Lock)
    highest: float = 0.0


@dataclass(frozen=True)
class Meter:
    """Reports on one stretch of the job. Any thread may use it."""

    _shared: _Shared
    _start: float = 0.0
    _end: float = 1.0
    _phase: str | None = None

    @classmethod
    def of(cls, progress: Progress | None) -> "Meter":
        return cls(_Shared(progress))

    def part(self, start: float, end: float) -> "Meter":
        return replace(self, _start=self._overall(start), _end=self._overall(end))

    def named(self, phase: str) -> "Meter":
        """One that gives this phase, whatever it is told."""
        return replace(self, _phase=phase)

    def report(self, phase: str, fraction: float) -> None:
        shared = self._shared
        with shared.lock:
            shared.highest = max(shared.highest, self._overall(min(1, fraction)))
            if shared.progress is not None:
                shared.progress(self._phase or phase, shared.highest)

    def counter(self, total: float) -> Callable[[str, float], None]:
        """A function to call with a phase, and with how much more of the `total` is done."""
        done, lock = 0.0, threading.Lock()

        def advance(phase: str, amount: float) -> None:
            nonlocal done
            with lock:
                done += amount
            self.report(phase, done / total if total else 0)

        return advance

    def _overall(self, fraction: float) -> float:
        return self._start + (self._end - self._start) * fraction
