"""Where a device's time went, and how many bytes its passes moved."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

_UNBOOKED = nullcontext()


class Cost(NamedTuple):
    seconds: float = 0.0
    bytes: int = 0


class Ledger:
    """Times phases by the host's clock. A GPU's ledger replaces the clock with its own."""

    def __init__(self) -> None:
        self.is_open = False
        self._phase: str | None = None
        self._began: Any = None
        self._spans: list[tuple[str, Any, Any]] = []
        self._bytes: Counter[str] = Counter()
        self.received_bytes = 0  # from other devices

    def _now(self) -> Any:
        return time.perf_counter()

    def _seconds(self, began: Any, ended: Any) -> float:
        return float(ended - began)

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
                self._spans.append((previous, self._began, now))
            self._phase, self._began = name, now
        return previous

    def moved(self, count: int) -> None:
        """Book the bytes that a pass read and wrote."""
        if self._phase is not None:
            self._bytes[self._phase] += count

    def reset(self, *, is_open: bool) -> None:
        """Forget all costs. A closed ledger books none, and so costs no time itself."""
        self.is_open = is_open
        self._spans.clear()
        self._bytes.clear()
        self.received_bytes = 0

    def costs(self) -> dict[str, Cost]:
        seconds: defaultdict[str, float] = defaultdict(float)
        for name, began, ended in self._spans:
            seconds[name] += self._seconds(began, ended)
        return {name: Cost(spent, self._bytes[name]) for name, spent in seconds.items()}
