"""Arrow's IPC file and stream."""

import io
import struct
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from gpusort.formats import table
from gpusort.formats.columns import NewColumn, as_type
from gpusort.formats.dataset import Input, Order, Piece, read_bytes
from gpusort.formats.table import Part, Table, common_schema, reading
from gpusort.parallel import spans
from gpusort.spec import SortSpec

_FILE_MAGIC = b"ARROW1\0\0"


class ArrowFile(Table):
    def __init__(self, inputs: Sequence[Input], spec: SortSpec, new_column: NewColumn) -> None:
        tables = []
        for source in reversed(inputs):  # so that the result takes after the first
            data = pa.py_buffer(read_bytes(source))
            self._is_file = data[: len(_FILE_MAGIC)].to_pybytes() == _FILE_MAGIC
            with reading(source, "an Arrow"):
                open_ipc = pa.ipc.open_file if self._is_file else pa.ipc.open_stream
                tables.append(open_ipc(data).read_all())
                tables[-1].validate(full=True)  # offsets are trusted from here on
                self._codec = _codec(data, self._is_file)
        tables.reverse()
        schema = common_schema(inputs, [own.schema for own in tables])
        super().__init__(inputs[0].name, schema, spec)
        slices = [own[span] for own in tables for span in spans(len(own), table.BATCH_ROWS)]
        self.load([Part(len(own), own.column) for own in slices], schema, new_column)

    def pieces(self, order: Order) -> Iterator[Piece]:
        sink, new = _Tap(), pa.ipc.new_file if self._is_file else pa.ipc.new_stream
        options = pa.ipc.IpcWriteOptions(compression=self._codec)
        with new(sink, self.schema, options=options) as writer:
            for batch, rows in self.in_batches(order, partial(self._narrow_batch, order)):
                writer.write_batch(batch)
                yield from sink.drain(rows)
        yield from sink.drain(0)

    def _narrow_batch(self, order: Order, span: slice) -> pa.RecordBatch:
        wide = self.batch(order, span, range(len(self.schema)))
        columns = list(map(as_type, wide.columns, self.schema.types))
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)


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


def _codec(data: pa.Buffer, is_file: bool) -> str | None:
    """The first batch's compression, which pyarrow reads and does not tell."""
    start = 0
    if is_file:  # the stream within follows the magic and its padding
        start = len(_FILE_MAGIC)
        while data[start : start + 8].to_pybytes() == bytes(8):
            start += 8
    messages = pa.ipc.MessageReader.open_stream(data[start:])
    batch = next((message for message in messages if message.type == "record batch"), None)
    if batch is None:
        return None
    # In the flatbuffer: Message.header, then RecordBatch.compression, then its codec.
    flat = batch.metadata.to_pybytes()
    table = _follow(flat, 0)
    for field in (2, 3):
        if (place := _field(flat, table, field)) is None:
            return None
        table = _follow(flat, place)
    codec = _field(flat, table, 0)
    return "zstd" if codec and flat[codec] else "lz4"


def _follow(flat: bytes, place: int) -> int:
    return place + int(struct.unpack_from("<I", flat, place)[0])


def _field(flat: bytes, table: int, number: int) -> int | None:
    """Where a table's field lies, or None if it has its default."""
    layout = table - struct.unpack_from("<i", flat, table)[0]
    size, entry = struct.unpack_from("<H", flat, layout)[0], 4 + 2 * number
    offset = struct.unpack_from("<H", flat, layout + entry)[0] if entry < size else 0
    return table + offset if offset else None
