"""Where Arrow's record batches come from: an IPC file or stream, or a table in memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpusort.formats.arrow_messages import batch_sizes, codec_of, is_file, record_batches, schema_of
from gpusort.formats.base import Job
from gpusort.formats.input import Input
from gpusort.formats.pandas_metadata import RowLabels
from gpusort.formats.sink import Sink
from gpusort.formats.table_errors import reading
from gpusort.memory.heap import forget_pages
from gpusort.parallel import in_parallel, spans

_READ_AT_ONCE = 2**24


class ArrowInput(ABC):
    source: Input
    schema: pa.Schema
    size: int  # of its batches, uncompressed
    is_file = True  # and no stream
    codec: str | None = None
    labels: RowLabels | None = None

    @abstractmethod
    def batches(self) -> Iterator[pa.RecordBatch]: ...

    @abstractmethod
    def forget(self) -> None:
        """Give back the memory that reading some batches has taken."""

    def count_rows(self) -> int:
        rows = 0
        for batch in self.batches():
            rows += len(batch)
            self.forget()
        return rows


class TableInMemory(ArrowInput):
    def __init__(self, table: pa.Table, name: str) -> None:
        self.source = Input(Path(), name)  # which only names it, and is never opened
        self._table, self.schema, self.size = table, table.schema, table.nbytes

    def batches(self) -> Iterator[pa.RecordBatch]:
        yield from self._table.to_batches()

    def forget(self) -> None:
        """The memory is the caller's."""


class ArrowFile(ArrowInput):
    """A record batch may be a whole file, so a large file is mapped, and copied from in slices."""

    def __init__(self, source: Input, job: Job) -> None:
        self.source, size = source, source.size
        # A mapped file that is truncated kills the process, so only a large one is mapped.
        self._is_mapped = not job.store.hold_input(size)
        self._data = _mapped(source) if self._is_mapped else _read_whole(source, size)
        with reading(source, "an Arrow"):
            self.schema = schema_of(self._data)
            self.is_file, self.codec = is_file(self._data), codec_of(self._data)
        if self.codec:
            self._decompress(job)
        self.size = self._data.size

    def batches(self) -> Iterator[pa.RecordBatch]:
        self.source.check_unchanged()
        with reading(self.source, "an Arrow"):
            for batch in record_batches(self._data):
                batch.validate()
                yield batch
                del batch

    def forget(self) -> None:
        """The mapped pages that were read count as resident memory until then."""
        if self._is_mapped:
            forget_pages(self._data.address, self._data.size)

    def _decompress(self, job: Job) -> None:
        """Once, into a file of the job's own, since a compressed batch cannot be sliced."""
        with reading(self.source, "an Arrow"):
            for _, size in batch_sizes(self._data):
                self.forget()
                if size > job.store.host.capacity // 2:
                    what = f"{self.source.name!r} has a compressed record batch that"
                    raise job.store.refusal(what, 2 * size)
        file = job.store.unpack([])
        sink = Sink(lambda data: job.store.unpack([data], file))
        with pa.ipc.new_stream(sink, self.schema) as writer:
            for batch in self.batches():
                job.meter.report("read", 0)
                with reading(self.source, "an Arrow"):
                    batch.validate(full=True)
                writer.write_batch(batch)
                del batch
                self.forget()
        self._data, self._is_mapped = _mapped(Input(file.path, self.source.name)), True


def _mapped(source: Input) -> pa.Buffer:
    """The buffer keeps the mapping, and no descriptor stays open."""
    with source.pinned() as path, pa.memory_map(bytes(path)) as file:
        return file.read_buffer()


def _read_whole(source: Input, size: int) -> pa.Buffer:
    data = np.empty(size, np.uint8)
    in_parallel(lambda span: source.read_into(span.start, data[span]), spans(size, _READ_AT_ONCE))
    return pa.py_buffer(data)
