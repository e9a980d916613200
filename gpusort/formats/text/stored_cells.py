"""A whole column of cells that waits in the store, while the host chooses its type."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from gpusort.formats.text.keys import as_cells
from gpusort.memory.store import Store
from gpusort.memory.tiers import Stored, to_host
from gpusort.parallel import Task, within
from gpusort.text.cells import Cells, Column

T = TypeVar("T")

_QUESTION_COST = 16  # for each stored byte


class _Chunk(NamedTuple):
    size: int
    load: Callable[[], Any]


def stored_cells(column: Column, chunks: Sequence[Stored], store: Store) -> Cells:
    if _QUESTION_COST * sum(chunk.nbytes for chunk in chunks) <= store.host.for_tasks:
        return Cells(column, [_load(own) for own in chunks] or [pa.nulls(0, pa.large_binary())])
    return _LazyCells(column, [_Chunk(own.nbytes, partial(_load, own)) for own in chunks], store)


class _LazyCells(Cells):
    """Each question reads the chunks again, and changes them anew."""

    def __init__(self, column: Column, chunks: Sequence[_Chunk], store: Store) -> None:
        super().__init__(column, chunks)
        self._store, self.most_held = store, max(2**8, store.host.capacity // 512)

    def each(self, read: Callable[[Any], T]) -> Iterable[T]:
        tasks = (
            Task(_QUESTION_COST * size, partial(_apply, read, load)) for size, load in self.chunks
        )
        return within(self._store.host.for_tasks // 2, tasks, self._store.host_threads)

    def changed(self, change: Callable[..., Any], *arguments: Hashable) -> Cells:
        chunks = [
            _Chunk(size, partial(_apply, change, load, *arguments)) for size, load in self.chunks
        ]
        return _LazyCells(self.column, chunks, self._store)


def _apply(change: Callable[..., T], load: Callable[[], Any], *arguments: Hashable) -> T:
    return change(load(), *arguments)


def _load(chunk: Stored) -> pa.Array:
    return as_cells(to_host(chunk.batch))
