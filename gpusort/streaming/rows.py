"""Arrays and fixed records, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpusort.formats import npy
from gpusort.formats.dataset import Piece
from gpusort.formats.layout import Layout, read_rows
from gpusort.formats.output import NewTop
from gpusort.formats.rows import RowFiles
from gpusort.keys import Array
from gpusort.keys.columns import value_bytes
from gpusort.parallel import Task, spans
from gpusort.streaming.budget import Budget
from gpusort.streaming.stream import Batch


class RowWriter(NamedTuple):
    header: Callable[[int], bytes]  # as long for any number of rows

    def encode(self, rows: pa.RecordBatch) -> Array:
        return value_bytes(rows[0])

    def pieces(self, encoded: Iterable[Piece]) -> Iterator[Piece]:
        yield self.header(0), 0
        total = 0
        for data, rows in encoded:
            total += rows
            yield data, rows
        yield NewTop(self.header(total)), 0


INDEX_WRITER = RowWriter(partial(npy.header, np.dtype(np.int64)))


class RowStream:
    spilled_bytes = 0

    def __init__(self, files: RowFiles, budget: Budget) -> None:
        self._files, self._budget = files, budget
        self.least_bytes = files.rows * files.row_bytes

    def tasks(self) -> Iterator[Task[Batch]]:
        files, done = self._files, 0
        row_cost = 6 * files.row_bytes + 64 * len(files.sort_keys) + 1
        for layout in files.layouts:
            for span in spans(layout.rows, max(1, self._budget.task // row_cost)) or [slice(0, 0)]:
                rows = span.stop - span.start
                done += rows
                read = partial(self._read, layout, span, done / max(1, files.rows))
                yield Task(rows * row_cost, read)

    def writer(self) -> RowWriter:
        return RowWriter(self._files.header)

    def _read(self, layout: Layout, span: slice, fraction: float) -> Batch:
        block = read_rows(layout, span)
        kind, buffers = pa.binary(layout.row_bytes), [None, pa.py_buffer(block.ravel())]
        rows = pa.record_batch({"row": pa.Array.from_buffers(kind, len(block), buffers)})
        return Batch(rows, self._files.keys(block), fraction)
