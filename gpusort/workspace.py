"""Where a job's rows lie while the devices find their order."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import isqrt

import numpy as np

from gpusort import engine
from gpusort.devices import DeviceGroup
from gpusort.engine.host_ties import HostOrder
from gpusort.engine.metrics import Rounds, lone_work
from gpusort.engine.ranking import settle
from gpusort.engine.verify import dropped_too_much
from gpusort.formats.dataset import Dataset, Input, Order
from gpusort.formats.readers import read_dataset
from gpusort.keys import Array
from gpusort.keys.fields import Field, all_fields
from gpusort.keys.table import Columns, compare, fields_of, key_at, key_columns
from gpusort.parallel import in_parallel, spans
from gpusort.report import Metrics
from gpusort.spec import FormatName, SortSpec

_ROWS_FOR_EACH_KEPT = 64  # with fewer, choosing the candidates for a `limit` does not pay


class Workspace(ABC):
    def __init__(self, group: DeviceGroup, spec: SortSpec) -> None:
        self.group, self.spec, self.rounds = group, spec, Rounds()
        self._request = engine.Request(indices=True, device_count=spec.device_count)
        self._produces = True  # whether the next round's rows are those of the result

    @abstractmethod
    def read(self, format_name: FormatName, inputs: Sequence[Input]) -> Dataset: ...

    @abstractmethod
    def order(self, dataset: Dataset) -> Order:
        """The rows of the result, after `unique` and `limit`."""

    @abstractmethod
    def part(self, order: Order, span: slice) -> Order: ...

    def _sample(self, rows: int) -> range:
        """No rows, unless `limit` keeps few. A sample's best rows are worse than the best of all,
        so the last that it keeps is a bound, and only rows up to that one need be sorted."""
        limit = self.spec.limit
        if not limit or rows < _ROWS_FOR_EACH_KEPT * limit:
            return range(0)
        return range(0, rows, isqrt(rows // limit))

    def _add_round(self, metrics: Metrics) -> None:
        self.rounds.add(metrics, produces=self._produces)
        self._produces = False


class HostWorkspace(Workspace):
    """The devices get only words, and give back row numbers."""

    seconds = 0.0  # spent on finding orders

    def read(self, format_name: FormatName, inputs: Sequence[Input]) -> Dataset:
        return read_dataset(format_name, inputs, self.spec)

    def order(self, dataset: Dataset) -> Order:
        if self._sample(dataset.rows):
            return self.order_by_columns(key_columns(dataset.keys, dataset.rows), produces=True)
        return self._order(dataset.rows, all_fields(dataset.keys), produces=True)

    def part(self, order: Order, span: slice) -> Order:
        return order[span]

    def order_by_columns(self, keys: Columns, *, produces: bool) -> Array:
        rows, limit = len(keys[0]), self.spec.limit
        if sample := self._sample(rows):
            best = self._order_of(np.arange(0, rows, sample.step), keys, produces=False)
            if best.size == limit:
                candidates = self._up_to(int(best[-1]), keys)
                order = self._order_of(candidates, keys, produces=produces)
                if order.size < best.size or key_at(keys, best[-1]) < key_at(keys, order[-1]):
                    raise dropped_too_much()
                return order
        return self._order(rows, fields_of(keys), produces=produces)

    def _up_to(self, pivot: int, keys: Columns) -> Array:
        """The rows that do not come after this one. The time is booked as the first device's."""

        def choose(span: slice) -> Array:
            before, ties = compare([own[span] for own in keys], [own[pivot:] for own in keys])
            ties[max(0, pivot + 1 - span.start) :] = False
            chosen: Array = np.flatnonzero(before | ties) + span.start
            return chosen

        device = self.group.devices[0]
        with self.group.lock, device.active():
            device.ledger.reset(is_open=True)
            with device.ledger.phase("split"):
                candidates = np.concatenate(in_parallel(choose, spans(len(keys[0]))))
            self.rounds.add(lone_work(self.group))
        return candidates

    def _order_of(self, rows: Array, keys: Columns, *, produces: bool) -> Array:
        fields = fields_of([column.take(rows) for column in keys])
        return rows[self._order(rows.size, fields, produces=produces)]

    def _order(self, rows: int, fields: Sequence[Field], *, produces: bool) -> Array:
        began = time.perf_counter()
        order, self._produces = HostOrder(rows, self._argsort), produces
        settle(order.all_tied(), fields, finds_ties=self.spec.unique)
        self.seconds += time.perf_counter() - began
        return order.result(unique=self.spec.unique, limit=self.spec.limit)

    def _argsort(self, words: Array) -> Array:
        source, sink = engine.HostSource.of(words), engine.ArraySink(words.size, np.dtype(np.int64))
        self._add_round(
            engine.sort_within_limits(
                self.group, source, sink, self._request, baseline=self.spec.baseline
            )
        )
        return sink.array
