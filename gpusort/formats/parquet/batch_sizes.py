"""How many rows of a row group fit in each batch, known before any is decoded."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np
import pyarrow.parquet as pq

from gpusort.formats.input import Input
from gpusort.formats.parquet.leaves import Leaf
from gpusort.formats.parquet.page_input import ChunkPages
from gpusort.formats.parquet.page_values import Integers
from gpusort.formats.parquet.row_sizes import row_sizes

_SPANS_IN_BATCH = 6  # for each column; a batch loses up to two of them to rounding


class BatchSizes:
    """Sizes are known for spans of rows, and a batch is charged for every span that it touches."""

    def __init__(
        self, file: Input, group: pq.RowGroupMetaData, leaves: Sequence[Leaf], most_bytes: int
    ) -> None:
        self._rows, self._most_bytes = group.num_rows, most_bytes
        self._row_bytes = sum(leaf.value_bytes for leaf in leaves if not leaf.varies)
        varying = [leaf for leaf in leaves if leaf.varies]
        spans = [np.zeros((3, 0), np.int64)]
        for leaf in varying:
            precision = max(1, most_bytes // (_SPANS_IN_BATCH * len(varying)))
            rows, totals = row_sizes(ChunkPages(file, group.column(leaf.column)), leaf, precision)
            spans.append(np.stack([rows[:-1], rows[1:], np.diff(totals)]))
        starts, stops, sizes = np.hstack(spans)
        self._begun, self._ended = _RunningTotal(starts, sizes), _RunningTotal(stops, sizes)

    def rows_from(self, start: int) -> int:
        """At least one, however large it is."""
        ended = self._ended.through(start)

        def cost(rows: int) -> int:
            return int(rows * self._row_bytes) + self._begun.through(start + rows - 1) - ended

        return max(1, bisect_right(range(1, self._rows - start + 1), self._most_bytes, key=cost))


class _RunningTotal:
    def __init__(self, rows: Integers, sizes: Integers) -> None:
        order = np.argsort(rows)
        self._rows, self._totals = rows[order], np.append(0, np.cumsum(sizes[order]))

    def through(self, row: int) -> int:
        return int(self._totals[self._rows.searchsorted(row, "right")])
