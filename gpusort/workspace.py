"""Where a job's rows lie while the devices find their order."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from gpusort import engine
from gpusort.devices import DeviceGroup
from gpusort.engine.host_ties import HostOrder
from gpusort.engine.ranking import Ties, settle
from gpusort.formats.dataset import Dataset, Input, Order, ensure_room
from gpusort.formats.readers import read_dataset
from gpusort.keys import Array
from gpusort.report import Metrics
from gpusort.spec import FormatName, SortSpec

_ORDER_BYTES = 24  # for each row, at least: its word, and its place before and after a round


class Workspace(ABC):
    def __init__(self, group: DeviceGroup, spec: SortSpec) -> None:
        self.group, self.spec = group, spec
        self.rounds: list[Metrics] = []

    @abstractmethod
    def read(self, format_name: FormatName, inputs: Sequence[Input]) -> Dataset: ...

    @abstractmethod
    def order(self, dataset: Dataset) -> Order:
        """The rows of the result, after `unique` and `limit`."""

    def _settle(self, ties: Ties, dataset: Dataset) -> None:
        fields = [field for key in dataset.keys for field in key.fields]
        settle(ties, fields, finds_ties=self.spec.unique)

    def _argsort_into(self, source: engine.Source, sink: engine.Sink) -> None:
        request = engine.Request(indices=True, device_count=self.spec.device_count)
        self.rounds.append(
            engine.measured_sort(self.group, source, sink, request, baseline=self.spec.baseline)
        )


class HostWorkspace(Workspace):
    """The devices get only words, and give back row numbers."""

    def read(self, format_name: FormatName, inputs: Sequence[Input]) -> Dataset:
        return read_dataset(format_name, inputs, self.spec)

    def order(self, dataset: Dataset) -> Order:
        ensure_room(_ORDER_BYTES * dataset.rows, "The order of the rows")
        order = HostOrder(dataset.rows, self._argsort)
        self._settle(order.all_tied(), dataset)
        return order.result(unique=self.spec.unique, limit=self.spec.limit)

    def _argsort(self, words: Array) -> Array:
        sink = engine.ArraySink(words.size, np.dtype(np.int64))
        self._argsort_into(engine.HostSource.of(words), sink)
        return sink.array
