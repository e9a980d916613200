"""The pass that spares a small `limit` the full sort."""

from collections.abc import Sequence

import numpy as np

from gpusort.devices import Buffer
from gpusort.devices.cuda.programs import CANDIDATES
from gpusort.keys import Array, unsigned
from gpusort.keys.fields import Digits, Field, Strings
from gpusort.resident import arrays
from gpusort.resident.fields import described_strings

_NUMBERS_WORDS, _STRINGS_WORDS = 9, 5  # the sizes of the structs in fields.cuh
_MARKS_PER_WORD = 64


def rows_up_to(pivot: Buffer, fields: Sequence[Field], size: int) -> Buffer:
    """The rows that do not come after the one in `pivot`, in the input's order."""
    gpu, words = arrays.gpu_of(pivot), -(-size // _MARKS_PER_WORD)
    telling = [field for field in fields if isinstance(field, Strings) or field.bits]
    table = _described(telling)
    marks, counts = gpu.allocate(words, unsigned(8)), arrays.new_counts(gpu, words)
    gpu.clear(marks)
    gpu.clear(counts)
    first, listed = table[0].view(f"V{table[0].nbytes}"), arrays.sent(gpu, table.ravel())
    gpu.sweep(CANDIDATES, "mark_up_to", size, first, listed, size, pivot, marks, counts)
    rows = gpu.allocate(arrays.add_up(counts), arrays.INDEX)
    gpu.spread(CANDIDATES, "list_marks", words, marks, words, counts, rows)
    gpu.ledger.moved(size * sum(map(_least_bytes, telling[:1])) + 3 * marks.nbytes)
    return rows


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
