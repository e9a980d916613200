"""A job whose rows lie on the first of its devices. All of them sort each round's words."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from gpusort import engine
from gpusort.devices import Buffer, Device, DeviceGroup
from gpusort.devices.cuda.context import CudaContext
from gpusort.engine.ends import Tick
from gpusort.engine.metrics import lone_work
from gpusort.engine.ranking import settle
from gpusort.engine.verify import dropped_too_much, failure
from gpusort.formats import readers
from gpusort.formats.arrow import ArrowFile
from gpusort.formats.dataset import Dataset, Input, Order
from gpusort.formats.parquet.file import ParquetFile
from gpusort.formats.rows import FixedRows, RowFiles
from gpusort.formats.text.records import Records
from gpusort.keys import KeyType, unsigned
from gpusort.keys.fields import Field, all_fields
from gpusort.resident import arrays, csv, json, lines
from gpusort.resident.candidates import Comparer
from gpusort.resident.columns import new_column
from gpusort.resident.columns.encoding import encode
from gpusort.resident.fields import uploaded_key
from gpusort.resident.records import ResidentRecords, ResidentRows
from gpusort.resident.text import IrregularError, ResidentText
from gpusort.resident.ties import GpuOrder, ResidentOrder
from gpusort.spec import FormatName, SortSpec
from gpusort.workspace import Workspace

_OnHost = TypeVar("_OnHost", FixedRows, Records)

_DENSER = 4  # a sample that is not sorted costs less, and its bound is looser

_TEXT_READERS: dict[FormatName, Callable[[ResidentText, SortSpec], ResidentRecords]] = {
    "csv": csv.read_csv,
    "tsv": partial(csv.read_csv, delimiters="\t"),
    "lines": lines.read_lines,
    "jsonl": json.read_json_lines,
    "json": json.read_json,
}


class GpuWorkspace(Workspace):
    """Use it with the first device active."""

    def __init__(self, group: DeviceGroup, spec: SortSpec) -> None:
        super().__init__(group, spec)
        assert isinstance(group.devices[0], CudaContext)
        self._gpu, self._clock = group.devices[0], ExitStack()
        self._gpu.ledger.reset(is_open=False)

    def read(self, format_name: FormatName, inputs: Sequence[Input]) -> Dataset:
        gpu, spec = self._gpu, self.spec
        if format_name == "parquet":
            room = self.group.limits.host_bytes()
            return ParquetFile(inputs, spec, partial(new_column, gpu), encode, room)
        if format_name == "arrow":
            return ArrowFile(inputs, spec, partial(new_column, gpu))
        if format_name in _TEXT_READERS:
            return self._read_text(format_name, inputs)
        if (files := RowFiles(format_name, inputs, spec)).plain_keys:
            return ResidentRows.read(gpu, files)
        rows = files.read()
        return ResidentRows.of(gpu, rows) if rows.block.size else self._keeping_rows(rows)

    def _keeping_rows(self, dataset: _OnHost) -> _OnHost:
        """Only its keys go to the GPU."""
        return replace(dataset, keys=[uploaded_key(self._gpu, key) for key in dataset.keys])

    def _read_text(self, format_name: FormatName, inputs: Sequence[Input]) -> Dataset:
        spec, read_on_host = self.spec, partial(readers.read_text, format_name)
        text = readers.load_text(format_name, inputs, spec)
        if spec.encoding:  # the result must pass through the host's codec
            return self._keeping_rows(read_on_host(text, spec))
        resident = ResidentText(self._gpu, text)
        with suppress(IrregularError):
            return _TEXT_READERS[format_name](resident, spec)
        return resident.adopt(read_on_host(text, spec))

    def order(self, dataset: Dataset) -> Order:
        with self._clock:
            self._start_clock()
            fields, size = all_fields(dataset.keys), dataset.rows
            if sample := self._sample(size):
                comparer = Comparer(self._gpu, fields, size)
                if first := self._first_rows(comparer, fields, sample):
                    return _checked(*first, comparer)
            order = self._order_of(size, fields, produces=True)
            self._stop_clock()
        return order.result(unique=self.spec.unique, limit=self.spec.limit)

    def part(self, order: Order, span: slice) -> Order:
        assert isinstance(order, ResidentOrder)
        return ResidentOrder(order.rows.part(span.start, span.stop))

    def _first_rows(
        self, comparer: Comparer, fields: Sequence[Field], sample: range
    ) -> tuple[ResidentOrder, int] | None:
        """The result, and how many rows it passes, with those that `unique` drops. None if the
        sample has too few different keys."""
        limit, unique = self.spec.limit or 0, self.spec.unique
        if not unique and (first := comparer.first_rows(limit, -(-sample.step // _DENSER))):
            self._stop_clock(produced=limit)
            return ResidentOrder(first), limit
        rows = arrays.sequence(self._gpu, len(sample), 0, sample.step)
        best = self._order_of(rows, fields, produces=False).result(unique=unique, limit=limit)
        if best.size < limit:
            return None
        rows = comparer.rows_up_to(best.last)
        rising = arrays.take(rows, self._argsort(rows.viewed_as(unsigned(8))))
        order = self._order_of(rising, fields, produces=True)
        self._stop_clock()
        if (result := order.result(unique=unique, limit=limit)).size < limit:
            raise dropped_too_much()
        return result, order.rows_before(limit - 1, unique=unique) + 1

    def _order_of(self, rows: Buffer | int, fields: Sequence[Field], *, produces: bool) -> GpuOrder:
        """Of these rows, or of all so many."""
        size, chosen = (rows, None) if isinstance(rows, int) else (rows.size, rows)
        order, self._produces = GpuOrder(self._gpu, size, self._argsort), produces
        settle(order.all_tied(chosen), fields, finds_ties=self.spec.unique)
        return order

    def _argsort(self, words: Buffer) -> Buffer:
        moves = self._gpu.allocate(words.size, arrays.INDEX)
        self._stop_clock()
        self._gpu.synchronize()
        ends = _Source(words), _Sink(moves.viewed_as(words.dtype))
        self._add_round(
            engine.measured_sort(self.group, *ends, self._request, baseline=self.spec.baseline)
        )
        self._start_clock()
        return moves

    def _start_clock(self) -> None:
        """What the first device does between the argsorts counts as encoding."""
        self._gpu.ledger.reset(is_open=True)
        self._clock.enter_context(self._gpu.ledger.phase("encode"))

    def _stop_clock(self, produced: int = 0) -> None:
        self._clock.close()
        self.rounds.add(lone_work(self.group, produced), produces=True)
        self._gpu.ledger.reset(is_open=False)


def _checked(first: ResidentOrder, passed: int, comparer: Comparer) -> ResidentOrder:
    if not comparer.are_in_order(first.rows):
        raise failure("its rows are out of order")
    if comparer.count_up_to(first.last) != passed:
        raise dropped_too_much()
    return first


@dataclass(frozen=True)
class _Source:
    words: Buffer

    @property
    def key_type(self) -> KeyType:
        return KeyType(self.words.dtype)

    @property
    def rows(self) -> int:
        return self.words.size

    def load(self, device: Device, start: int, stop: int, tick: Tick) -> Buffer:
        shard = self.words.part(start, stop)
        if device is shard.owner:
            return replace(shard, borrowed=True)
        copy = device.allocate(shard.size, shard.dtype)
        device.fetch(shard, copy)
        return copy


class _Sink(engine.Sink):
    def __init__(self, moves: Buffer) -> None:
        self._moves = moves

    def window(self, device: Device, start: int, stop: int) -> Buffer | None:
        return self._moves.part(start, stop) if device is self._moves.owner else None

    def store(self, device: Device, start: int, share: Buffer, tick: Tick) -> None:
        own, target = arrays.gpu_of(share), self._moves.part(start, start + share.size)
        own.transfer(own.view(share), arrays.gpu_of(target).view(target))
