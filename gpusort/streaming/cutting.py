"""Sorted rows, cut into batches of a size that one thread may hold."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.formats.table import batch_rows
from gpusort.keys import Array
from gpusort.keys.columns import to_numpy
from gpusort.streaming.budget import own_bytes

_UNEVEN = 8  # times the mean row, for a value to be worth counting by itself


def batch_spans(
    rows: pa.RecordBatch, order: Array, most_bytes: int, cuts: Sequence[int]
) -> Iterator[tuple[slice, int]]:
    """Stretches of `order` that cross no cut, and their bytes. A larger row is alone."""
    row_bytes = own_bytes(rows) // max(1, len(rows)) + 1
    step = min(batch_rows(row_bytes), max(1, most_bytes // row_bytes))
    totals = _running_totals(rows, order, row_bytes)
    for start, last in pairwise(chain([0], cuts, [order.size])):
        while start < last:
            stop = min(start + step, last)
            size = row_bytes * (stop - start)
            if totals is not None:
                fitting = int(totals.searchsorted(totals[start] + most_bytes, "right")) - 1
                stop = max(start + 1, min(fitting, start + batch_rows(1), last))
                size = int(totals[stop] - totals[start])
            yield slice(start, stop), size
            start = stop


def is_strings(column: pa.Array) -> bool:
    return column.type in (pa.large_binary(), pa.large_string())


def _running_totals(rows: pa.RecordBatch, order: Array, row_bytes: int) -> Array | None:
    """The bytes before each row. None if the mean tells as much."""
    sizes, fixed = None, row_bytes
    for column in rows.columns:
        if is_strings(column) and len(column):
            lengths = to_numpy(pc.binary_length(column).fill_null(0))
            if lengths.max() > _UNEVEN * row_bytes:
                sizes = lengths if sizes is None else sizes + lengths
                fixed -= int(lengths.mean())
    return None if sizes is None else np.append(0, np.cumsum(sizes[order] + max(1, fixed)))
