"""Files that hold one array each, read as their concatenation."""

import math
import os
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpusort.errors import InputError
from gpusort.formats.dataset import shrunk
from gpusort.keys import Array, DType


class Layout(NamedTuple):
    path: Path
    name: str  # what messages call the file
    dtype: DType
    shape: tuple[int, ...]
    offset: int = 0  # of the first row, in bytes
    is_fortran: bool = False

    @property
    def rows(self) -> int:
        return self.shape[0]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def is_by_column(self) -> bool:
        return self.is_fortran and len(self.shape) == 2

    @property
    def row_type(self) -> str:
        return f"{self.dtype}" + "".join(f" in {size} columns" for size in self.shape[1:])

    def as_bytes(self) -> "Layout":
        return self._replace(dtype=np.dtype(np.uint8), shape=(self.rows * self.row_bytes,))


def check_alike(layouts: Sequence[Layout]) -> None:
    first = layouts[0]
    for other in layouts:
        if (other.dtype, other.shape[1:]) != (first.dtype, first.shape[1:]):
            raise InputError(
                f"{other.name!r} holds {other.row_type}, but {first.name!r} holds "
                f"{first.row_type}. Convert all inputs to one dtype."
            )


class Concatenation:
    """Flat arrays, read straight from their files."""

    def __init__(self, layouts: Sequence[Layout]) -> None:
        self._layouts = layouts
        self._starts = list(accumulate((layout.rows for layout in layouts), initial=0))
        self.rows = self._starts[-1]

    def read(self, start: int, chunk: Array) -> None:
        """Fill `chunk` from row `start` on. Safe in several threads at once."""
        while chunk.size:
            index = bisect_right(self._starts, start) - 1
            count = min(chunk.size, self._starts[index + 1] - start)
            layout, row = self._layouts[index], start - self._starts[index]
            _read_at(layout, row * chunk.itemsize, chunk[:count])
            start, chunk = start + count, chunk[count:]


def read_rows(layout: Layout, span: slice) -> Array:
    """A row of bytes for each."""
    rows, size = span.stop - span.start, layout.dtype.itemsize
    if not layout.is_by_column:
        block = np.empty(rows * layout.row_bytes, np.uint8)
        _read_at(layout, span.start * layout.row_bytes, block)
        return block.reshape(rows, layout.row_bytes)
    columns = np.empty((layout.shape[1], rows, size), np.uint8)
    for index, column in enumerate(columns):
        _read_at(layout, (index * layout.rows + span.start) * size, column.ravel())
    return columns.swapaxes(0, 1).ravel().reshape(rows, layout.row_bytes)


def _read_at(layout: Layout, position: int, chunk: Array) -> None:
    with layout.path.open("rb", buffering=0) as file:
        if os.preadv(file.fileno(), [chunk.data], layout.offset + position) < chunk.nbytes:
            raise shrunk(layout.name)
