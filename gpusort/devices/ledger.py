"""Where a device's time went, and how many bytes its passes moved."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

_UNBOOKED = nullcontext()
_MOST_READINGS = 2**12  # of the clock, which on a GPU are events that take memory


class Cost(NamedTuple):
    seconds: float = 0.0
    bytes: int = 0


class Interval(NamedTuple):
    """A stretch of one phase, by the host's `time.perf_counter`."""

    phase: str
    start: float
    end: float


class Ledger:
    """Times phases by the host's clock. A GPU's ledger replaces the clock with its own."""

    def __init__(self) -> None:
        self.is_open = False
        self._phase: str | None = None
        self._began: Any = None
        self._readings: list[tuple[str, Any, Any]] = []
        self._intervals: list[Interval] = []
        self._bytes: Counter[str] = Counter()
        self.received_bytes = 0  # from other devices

    def _now(self) -> Any:
        return time.perf_counter()

    def _interval(self, phase: str, began: Any, ended: Any) -> Interval:
        return Interval(phase, began, ended)

    def phase(self, name: str | None) -> AbstractContextManager[None]:
        """Book the block under `name`. None stops the clock, for work such as compiling."""
        return self._booked(name) if self.is_open else _UNBOOKED

    @contextmanager
    def _booked(self, name: str | None) -> Iterator[None]:
        outer = self._switch(name)
        try:
            yield
        finally:
            self._switch(outer)

    def _switch(self, name: str | None) -> str | None:
        previous = self._phase
        if name != previous:
            now = self._now()
            if previous is not None:
                self._readings.append((previous, self._began, now))
            if len(self._readings) > _MOST_READINGS:
                self.intervals()
            self._phase, self._began = name, now
        return previous

    def moved(self, count: int) -> None:
        """Book the bytes that a pass read and wrote."""
        if self._phase is not None:
            self._bytes[self._phase] += count

    def reset(self, *, is_open: bool) -> None:
        """Forget all costs. A closed ledger books none, and so costs no time itself."""
        self.is_open = is_open
        self._readings, self._intervals = [], []
        self._bytes.clear()
        self.received_bytes = 0

    def intervals(self) -> list[Interval]:
        self._intervals += [self._interval(*reading) for reading in self._readings]
        self._readings.clear()
        return self._intervals

    def costs(self) -> dict[str, Cost]:
        seconds: defaultdict[str, float] = defaultdict(float)
        for name, start, end in self.intervals():
            seconds[name] += end - start
        return {name: Cost(spent, self._bytes[name]) for name, spent in seconds.items()}
