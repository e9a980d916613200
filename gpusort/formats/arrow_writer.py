"""An Arrow IPC file or stream, from the rows of any table."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from gpusort.batches import Batch
from gpusort.batches.pruning import can_prune, pruned
from gpusort.devices import Buffer, Device
from gpusort.formats.arrow_pruning import PrunedFileSize, PrunedFileWriter
from gpusort.formats.base import FileSize, Writer
from gpusort.formats.convert.source import Source
from gpusort.formats.output import Output
from gpusort.formats.row_groups import group_limits
from gpusort.formats.sink import Sink


class ArrowWriter(Writer):
    def __init__(self, source: Source[Any], *, is_file: bool, codec: str | None = None) -> None:
        """The `codec` is the default."""
        spec, self._source, self._is_file = source.job.spec, source, is_file
        codec = spec.compression or codec
        self._options = pa.ipc.IpcWriteOptions(compression=None if codec == "none" else codec)
        self.group_rows, self.group_bytes = group_limits(spec, source.input_groups)

    @property
    def host_copies(self) -> int:
        return self._source.copies_as_table()

    def encode(self, batch: Batch[Buffer], device: Device, threads: int) -> pa.RecordBatch:
        """Arrow's own threads compress it as it is written, when its dictionaries are settled."""
        pieces = self._source.record_batches(batch, device, threads)
        return pieces[0] if len(pieces) == 1 else pa.concat_batches(pieces)

    def size_of(self, encoded: pa.RecordBatch) -> int:
        return self._written_size(self._as_in_a_stream(encoded))

    def file_size(self) -> FileSize:
        return PrunedFileSize(self._written_size) if self._is_file else FileSize()

    def _written_size(self, batch: pa.RecordBatch) -> int:
        counter = pa.MockOutputStream()
        with pa.ipc.new_stream(counter, batch.schema, options=self._options) as writer:
            writer.write_batch(batch)
        return int(counter.size() - batch.schema.serialize().size)

    def write(self, output: Output, encoded: Iterable[tuple[pa.RecordBatch, int]]) -> None:
        writer = None
        for batch, _ in encoded:  # the schema is final only once the first has come
            writer = writer or self._open(output, batch.schema, has_rows=True)
            writer.write_batch(batch if self._is_file else self._as_in_a_stream(batch))
            del batch  # before the next is made
        (writer or self._open(output, self._source.schema(), has_rows=False)).close()

    def _open(self, output: Output, schema: pa.Schema, *, has_rows: bool) -> Any:
        if self._is_file and has_rows and self._prunes(schema):
            return PrunedFileWriter(output.append, schema, self._options)
        new = pa.ipc.new_file if self._is_file else pa.ipc.new_stream
        return new(Sink(output.append), schema, options=self._options)

    def _as_in_a_stream(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """There, each batch may bring dictionaries of its own."""
        return pruned(batch) if self._prunes(batch.schema) else batch

    def _prunes(self, schema: pa.Schema) -> bool:
        """One file of all the rows has each dictionary once, as the input has it."""
        spec = self._source.job.spec
        return (spec.in_parts or not spec.keeps_all) and any(map(can_prune, schema.types))
