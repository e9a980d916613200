"""Files that hold one array each."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusort.errors import InputError
from gpusort.formats.input import Input
from gpusort.keys import Array, DType


class Layout(NamedTuple):
    source: Input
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

    def read_into(self, position: int, chunk: Array) -> None:
        """From this byte of the array on."""
        self.source.read_into(self.offset + position, chunk)

    def read_elements(self, first: int, chunk: Array) -> None:
        self.read_into(first * chunk.itemsize, chunk)

    def read_by_row(self, position: int, chunk: Array) -> None:
        """Like `read_into`, as if the file held row after row even where it has whole columns."""
        if not self.is_by_column:
            self.read_into(position, chunk)
            return
        first, skipped = divmod(position, self.row_bytes)
        rows, size = -(-(skipped + chunk.size) // self.row_bytes), self.dtype.itemsize
        columns = np.empty((self.shape[1], rows, size), np.uint8)
        for index, column in enumerate(columns):
            self.read_into((index * self.rows + first) * size, column.ravel())
        chunk[:] = columns.swapaxes(0, 1).ravel()[skipped : skipped + chunk.size]


def check_alike(layouts: Sequence[Layout]) -> None:
    first = layouts[0]
    for other in layouts:
        if (other.dtype, other.shape[1:]) != (first.dtype, first.shape[1:]):
            raise InputError(
                f"{other.source.name!r} holds {other.row_type}, but {first.source.name!r} holds "
                f"{first.row_type}. Convert all inputs to one dtype."
            )
