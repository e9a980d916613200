"""One sort of files under way: what it was asked, and what it has made so far."""

import time
from collections.abc import Sequence

from gpusort import formats
from gpusort.devices import DeviceGroup
from gpusort.formats.dataset import Input
from gpusort.report import FileReport, InputInfo, KeyInfo, Metrics, Progress
from gpusort.spec import SortSpec


class Sorting:
    def __init__(
        self, given: Sequence[Input], spec: SortSpec, group: DeviceGroup, progress: Progress | None
    ) -> None:
        self._began = time.perf_counter()
        self.format, self.spec, self.group = formats.format_of(spec, *given[0]), spec, group
        self.progress: Progress = progress or (lambda phase, fraction: None)
        self.input_bytes = sum(source.path.stat().st_size for source in given)
        self.result_bytes = self.result_rows = self.spilled_bytes = 0

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    def report(self, rows: int, keys: list[KeyInfo], metrics: Metrics) -> FileReport:
        metrics["spilled_bytes"] += self.spilled_bytes
        return FileReport(
            input=InputInfo(format=self.format, bytes=self.input_bytes, rows=rows, keys=keys),
            result_bytes=self.result_bytes,
            result_rows=self.result_rows,
            metrics=metrics,
        )
