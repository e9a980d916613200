"""Arrow's IPC file and stream."""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from gpusort.formats import table
from gpusort.formats.arrow_messages import codec_of, is_file, open_reader
from gpusort.formats.columns import NewColumn, as_type
from gpusort.formats.dataset import Input, Order, Piece, read_bytes
from gpusort.formats.table import Part, Table, common_schema, reading
from gpusort.parallel import spans
from gpusort.spec import SortSpec


class ArrowWriter(NamedTuple):
    schema: pa.Schema
    is_file: bool
    codec: str | None

    @classmethod
    def like(cls, data: pa.Buffer) -> "ArrowWriter":
        return cls(open_reader(data).schema, is_file(data), codec_of(data))

    def encode(self, wide: pa.RecordBatch) -> pa.RecordBatch:
        columns = list(map(as_type, wide.columns, self.schema.types))
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def pieces(self, batches: Iterable[tuple[pa.RecordBatch, int]]) -> Iterator[Piece]:
        sink, new = _Tap(), pa.ipc.new_file if self.is_file else pa.ipc.new_stream
        options = pa.ipc.IpcWriteOptions(compression=self.codec)
        with new(sink, self.schema, options=options) as writer:
            for batch, rows in batches:
                writer.write_batch(batch)
                yield from sink.drain(rows)
        yield from sink.drain(0)


class ArrowFile(Table):
    def __init__(self, inputs: Sequence[Input], spec: SortSpec, new_column: NewColumn) -> None:
        tables = []
        for source in reversed(inputs):  # so that the result takes after the first
            data = pa.py_buffer(read_bytes(source))
            with reading(source, "an Arrow"):
                tables.append(open_reader(data).read_all())
                tables[-1].validate(full=True)  # offsets are trusted from here on
                self._writer = ArrowWriter.like(data)
        tables.reverse()
        schema = common_schema(inputs, [own.schema for own in tables])
        super().__init__(inputs[0].name, schema, spec)
        slices = [own[span] for own in tables for span in spans(len(own), table.BATCH_ROWS)]
        self.load([Part(len(own), own.column) for own in slices], schema, new_column)

    def pieces(self, order: Order) -> Iterator[Piece]:
        def encode(span: slice) -> pa.RecordBatch:
            return self._writer.encode(self.batch(order, span, range(len(self.schema))))

        return self._writer.pieces(self.in_batches(order, encode))


class _Tap(io.RawIOBase):
    """Collects what a writer writes, without copying its buffers."""

    def __init__(self) -> None:
        self._written: list[object] = []

    def writable(self) -> bool:
        return True

    def write(self, data: object) -> int:
        self._written.append(data)
        return memoryview(data).nbytes  # type: ignore[arg-type]

    def drain(self, rows: int) -> Iterator[Piece]:
        written, self._written = self._written, []
        yield from ((data, 0) for data in written)
        yield b"", rows
