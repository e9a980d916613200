"""An Arrow IPC file or stream, from the rows of any table."""

import io
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import pyarrow as pa

from gpusort.batches import Batch
from gpusort.devices import Buffer, Device
from gpusort.formats.base import Writer
from gpusort.formats.convert.source import Source
from gpusort.formats.output import Output
from gpusort.formats.row_groups import group_limits


class ArrowWriter(Writer):
    def __init__(
        self,
        source: Source[Any],
        *,
        is_file: bool,
        codec: str | None = None,
        input_groups: Iterable[int] = (),
    ) -> None:
        """The `codec` is the default. `input_groups` are the rows in those of the first input."""
        spec, self._source, self._is_file = source.job.spec, source, is_file
        codec = spec.compression or codec
        self._options = pa.ipc.IpcWriteOptions(compression=None if codec == "none" else codec)
        self.group_rows, self.group_bytes = group_limits(spec, input_groups)

    @property
    def host_copies(self) -> int:
        return self._source.copies_as_table()

    def encode(self, batch: Batch[Buffer], device: Device, threads: int) -> pa.RecordBatch:
        """Arrow's own threads compress it as it is written, when its dictionaries are settled."""
        return self._source.record_batch(batch, device, threads)

    def size_of(self, encoded: pa.RecordBatch) -> int:
        counter = pa.MockOutputStream()
        with pa.ipc.new_stream(counter, encoded.schema, options=self._options) as writer:
            writer.write_batch(encoded)
        return int(counter.size() - encoded.schema.serialize().size)

    def write(self, output: Output, encoded: Iterable[tuple[pa.RecordBatch, int]]) -> None:
        new = pa.ipc.new_file if self._is_file else pa.ipc.new_stream
        sink, options = Sink(output.append), self._options
        with ExitStack() as stack:
            writer = None
            for batch, _ in encoded:  # the schema is final only once the first has come
                writer = writer or stack.enter_context(new(sink, batch.schema, options=options))
                writer.write_batch(batch)
                del batch  # before the next is made
            if writer is None:
                new(sink, self._source.schema(), options=options).close()


class Sink(io.RawIOBase):
    """Passes on what a writer writes, without copying its buffers."""

    def __init__(self, append: Callable[[Any], object]) -> None:
        self._append = append

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._append(data)
        return memoryview(data).nbytes
