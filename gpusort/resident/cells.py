"""A key from a column of text on a GPU. Where that cannot be sure, the host reads the column."""

from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa

from gpusort.by import SortKey, TextType
from gpusort.devices import Buffer
from gpusort.devices.cuda.programs import CELLS
from gpusort.formats.text import keys
from gpusort.formats.text.cells import Cells
from gpusort.keys.fields import Key
from gpusort.parallel import in_parallel, spans
from gpusort.resident.arrays import BYTE, INDEX, Spans, gpu_of
from gpusort.resident.columns.strings import received_strings
from gpusort.resident.fields import Numbers, number_fields, string_fields, uploaded_key
from gpusort.spec import SortSpec

# As in cells.cu.
_POINT, _COMMA, _NO_THOUSANDS, _TIME = 1, 2, 4, 8
_PLACES, _DAY = 18, 86_400


class ResidentCells(NamedTuple):
    values: Spans
    nulls: Buffer | None  # which are empty
    place: Callable[[int], str]

    def on_host(self, column: str) -> Cells:
        def chunk(span: slice) -> pa.Array:
            with self.values.data.owner.active():
                nulls = self.nulls and self.nulls.part(span.start, span.stop)
                return received_strings(
                    pa.large_binary(), self.values.part(span.start, span.stop), nulls
                )

        return Cells(
            column, in_parallel(chunk, spans(self.values.size) or [slice(0, 0)]), self.place
        )


def read_key(
    cells: ResidentCells, key: SortKey, kind: TextType | None, spec: SortSpec, *, trusts_point: bool
) -> Key:
    """Like that of formats.text.keys."""
    if kind == "number" or (kind != "text" and spec.date_format is None):
        reading = _Reading(cells.values)
        if kind != "date" and reading.is_numbers(spec.decimal, trusts_point):
            return reading.key(key, "number")
        if kind != "number" and 0 < reading.present == reading.dates:
            return reading.key(key, "date")
        if kind is None and 2 * reading.texts >= reading.present:
            kind = "text"
    if kind == "text" and not key.collates:
        return Key(key.column, "text", string_fields(key, cells.values, cells.nulls))
    read = keys.read_key(cells.on_host(key.column), key, kind, spec, trusts_point=trusts_point)
    return uploaded_key(gpu_of(cells.values.data), read)


class _Reading:
    def __init__(self, cells: Spans) -> None:
        gpu, size = gpu_of(cells.data), cells.size
        self._read = [gpu.allocate(size, dtype) for dtype in (INDEX, INDEX, BYTE)]
        gpu.sweep(CELLS, "read_cells", size, cells.described, *self._read, gpu.new_report())
        gpu.request_report()
        nulls, self.numbers, self.dates, self.texts, _, self._marks, self._places = (
            gpu.await_report(7)
        )
        self.present = size - nulls

    def is_numbers(self, decimal: str | None, trusts_point: bool) -> bool:
        """Whether all are, and their mark can only be a decimal one."""
        marks = [mark for mark, bit in {".": _POINT, ",": _COMMA}.items() if self._marks & bit]
        if not 0 < self.present == self.numbers or len(marks) > 1:
            return False
        if decimal or not marks:
            return marks in ([], [decimal])
        return bool(self._marks & _NO_THOUSANDS) or (trusts_point and marks == ["."])

    def key(self, key: SortKey, kind: TextType) -> Key:
        wholes, fractions, nulls = self._read
        step = _DAY if kind == "date" and not self._marks & _TIME else 1
        whole = Numbers(wholes, INDEX, absent=nulls, step=step)
        fraction = Numbers(fractions, INDEX, absent=nulls, step=10 ** (_PLACES - self._places))
        return Key(key.column, kind, number_fields(key, whole, fraction))
