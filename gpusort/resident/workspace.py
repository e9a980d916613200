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
from gpusort.formats import readers
from gpusort.formats.arrow import ArrowFile
from gpusort.formats.dataset import Dataset, Input, Order
from gpusort.formats.parquet.file import ParquetFile
from gpusort.formats.rows import FixedRows
from gpusort.formats.text.records import Records
from gpusort.keys import KeyType
from gpusort.keys.fields import all_fields
from gpusort.resident import arrays, csv, json, lines
from gpusort.resident.columns import new_column
from gpusort.resident.columns.encoding import encode
from gpusort.resident.fields import uploaded_key
from gpusort.resident.records import ResidentRecords, ResidentRows, read_records
from gpusort.resident.text import IrregularError, ResidentText
from gpusort.resident.ties import GpuOrder, ResidentOrder
from gpusort.spec import FormatName, SortSpec
from gpusort.workspace import Workspace

_OnHost = TypeVar("_OnHost", FixedRows, Records)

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
        self._gpu = group.devices[0]
        self._gpu.ledger.reset(is_open=False)

    def read(self, format_name: FormatName, inputs: Sequence[Input]) -> Dataset:
        gpu, spec = self._gpu, self.spec
        if format_name == "parquet":
            return ParquetFile(inputs, spec, partial(new_column, gpu), encode)
        if format_name == "arrow":
            return ArrowFile(inputs, spec, partial(new_column, gpu))
        if format_name in _TEXT_READERS:
            return self._read_text(format_name, inputs)
        if format_name == "records" and not any(key.collates for key in spec.by or ()):
            return read_records(gpu, inputs, spec)
        rows = readers.read_dataset(format_name, inputs, spec)
        assert isinstance(rows, FixedRows)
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
        """What the first device does between the argsorts counts as encoding."""
        gpu, clock = self._gpu, ExitStack()

        def start_clock() -> None:
            gpu.ledger.reset(is_open=True)
            clock.enter_context(gpu.ledger.phase("encode"))

        def stop_clock() -> None:
            clock.close()
            self.rounds.add(lone_work(self.group))

        def argsort(words: Buffer) -> Buffer:
            moves = gpu.allocate(words.size, arrays.INDEX)
            stop_clock()
            gpu.synchronize()
            ends, baseline = (
                (_Source(words), _Sink(moves.viewed_as(words.dtype))),
                self.spec.baseline,
            )
            self._add_round(
                engine.measured_sort(self.group, *ends, self._request, baseline=baseline)
            )
            start_clock()
            return moves

        with clock:
            start_clock()
            order = GpuOrder(gpu, dataset.rows, argsort)
            settle(order.all_tied(), all_fields(dataset.keys), finds_ties=self.spec.unique)
            stop_clock()
        gpu.ledger.reset(is_open=False)
        return order.result(unique=self.spec.unique, limit=self.spec.limit)

    def part(self, order: Order, span: slice) -> Order:
        assert isinstance(order, ResidentOrder)
        return ResidentOrder(order.rows.part(span.start, span.stop))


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
