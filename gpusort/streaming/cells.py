"""The cells of a text's keys, kept aside until their types are chosen."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from gpusort.formats.text.cells import Cells
from gpusort.keys.columns import joined_chunks
from gpusort.parallel import Task, within
from gpusort.spill import SpillFile
from gpusort.streaming.budget import Budget, give_back_memory

T = TypeVar("T")

_SCHEMA = pa.schema({"cell": pa.large_binary()})
_READING = 16  # bytes for each stored byte
_LARGEST_CHUNK = 2**22


class _Chunk(NamedTuple):
    size: int
    load: Callable[[], Any]


class CellShelf(ExitStack):
    """In memory at first, and then in a spill file."""

    def __init__(
        self, names: Sequence[str], budget: Budget, place: Callable[[int, int], str]
    ) -> None:
        """`place` gives the file and line of a row, by its excerpt and its number in that."""
        super().__init__()
        self._names, self._budget, self._place = names, budget, place
        self._chunks: list[list[_Chunk]] = [[] for _ in names]
        self._waiting: list[list[pa.Array]] = [[] for _ in names]
        self._waiting_bytes = [0] * len(names)
        self._chunk_bytes = min(_LARGEST_CHUNK, budget.task // max(2 * _READING, 2 * len(names)))
        self._first_rows, self._room = [0], budget.total // 8
        self._file: SpillFile | None = None
        self.callback(give_back_memory)
        self.callback(self._chunks.clear)

    @property
    def spilled_bytes(self) -> int:
        return self._file.size if self._file else 0

    def add(self, cells: Sequence[pa.Array]) -> None:
        self._first_rows.append(self._first_rows[-1] + len(cells[0]))
        for column, own in enumerate(cells):
            self._waiting[column].append(own)
            self._waiting_bytes[column] += own.nbytes
            if self._waiting_bytes[column] >= self._chunk_bytes:
                self._shelve(column)

    def _shelve(self, column: int) -> None:
        """Several excerpts' at once, since each question has a fixed cost for each chunk."""
        data = pa.record_batch([joined_chunks(self._waiting[column])], schema=_SCHEMA).serialize()
        self._waiting[column], self._waiting_bytes[column] = [], 0
        self._room -= data.size
        if self._room >= 0:
            self._chunks[column].append(_Chunk(data.size, partial(_thawed, data)))
            return
        self._file = file = self._file or self.enter_context(SpillFile(self._budget.spill_dir))
        self._chunks[column].append(_Chunk(data.size, partial(_loaded, file, file.size, data.size)))
        file.append(data)

    def columns(self) -> Iterator[Cells]:
        for column, waiting in enumerate(self._waiting):
            if waiting:
                self._shelve(column)

        def place(row: int) -> str:
            excerpt = bisect_right(self._first_rows, row) - 1
            return self._place(excerpt, row - self._first_rows[excerpt])

        nothing = [_Chunk(0, partial(pa.nulls, 0, pa.large_binary()))]
        for name, chunks in zip(self._names, self._chunks, strict=True):
            yield _ShelvedCells(name, chunks or nothing, place, self._budget)


class _ShelvedCells(Cells):
    """Each question reads the chunks again, and changes them anew."""

    def __init__(
        self, column: str, chunks: Sequence[_Chunk], place: Callable[[int], str], budget: Budget
    ) -> None:
        super().__init__(column, chunks, place)
        self._budget, self.most_held = budget, max(2**8, budget.total // 512)

    def each(self, read: Callable[[Any], T]) -> Iterable[T]:
        tasks = (Task(_READING * size, partial(_applied, read, load)) for size, load in self.chunks)
        return within(self._budget.under_way, tasks, self._budget.lanes)

    def changed(self, change: Callable[..., Any], *arguments: Hashable) -> Cells:
        chunks = [
            _Chunk(size, partial(_applied, change, load, *arguments)) for size, load in self.chunks
        ]
        return _ShelvedCells(self.column, chunks, self.place, self._budget)


def _applied(change: Callable[..., T], load: Callable[[], Any], *arguments: Hashable) -> T:
    return change(load(), *arguments)


def _thawed(data: pa.Buffer) -> pa.Array:
    return pa.ipc.read_record_batch(data, _SCHEMA)[0]


def _loaded(file: SpillFile, position: int, size: int) -> pa.Array:
    return _thawed(pa.py_buffer(file.read(position, size)))
