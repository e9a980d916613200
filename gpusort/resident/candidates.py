"""The passes that spare a small `limit` the full sort."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusort.devices import Buffer
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.programs import CANDIDATES
from gpusort.keys import Array
from gpusort.keys.fields import Digits, Field, Strings
from gpusort.resident import arrays
from gpusort.resident.arrays import INDEX, described
from gpusort.resident.fields import described_strings

_NUMBERS_WORDS, _STRINGS_WORDS = 9, 5  # the sizes of the structs in fields.cuh
_WARP, _NO_ROW = 32, -1

# A bound for k rows lets about k ln k through, and placing them takes the square of that.
_LARGEST_LIMIT, _MOST_PLACED = 1000, 2**14


class _Rows(NamedTuple):
    """The Rows of candidates.cu."""

    listed: Buffer | None
    step: int
    room: int
    counted: Buffer | None = None

    @classmethod
    def of(cls, listed: Buffer, counted: Buffer | None = None) -> "_Rows":
        return cls(listed, 0, listed.size, counted)


class Comparer:
    """Compares rows by all their fields, and then by their numbers."""

    def __init__(self, gpu: CudaContext, fields: Sequence[Field], size: int) -> None:
        telling = [field for field in fields if isinstance(field, Strings) or field.bits]
        table = _described(telling)
        self._gpu, self._size, self._fields = gpu, size, gpu.from_host(table.ravel())
        self._first = table[0].view(f"V{table[0].nbytes}")
        self._row_bytes = _least_bytes(telling[0]) if telling else 0
        self._usual_room = max(_MOST_PLACED, size // 64)

    def first_rows(self, limit: int, step: int) -> Buffer | None:
        """In order. None for a large `limit`, or if the bounds let too many rows through.

        A bound from every `step`-th row leaves some rows, and a bound from those leaves so few
        that each is placed by counting. The GPU never waits for the host in between.
        """
        if limit > _LARGEST_LIMIT:
            return None
        gpu, counts = self._gpu, self._gpu.new_report()
        bound = self._bound(_Rows(None, step, self._size // step), limit)
        some = _Rows.of(gpu.allocate(self._usual_room, INDEX), counts.part(0, 1))
        self._choose(bound, some)
        few = _Rows.of(gpu.allocate(_MOST_PLACED, INDEX), counts.part(1, 2))
        self._run("narrow", some, self._bound(some, limit), described(gpu, *few))
        first = arrays.sequence(gpu, limit, 0, 0)
        self._run("place_first", few, limit, first, threads=_WARP)
        gpu.request_report()
        some_count, few_count = gpu.await_report(2)
        return first if some_count <= some.room and few_count <= few.room else None

    def rows_up_to(self, pivot: Buffer) -> Buffer:
        """Those that do not come after the one in `pivot`, in no order."""
        rows, count = self._counted(pivot, self._usual_room)
        return (rows if count <= rows.size else self._counted(pivot, count)[0]).part(0, count)

    def count_up_to(self, pivot: Buffer) -> int:
        return self._counted(pivot, 0)[1]

    def are_in_order(self, rows: Buffer) -> bool:
        self._run("count_disorder", _Rows.of(rows), self._gpu.new_report())
        self._gpu.request_report()
        return self._gpu.await_report(1) == [0]

    def _bound(self, rows: _Rows, count: int) -> Buffer:
        """A row that at least `count` do not come after: the last of so many groups' firsts."""
        kept = arrays.sequence(self._gpu, count + 1, _NO_ROW, 0)
        firsts, last = kept.part(0, count), kept.part(count, count + 1)
        self._run("keep_extremes", rows, count, 0, firsts)
        self._run("keep_extremes", _Rows.of(firsts), 1, 1, last)
        return last

    def _counted(self, pivot: Buffer, room: int) -> tuple[Buffer, int]:
        chosen = _Rows.of(rows := self._gpu.allocate(room, INDEX), self._gpu.new_report())
        self._choose(pivot, chosen)
        self._gpu.request_report()
        return rows, self._gpu.await_report(1)[0]

    def _choose(self, pivot: Buffer, chosen: _Rows) -> None:
        gpu, size, fields = self._gpu, self._size, (self._first, self._fields)
        gpu.sweep(CANDIDATES, "choose_up_to", size, *fields, size, pivot, described(gpu, *chosen))
        gpu.ledger.moved(size * self._row_bytes)

    def _run(
        self, kernel: str, rows: _Rows, *arguments: Buffer | Array | int, threads: int = 1
    ) -> None:
        gpu, count = self._gpu, threads * rows.room
        gpu.spread(CANDIDATES, kernel, count, self._fields, described(gpu, *rows), *arguments)


def _described(fields: Sequence[Field]) -> Array:
    """The Fields of candidates.cu, a row of words for each."""
    table = np.zeros((len(fields) + 1, _NUMBERS_WORDS + _STRINGS_WORDS), np.uint64)
    for row, field in zip(table, fields, strict=False):
        if isinstance(field, Digits):
            row[:_NUMBERS_WORDS] = field.words.described.view(np.uint64)
        else:
            row[_NUMBERS_WORDS:] = described_strings(field).view(np.uint64)
    return table


def _least_bytes(field: Field) -> int:
    """That are read of each row: a number, or a string's start, length and first byte."""
    return int(field.words.dtype.itemsize) if isinstance(field, Digits) else 17
