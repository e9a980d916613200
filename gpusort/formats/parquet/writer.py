"""A Parquet file like the input, from row groups that are encoded apart."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from gpusort.batches import Batch
from gpusort.batches.pruning import pruned
from gpusort.devices import Buffer, Device
from gpusort.formats import table
from gpusort.formats.base import Job, Writer
from gpusort.formats.flat import may_map
from gpusort.formats.output import Output
from gpusort.formats.parquet import file_parts
from gpusort.formats.parquet.chunks import Chunk
from gpusort.formats.parquet.encoder import ParquetEncoder
from gpusort.formats.parquet.input import ParquetInput
from gpusort.formats.parquet.key_values import key_values
from gpusort.formats.parquet.result_schema import describe
from gpusort.formats.row_groups import group_limits
from gpusort.formats.table import Table
from gpusort.formats.table_result import TableResult


class ParquetWriter(Writer):
    """pyarrow encodes every column. They are counted as the result has them."""

    host_copies = table.HOST_COPIES

    def __init__(self, files: Sequence[ParquetInput], own: Table, job: Job) -> None:
        self._files, self._table, self._job, spec = files, own, job, job.spec
        self._result = TableResult(own, spec)
        first = next((file for file in files if file.rows), files[0])
        self.group_rows, self.group_bytes = group_limits(spec, first.group_rows)
        root, layouts = describe(own.schema, self._result.columns, files, spec.compression)
        self._encoder = ParquetEncoder(root, layouts)

    def encode(self, batch: Batch[Buffer], device: Device, threads: int) -> list[Chunk]:
        columns = range(len(self._result.columns))
        chunks = self._by_pyarrow(batch, device, columns, threads)
        return [chunk for column in columns for chunk in chunks[column]]

    def size_of(self, encoded: list[Chunk]) -> int:
        return file_parts.file_bytes(encoded)

    def write(self, output: Output, encoded: Iterable[tuple[list[Chunk], int]]) -> None:
        groups = file_parts.write_groups(output, encoded, maps=may_map(self._job.group))
        result = self._result
        metadata = key_values(result.schema, self._table.schema, result.columns, self._files)
        self._encoder.finish(output, groups, metadata, result.sorted_by())

    def _by_pyarrow(
        self, batch: Batch[Buffer], device: Device, columns: Sequence[int], threads: int
    ) -> dict[int, list[Chunk]]:
        def download(some: list[int]) -> pa.Table:
            in_table = [self._result.columns[column] for column in some]
            return pa.Table.from_batches([pruned(self._table.download(batch, device, in_table))])

        return self._encoder.encode_some(columns, download, threads)
