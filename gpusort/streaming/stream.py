"""What every format gives the sort a batch at a time, and gets back."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from gpusort.formats.dataset import Piece
from gpusort.keys.fields import Key
from gpusort.parallel import Task


class Batch(NamedTuple):
    rows: pa.RecordBatch  # of one schema throughout
    keys: Sequence[Key]
    fraction: float  # of the input that is read with this batch


class Writer(Protocol):
    def encode(self, rows: pa.RecordBatch, /) -> Any:
        """On any thread."""

    def pieces(self, encoded: Iterable[tuple[Any, int]], /) -> Iterator[Piece]:
        """A file, from what `encode` made of each of its batches, and their rows."""


class Stream(Protocol):
    least_bytes: int  # that its rows are known to take, before they are read
    spilled_bytes: int

    def tasks(self) -> Iterator[Task[Batch]]:
        """At least one. They cost about the budget for a task, unless one row needs more."""

    def writer(self) -> Writer:
        """Once all is read."""
