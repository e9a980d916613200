"""The columns of Parquet and Arrow inputs."""

from math import ceil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches import Batch
from gpusort.batches.columns import CodedColumn
from gpusort.by import SortKey
from gpusort.devices import Buffer, Device
from gpusort.formats.base import Job
from gpusort.formats.convert.as_text import cell_text, json_text
from gpusort.formats.convert.source import Source
from gpusort.formats.table import HOST_COPIES, TableReader
from gpusort.formats.table_result import TableResult
from gpusort.keys.columns import BYTES_TYPES
from gpusort.parallel import spans

_AS_TEXT = 4  # bytes of text for each of a value's, as in -100,


class TableSource(Source[pa.RecordBatch]):
    def __init__(self, reader: TableReader, job: Job) -> None:
        self._reader, self._table = reader, (table := reader.table)
        super().__init__(table.name, job)
        self._result = TableResult(table, job.spec)
        self._written = self._result.columns
        self.input_groups = reader.first_groups
        self.names = [table.schema.names[index] for index in self._written]
        self._longest: dict[int, tuple[int, int]] = {}  # among so many of a dictionary's values

    def schema(self) -> pa.Schema:
        return self._result.schema

    def declared_schema(self) -> pa.Schema:
        return pa.schema(self._table.schema[index] for index in self._written)

    def record_batches(
        self, batch: Batch[Buffer], device: Device, threads: int
    ) -> list[pa.RecordBatch]:
        rows, schema = self._table.download(batch, device, self._written), self.schema()
        # Some strings have travelled as codes.
        columns = zip(rows.columns, schema.types, strict=True)
        arrays = [array if array.type == kind else array.cast(kind) for array, kind in columns]
        return [pa.record_batch(arrays, schema=schema)]

    def cells(self, piece: pa.RecordBatch) -> list[pa.Array]:
        return self.by_column(cell_text, piece.columns)

    def json_texts(self, piece: pa.RecordBatch) -> list[pa.Array]:
        return self.by_column(json_text, piece.columns)

    def sorted_columns(self) -> list[tuple[int, SortKey]]:
        return list(self._result.sorted_by())

    def growth(self, *, as_text: bool, row_extra: int = 0) -> float:
        lane_bytes = max(1, self._reader.size / max(1, self._reader.rows))
        decoded = sum(self._longest_value(index, as_text=as_text) for index in self._written)
        return (_AS_TEXT if as_text else 1) + (row_extra + decoded) / lane_bytes

    def copies_as_table(self) -> int:
        """Lanes are Arrow's own buffers, and need no joining."""
        return ceil(HOST_COPIES * self.growth(as_text=False))

    def _longest_value(self, index: int, *, as_text: bool) -> int:
        """So far, of a column whose codes become strings."""
        column, kind = self._table.columns[index], self._table.schema[index].type
        if not isinstance(column, CodedColumn) or not (as_text or kind in BYTES_TYPES):
            return 0
        values = column.dictionary.values
        if values.type not in BYTES_TYPES:
            return 0
        counted, longest = self._longest.get(index, (0, 0))
        if counted < len(values):
            added = values[counted:].cast(pa.large_binary())
            longest = max(longest, pc.max(pc.binary_length(added)).as_py() or 0)
            self._longest[index] = len(values), longest
        return longest

    def _pieces(
        self, batch: Batch[Buffer], device: Device, size: int
    ) -> list[tuple[int, pa.RecordBatch]]:
        rows = self._table.download(batch, device, self._written)
        step = int(size * batch.rows / (batch.nbytes * self.growth(as_text=True)))
        return [(span.start, rows[span]) for span in spans(batch.rows, max(1, step))]

    def _place(self, row_id: int) -> str:
        (number,) = self._reader.row_numbers(np.array([row_id]))
        return f"Row {number} of the input, counted from 0"
