"""The passes that spare a small `limit` the full sort."""

from collections.abc import Sequence

import numpy as np

from gpusort.devices import Buffer
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.programs import CANDIDATES
from gpusort.keys import Array, unsigned
from gpusort.keys.fields import Digits, Field, Strings
from gpusort.resident import arrays
from gpusort.resident.fields import described_strings

_NUMBERS_WORDS, _STRINGS_WORDS = 9, 5  # the sizes of the structs in fields.cuh
_MARKS_PER_WORD = 64


class Comparer:
    """Compares rows by all their fields, and then by their numbers."""

    def __init__(self, gpu: CudaContext, fields: Sequence[Field], size: int) -> None:
        telling = [field for field in fields if isinstance(field, Strings) or field.bits]
        table = _described(telling)
        self._gpu, self._size, self._fields = gpu, size, gpu.from_host(table.ravel())
        self._first = table[0].view(f"V{table[0].nbytes}")
        self._row_bytes = _least_bytes(telling[0]) if telling else 0

    def bound(self, count: int, step: int) -> Buffer:
        """A row that at least `count` do not come after, found without a sort: every `step`-th
        row is dealt into that many groups, and this is the last of the groups' firsts."""
        gpu, dealt = self._gpu, self._size // step
        firsts = arrays.sequence(gpu, count, 0, step)
        gpu.spread(
            CANDIDATES, "keep_extremes", dealt, self._fields, None, dealt, step, 0, count, firsts
        )
        last = firsts.part(0, 1)
        gpu.spread(CANDIDATES, "keep_extremes", count, self._fields, firsts, count, 0, 1, 1, last)
        gpu.ledger.moved(dealt * self._row_bytes)
        return last

    def rows_up_to(self, pivot: Buffer) -> Buffer:
        """Those that do not come after the one in `pivot`, in the input's order."""
        gpu, size, words = self._gpu, self._size, -(-self._size // _MARKS_PER_WORD)
        marks, counts = gpu.allocate(words, unsigned(8)), arrays.new_counts(gpu, words)
        gpu.clear(marks)
        gpu.clear(counts)
        described = self._first, self._fields
        gpu.sweep(CANDIDATES, "mark_up_to", size, *described, size, pivot, marks, counts)
        arrays.scan(counts)
        gpu.ledger.moved(size * self._row_bytes + 3 * marks.nbytes)

        def listed(room: int) -> Buffer:
            rows = gpu.allocate(room, arrays.INDEX)
            gpu.spread(CANDIDATES, "list_marks", words, marks, words, counts, rows, room)
            return rows

        rows = listed(words)  # mostly enough, and then the GPU need not wait for the host
        (count,) = gpu.to_host(counts.part(words, words + 1)).tolist()
        return rows.part(0, count) if count <= rows.size else listed(count)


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
