"""A table's columns: filled chunk by chunk, and then taken from in any order."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from gpusort.by import SortKey
from gpusort.formats.dataset import Order
from gpusort.keys.columns import column_fields
from gpusort.keys.fields import Field


class Column(Protocol):
    """Many threads may `put` at once and, once it is sealed, `take`."""

    def put(self, first_row: int, chunk: pa.Array) -> None: ...

    def seal(self) -> None: ...

    def fields(self, key: SortKey) -> list[Field]: ...

    def take(self, order: Order, span: slice) -> pa.Array: ...


# Given a wide type and the number of rows.
NewColumn: TypeAlias = Callable[[pa.DataType, int], Column]


class HostColumn:
    def __init__(self, kind: pa.DataType, rows: int) -> None:
        self._chunks: dict[int, pa.Array] = {}
        self._array = pa.nulls(0, kind)

    def put(self, first_row: int, chunk: pa.Array) -> None:
        self._chunks[first_row] = chunk

    def seal(self) -> None:
        if chunks := [self._chunks.pop(row) for row in sorted(self._chunks)]:
            self._array = chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)

    def fields(self, key: SortKey) -> list[Field]:
        return column_fields(self._array, key)

    def take(self, order: Order, span: slice) -> pa.Array:
        return pc.take(self._array, order[span], boundscheck=False)


def as_type(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_run_end_encoded(array.type):
        array = pc.run_end_decode(array)
    if pa.types.is_run_end_encoded(kind):
        return pc.run_end_encode(array, run_end_type=kind.run_end_type)
    if array.type == kind:
        return array
    # A copy has its nulls counted. Without that, pyarrow 25 aborts on a map that was taken from.
    return (pa.concat_arrays([array]) if pa.types.is_nested(kind) else array).cast(kind)


def wide_field(field: pa.Field) -> pa.Field:
    """Runs are spelt out once, since Arrow's take may not know them."""
    kind = field.type
    return field.with_type(kind.value_type if pa.types.is_run_end_encoded(kind) else _widened(kind))


def _widened(kind: pa.DataType) -> pa.DataType:
    """The same values with 64-bit offsets, so that one array holds them all, and without views."""

    def widened(field: pa.Field) -> pa.Field:
        return field.with_type(_widened(field.type))

    if kind in (pa.string(), pa.string_view()):
        return pa.large_string()
    if kind in (pa.binary(), pa.binary_view()):
        return pa.large_binary()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(widened(kind.value_field))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(widened(kind.value_field), kind.list_size)
    if pa.types.is_map(kind):
        return pa.map_(widened(kind.key_field), widened(kind.item_field), kind.keys_sorted)
    if pa.types.is_struct(kind):
        return pa.struct(map(widened, kind))
    return kind
