"""Which sorts a study runs, and what their times say about scaling."""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import NamedTuple

import numpy as np

from gpusort import words
from gpusort.devices import DeviceGroup
from gpusort.errors import OptionError
from gpusort.keys import KeyType
from gpusort.report import DeviceInfo, Metrics
from gpusort_app.bench.settings import Algorithm, BenchSettings

_SIZES = 6  # each a quarter of the next
_PATIENCE_SECONDS = 1.0  # after which a case is not repeated again


class Case(NamedTuple):
    algorithm: Algorithm
    devices: int
    keys: int


@dataclass(frozen=True)
class Point:
    """A case's median sort. `seconds` is a job's sort_seconds; `wall_seconds` is all of it."""

    algorithm: Algorithm
    devices: int
    keys: int
    repeats: int
    seconds: float
    wall_seconds: float
    keys_per_second: float
    bytes_moved: int
    bandwidth_bytes_per_second: float
    bandwidth_fraction: float


class Scaling(NamedTuple):
    """A point, beside the times that perfect scaling from the fewest devices would give."""

    point: Point
    ideal_seconds: float
    ideal_wall_seconds: float

    @classmethod
    def of(cls, point: Point, first: Point, speed_up: float) -> "Scaling":
        return cls(point, first.seconds / speed_up, first.wall_seconds / speed_up)

    @property
    def efficiency(self) -> float:
        return self.ideal_seconds / self.point.seconds

    @property
    def wall_efficiency(self) -> float:
        return self.ideal_wall_seconds / self.point.wall_seconds


class Study:
    def __init__(self, group: DeviceGroup, settings: BenchSettings) -> None:
        self.devices: list[DeviceInfo] = group.describe()
        self.algorithms = list(dict.fromkeys(settings.algorithm))
        self.dtype = settings.dtype
        self.counts = _device_counts(settings.device_counts, len(self.devices))
        self.points: dict[Case, Point] = {}
        self._group, self._repeats = group, settings.repeats
        self._key_type = KeyType(np.dtype(settings.dtype))
        # Strong scaling needs the largest sort to fit on the fewest devices.
        fitting = words.most_rows(group, self.counts[0], self._key_type)
        largest = min(settings.max_keys or self._usual_size(), fitting)
        self.sizes = sorted({max(1, largest >> 2 * step) for step in range(_SIZES)})

    @property
    def hardware(self) -> str:
        first, count = self.devices[0], len(self.devices)
        return {
            "gpu": f"{count} x {first['model']}",
            "slice": f"{count} slices of one GPU, sharing its memory: each {first['model']}",
            "cpu": f"{count} CPU threads, no GPU",
        }[first["kind"]]

    @property
    def unit(self) -> str:
        return {"gpu": "GPUs", "slice": "slices", "cpu": "CPU threads"}[self.devices[0]["kind"]]

    def cases(self) -> list[Case]:
        return [
            Case(algorithm, count, keys)
            for algorithm in self.algorithms
            for count in self.counts
            for keys in sorted({*self.sizes, self._weak_size(count)})
        ]

    def run(self, watch: Callable[[Sequence[Case]], Iterable[Case]] = iter) -> None:
        for algorithm in self.algorithms:  # compile, load, and fail early
            self._sort(Case(algorithm, self.counts[-1], self.sizes[0]))
        for case in watch(self.cases()):
            self.points[case] = self._measure(case)

    def by_size(self, algorithm: Algorithm, count: int) -> list[Point]:
        return [self.points[Case(algorithm, count, keys)] for keys in self.sizes]

    def strong_scaling(self, algorithm: Algorithm) -> list[Scaling]:
        """The same keys on more and more devices."""
        points = [self.points[Case(algorithm, count, self.sizes[-1])] for count in self.counts]
        return [Scaling.of(point, points[0], point.devices / self.counts[0]) for point in points]

    def weak_scaling(self, algorithm: Algorithm) -> list[Scaling]:
        """The same keys for each device."""
        points = [self.points[Case(algorithm, n, self._weak_size(n))] for n in self.counts]
        return [Scaling.of(point, points[0], 1) for point in points]

    def as_json(self) -> dict[str, object]:
        def listed(scaling: Callable[[Algorithm], list[Scaling]]) -> list[dict[str, object]]:
            return [
                asdict(row.point)
                | {
                    "ideal_seconds": row.ideal_seconds,
                    "efficiency": row.efficiency,
                    "wall_efficiency": row.wall_efficiency,
                }
                for algorithm in self.algorithms
                for row in scaling(algorithm)
            ]

        return {
            "gpusort": version("gpusort"),
            "hardware": self.hardware,
            "device_kind": self.devices[0]["kind"],
            "devices": self.devices,
            "dtype": self.dtype,
            "points": [asdict(point) for point in self.points.values()],
            "strong_scaling": listed(self.strong_scaling),
            "weak_scaling": listed(self.weak_scaling),
        }

    def _usual_size(self) -> int:
        if self._group.kind != "cpu":
            return 2**30
        return 2**20 if "classic" in self.algorithms else 2**26

    def _weak_size(self, count: int) -> int:
        return max(1, self.sizes[-1] * count // self.counts[-1])

    def _measure(self, case: Case) -> Point:
        runs = sorted(self._repeated(case), key=lambda metrics: metrics["sort_seconds"])
        median = runs[len(runs) // 2]
        bandwidth, seconds = median["bandwidth_bytes_per_second"], median["sort_seconds"]
        return Point(
            *case,
            repeats=len(runs),
            seconds=seconds,
            wall_seconds=statistics.median(metrics["total_seconds"] for metrics in runs),
            keys_per_second=median["rows_per_second"],
            bytes_moved=round(bandwidth * seconds),
            bandwidth_bytes_per_second=bandwidth,
            bandwidth_fraction=median["bandwidth_fraction"],
        )

    def _repeated(self, case: Case) -> Iterator[Metrics]:
        # A new size has to get its memory from the driver, which only a slow sort can shrug off.
        first = self._sort(case)
        if first["sort_seconds"] > 2 * _PATIENCE_SECONDS:
            yield first
            return
        began = time.perf_counter()
        for _ in range(self._repeats):
            yield self._sort(case)
            if time.perf_counter() - began > _PATIENCE_SECONDS:
                return

    def _sort(self, case: Case) -> Metrics:
        source = words.RandomSource(self._key_type, case.keys)
        request = words.Request(device_count=case.devices, classic=case.algorithm == "classic")
        return words.measured_sort(self._group, source, words.NullSink(), request)


def usual_counts(available: int) -> list[int]:
    return [*(1 << n for n in range(available.bit_length())), available]


def _device_counts(asked: Sequence[int] | None, available: int) -> list[int]:
    counts = sorted(set(asked or usual_counts(available)))
    if counts[-1] > available:
        raise OptionError(
            f"There are {available} device(s), too few for a count of {counts[-1]}. Ask for fewer, "
            "or make more with --devices, as cuda:0/16 and cpu:16 do."
        )
    return counts
