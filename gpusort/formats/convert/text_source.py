"""What the columns of CSV and of JSON share: their records are parsed again, on the host."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from gpusort.batches import Batch
from gpusort.batches.lane import offsets_from_zero
from gpusort.by import SortKey
from gpusort.devices import Buffer, Device
from gpusort.formats.base import Job
from gpusort.formats.convert.source import Source
from gpusort.formats.text.blocks import Block
from gpusort.formats.text.parser import excerpt_of
from gpusort.formats.text.reader import TextReader
from gpusort.keys import Array
from gpusort.parallel import Task, within
from gpusort.spec import FormatName
from gpusort.text.dialect import Frame
from gpusort.text.source import Excerpt

T = TypeVar("T")

_VALUE_BYTES = 9  # of a number or an offset, with its null flag


class Records(NamedTuple):
    """Sorted records, end to end."""

    data: Array
    offsets: Array  # from 0


class TextSource(Source[Records]):
    def __init__(self, reader: TextReader, job: Job) -> None:
        super().__init__(reader.dialect.name, job)
        self._reader = reader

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
        schema = self.schema()
        return self.convert(
            batch, device, threads, lambda piece: pa.record_batch(self.values(piece), schema=schema)
        )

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

    def _survey(self, examine: Callable[[Block, Excerpt], T]) -> Iterator[T]:
        """A pass over the input, on all the host's threads."""
        job, reader = self.job, self._reader

        def examined(block: Block) -> T:
            job.meter.report("read", 1)  # which is also how a job is stopped
            with job.timeline.span("read"):
                return examine(block, excerpt_of(block, reader.dialect))

        tasks = (Task(block.parsing_bytes, partial(examined, block)) for block in reader.blocks)
        return within(job.store.host.for_tasks, tasks, job.store.host_threads)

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
