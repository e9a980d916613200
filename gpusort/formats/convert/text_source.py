"""What the columns of CSV and of JSON share: their records are parsed again."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from gpusort.batches import Batch, Lane
from gpusort.batches.columns import as_batch
from gpusort.batches.lane import offsets_from_zero
from gpusort.by import SortKey
from gpusort.devices import Buffer, Device
from gpusort.formats.base import Job
from gpusort.formats.convert.plain_lines import PlainLines, cut_for_device, downloaded
from gpusort.formats.convert.source import Source
from gpusort.formats.text.blocks import Block
from gpusort.formats.text.reader import TextReader
from gpusort.keys import Array
from gpusort.memory.pools import device_pool
from gpusort.parallel import Task, in_parallel, spans, within
from gpusort.spec import FormatName
from gpusort.text.dialect import Frame

T = TypeVar("T")

_VALUE_BYTES = 9  # of a number or an offset, with its null flag
_PLAIN_PIECE = 16  # the room to read plain lines in, by the size of a piece for any parser


class Records(NamedTuple):
    """Sorted records, end to end."""

    data: Array
    offsets: Array  # from 0


class TextSource(Source[Records]):
    _columns: list[int]  # the written ones

    def __init__(self, reader: TextReader, job: Job) -> None:
        super().__init__(reader.dialect.name, job)
        self._reader, self._plain = reader, PlainLines(reader, job)

    @abstractmethod
    def values(self, piece: Records) -> list[pa.Array]:
        """In the schema's types."""

    @abstractmethod
    def own_frame(self) -> Frame:
        """The input's, for only the written columns."""

    @abstractmethod
    def own_records(self, piece: Records) -> pa.Array:
        """Likewise. Each cell keeps its spelling."""

    @abstractmethod
    def _width(self) -> int:
        """How many arrays have an entry for each row."""

    @abstractmethod
    def _column_of_key(self, number: int) -> int | None:
        """Its place among the written ones, if their values are in the key's order."""

    def record_batches(
        self, batch: Batch[Buffer], device: Device, threads: int
    ) -> list[pa.RecordBatch]:
        if self._plain.template is None:
            return self._parsed(batch, device, threads)

        # A GPU takes few pieces, in turn, in the memory that sorting the batch has left free.
        room, at_once = self._reader.weight(batch.rows, batch.nbytes) - batch.nbytes, 1
        if not device.text.joins_blocks:
            room, at_once = min(room // threads, _PLAIN_PIECE * self._piece_bytes), threads
        schema, each = self.schema(), threads // at_once

        def read(piece: Batch[Buffer]) -> list[pa.RecordBatch]:
            if (found := self._plain.read(piece, device, self._columns)) is None:
                return self._parsed(piece, device, each)
            columns = self._finished(found, device, range(len(schema)), each)
            return [pa.record_batch(columns, schema=schema)]

        pieces = cut_for_device(batch, device, room, self._width())
        return [own for made in in_parallel(read, pieces, at_once) for own in made]

    def lanes(self, batch: Batch[Buffer], device: Device, threads: int) -> Batch[Buffer]:
        """For flat columns: the null flags and the values of each, on the device. Only what that
        cannot read passes through the host."""
        found = self._plain.read(batch, device, self._columns) if self._plain.template else None
        lanes: list[Lane[Buffer] | None]
        if found is None:
            places = list(range(len(self._columns)))
            lanes = [None] * (2 * len(self._columns))
            pieces = self.record_batches(batch, device, threads)
            arrays = in_parallel(_joined, pa.Table.from_batches(pieces).columns, threads)
        else:
            places, lanes = self._unfinished(), list(found.lanes)
            arrays = self._finished(found, device, places, threads)
        if places:
            on_host = as_batch(arrays)
            with device.working(None):
                uploaded = iter(device.rows.upload(on_host).lanes)
            for place in places:
                lanes[2 * place : 2 * place + 2] = islice(uploaded, 2)
        return Batch(batch.rows, lanes)

    def _parsed(self, batch: Batch[Buffer], device: Device, threads: int) -> list[pa.RecordBatch]:
        schema = self.schema()
        return self.convert(
            batch, device, threads, lambda piece: pa.record_batch(self.values(piece), schema=schema)
        )

    def _unfinished(self) -> list[int]:
        """The places of the columns that the template takes for text, but that have other types."""
        template = self._plain.template
        assert template is not None
        kinds = zip(self._columns, self.schema().types, strict=True)
        return [n for n, (column, kind) in enumerate(kinds) if template.kinds[column].type != kind]

    def _finished(
        self, found: Batch[Buffer], device: Device, places: Sequence[int], threads: int
    ) -> list[pa.Array]:
        """Some of the columns that were read by the template, on the host and in their types."""
        types, unfinished = self.schema().types, self._unfinished()
        lanes = [lane for place in places for lane in found.lanes[2 * place : 2 * place + 2]]
        kinds = [pa.large_binary() if place in unfinished else types[place] for place in places]
        arrays = dict(zip(places, downloaded(Batch(found.rows, lanes), device, kinds), strict=True))
        for place in arrays.keys() & unfinished:
            cells = arrays[place]
            step = max(1, len(cells) * self._piece_bytes // cells.nbytes)
            parts = [cells[span] for span in spans(len(cells), step)]
            typed = in_parallel(partial(self._from_cells, place), parts, threads)
            arrays[place] = pa.concat_arrays(typed)
        return list(arrays.values())

    def _from_cells(self, place: int, cells: pa.Array) -> pa.Array:
        raise NotImplementedError  # only CSV has types that a template lacks

    def sorted_columns(self) -> list[tuple[int, SortKey]]:
        keys, found = self._reader.dialect.keys, []
        for number in range(len(keys))[self.job.spec.ordering_keys]:
            if keys[number].collates or (column := self._column_of_key(number)) is None:
                break
            found.append((column, keys[number]))
        return found

    def growth(self, *, as_text: bool, row_extra: int = 0) -> float:
        reader = self._reader
        extra = reader.rows * (row_extra + _VALUE_BYTES * self._width())
        return (reader.least_size + extra) / max(1, reader.size)

    def _is_read_like_key(self, number: int, kind: pa.DataType) -> bool:
        """The key 01067 is a number, but its column stays a string."""
        own = "text" if kind == pa.string() else "date" if pa.types.is_temporal(kind) else "number"
        return self._reader.keys[number]["type"] == own

    def _written(self, names: Sequence[str], result_format: FormatName) -> list[int]:
        """An empty input has no names to look for."""
        return self.job.spec.written_columns(names, self.file_name, result_format) if names else []

    def _survey(self, examine: Callable[[Block], T]) -> Iterator[T]:
        """A pass over the input, on all the host's threads. No other block is begun before the
        first one's result is taken, since that suggests a template."""
        job, reader = self.job, self._reader

        def examined(block: Block) -> T:
            job.meter.report("read", 1)  # which is also how a job is stopped
            with job.timeline.span("read"):
                return examine(block)

        room = job.store.host.for_tasks
        if pool := device_pool(job.group, len(job.group.devices), job.store.host):
            room = min(room, pool.capacity // 2)
        for blocks in (reader.blocks[:1], reader.blocks[1:]):
            tasks = (Task(block.parsing_bytes, partial(examined, block)) for block in blocks)
            yield from within(room, tasks, job.store.host_threads)

    def _pieces(self, batch: Batch[Buffer], device: Device, size: int) -> list[tuple[int, Records]]:
        with device.working("format"):
            (lane,) = device.rows.download(Batch(batch.rows, batch.lanes[:1])).lanes
        assert lane is not None
        offsets = offsets_from_zero(lane)
        # Sparse rows take more room as columns than as text.
        weights = offsets + np.arange(offsets.size) * self._width()
        borders = np.unique([*weights.searchsorted(range(0, weights[-1], size)), batch.rows])
        return [
            (
                start,
                Records(
                    lane.data[offsets[start] : offsets[stop]],
                    offsets[start : stop + 1] - offsets[start],
                ),
            )
            for start, stop in pairwise(borders.tolist())
        ]

    def _place(self, row_id: int) -> str:
        return self._reader.place(row_id)


def _joined(column: pa.ChunkedArray) -> pa.Array:
    """Strings get the wide offsets that lanes have."""
    wide = column.cast(pa.large_string()) if column.type == pa.string() else column
    return wide.combine_chunks()
