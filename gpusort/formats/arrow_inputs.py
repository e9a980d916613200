"""Where Arrow's record batches come from: an IPC file or stream, or a table in memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from gpusort.formats.input import Input
from gpusort.formats.pandas_metadata import RowLabels


class ArrowInput(ABC):
    source: Input
    schema: pa.Schema
    is_file = True  # and no stream
    codec: str | None = None
    labels: RowLabels | None = None

    @property
    @abstractmethod
    def size(self) -> int:
        """Of its batches, uncompressed."""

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
        self._table, self.schema = table, table.schema

    @property
    def size(self) -> int:
        return int(self._table.nbytes)

    def batches(self) -> Iterator[pa.RecordBatch]:
        yield from self._table.to_batches()

    def forget(self) -> None:
        """The memory is the caller's."""
