"""When the host and each device did what."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import TypeAlias, TypeVar

from gpusort.devices.ledger import Cost, Interval
from gpusort.report import Span

K = TypeVar("K")

MOST_SPANS = 400

_NEAR = 1 / 1000  # of the job: spans with a shorter gap are one to the eye

Stretch: TypeAlias = tuple[float, float]


class Timeline:
    """The host's part. Any thread may add to it."""

    def __init__(self) -> None:
        self.began = time.perf_counter()
        self._stretches: defaultdict[str, list[Stretch]] = defaultdict(list)
        self._bytes: Counter[str] = Counter()
        self._stages = [("read", self.began)]
        self._lock = threading.Lock()

    @contextmanager
    def span(self, phase: str, size: int = 0) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.add(Interval(phase, start, time.perf_counter()))
            self.moved(phase, size)

    def add(self, interval: Interval) -> None:
        with self._lock:
            self._stretches[interval.phase].append((interval.start, interval.end))

    def moved(self, phase: str, size: int) -> None:
        with self._lock:
            self._bytes[phase] += size

    def begin_stage(self, phase: str) -> None:
        """From now on, whatever time no span accounts for goes to this phase of the host."""
        self._stages.append((phase, time.perf_counter()))

    def seconds_in(self, *phases: str) -> float:
        """The time in which at least one thread was in one of them."""
        return covered(own for phase in phases for own in self._stretches.get(phase, ()))

    def costs(self) -> dict[str, Cost]:
        return {name: Cost(self.seconds_in(name), self._bytes[name]) for name in self._stretches}

    def close(self, devices: Iterable[Sequence[Interval]]) -> float:
        """Account for the time between all spans, and return the job's seconds."""
        ended = time.perf_counter()
        busy = [own for stretches in self._stretches.values() for own in stretches]
        busy += [(own.start, own.end) for intervals in devices for own in intervals]
        busy = _joined([(self.began, self.began), *busy, (ended, ended)], 0)
        stages = list(pairwise([*self._stages, ("", ended)]))
        for (_, gap_start), (gap_end, _) in pairwise(busy):
            for (phase, start), (_, end) in stages:
                if max(start, gap_start) < min(end, gap_end):
                    self.add(Interval(phase, max(start, gap_start), min(end, gap_end)))
        return ended - self.began

    def spans(self, devices: Mapping[str, Sequence[Interval]], seconds: float) -> list[Span]:
        lanes: defaultdict[tuple[str, str | None], list[Stretch]] = defaultdict(list)
        for phase, stretches in self._stretches.items():
            lanes[phase, None] = list(stretches)
        for name, intervals in devices.items():
            for phase, start, end in intervals:
                lanes[phase, name].append((start, end))

        def since_start(moment: float) -> float:
            return min(seconds, max(0.0, round(moment - self.began, 6)))

        spans = [
            Span(phase=phase, device=device, start=since_start(start), end=since_start(end))
            for (phase, device), stretches in few_enough(lanes, seconds).items()
            for start, end in stretches
        ]
        return sorted(spans, key=lambda span: span["start"])


def few_enough(lanes: Mapping[K, list[Stretch]], seconds: float) -> dict[K, list[Stretch]]:
    """For a job of so many seconds. Near stretches of one lane are joined, as far as need be."""
    near = _NEAR * seconds
    while True:
        lanes = {lane: _joined(stretches, near) for lane, stretches in lanes.items()}
        if sum(map(len, lanes.values())) <= max(MOST_SPANS, len(lanes)):
            return lanes
        near *= 1.5


def covered(stretches: Iterable[Stretch]) -> float:
    return sum(end - start for start, end in _joined(stretches, 0))


def _joined(stretches: Iterable[Stretch], near: float) -> list[Stretch]:
    joined: list[Stretch] = []
    for start, end in sorted(stretches):
        if joined and start <= joined[-1][1] + near:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
