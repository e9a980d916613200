"""The same job on more and more of a service's workers."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gpusort.client import Client
from gpusort.errors import GpusortError, OptionError
from gpusort_app.bench.settings import WorkerBenchSettings
from gpusort_app.bench.study import usual_counts


class WorkerPoint(NamedTuple):
    """The median job on so many workers. Its ideal is perfect scaling from the fewest."""

    workers: int
    seconds: float
    bytes_per_second: float
    ideal_seconds: float

    @property
    def efficiency(self) -> float:
        return self.ideal_seconds / self.seconds


class WorkerStudy:
    def __init__(self, client: Client, settings: WorkerBenchSettings, repeats: int) -> None:
        self._client, self._job, self._repeats = client, settings.job, repeats
        workers = client.workers()
        self.counts = sorted(set(settings.worker_counts or usual_counts(max(1, len(workers)))))
        if self.counts[-1] > len(workers):
            raise OptionError(
                f"The service has {len(workers)} worker(s), too few for a count of "
                f"{self.counts[-1]}. Ask for fewer, or start more."
            )
        hosts = len({worker["host"] for worker in workers})
        models = sorted({device["model"] for worker in workers for device in worker["devices"]})
        self.hardware = f"{len(workers)} worker(s) on {hosts} host(s), with {', '.join(models)}"
        self.points: list[WorkerPoint] = []

    def run(self, tell: Callable[[str], None]) -> None:
        for count in self.counts:
            tell(f"The job on {count} worker(s)")
            runs = sorted(self._sort(count) for _ in range(self._repeats))
            seconds, speed = runs[len(runs) // 2]
            first = self.points[0].seconds if self.points else seconds
            self.points.append(WorkerPoint(count, seconds, speed, first * self.counts[0] / count))

    def as_json(self) -> dict[str, object]:
        points = [own._asdict() | {"efficiency": own.efficiency} for own in self.points]
        return {"hardware": self.hardware, "job": self._job, "worker_scaling": points}

    def _sort(self, count: int) -> tuple[float, float]:
        options: dict[str, Any] = self._job | {"worker_count": count, "overwrite": True}
        job = self._client.wait(self._client.submit(**options))
        if causes := [attempt["cause"] for attempt in job["history"] if attempt["cause"]]:
            raise GpusortError(f"The job's time would mislead: {causes[0]}. Try another job.")
        whole = job["metrics"]["whole_job"]
        return whole["seconds"], whole["bytes_per_second"]
