"""Arrow's lists, maps, structs and unions as lanes, and back."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from gpusort.batches.children import fields_of, type_with_children
from gpusort.batches.columns import Column, Lanes, Level, NullableColumn, column_of, next_bytes
from gpusort.batches.dictionary import Dictionary
from gpusort.batches.lane import BYTE, INDEX, offsets_of
from gpusort.keys import Array
from gpusort.keys.columns import to_numpy


def nested_column(kind: pa.DataType) -> Column:
    if pa.types.is_struct(kind):
        return _Structs(kind)
    return _Unions(kind) if pa.types.is_union(kind) else _Lists(kind)


def is_list_view(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind))


def list_lengths(lists: pa.Array) -> Array:
    """For any kind of list, or a map. That of a null may be anything."""
    if is_list_view(lists.type):
        return to_numpy(lists.value_lengths().fill_null(0)).astype(INDEX)
    return np.diff(_offsets(lists))


def items_of(lists: pa.Array) -> tuple[Array, pa.Array]:
    """Each list's length, and only their items, end to end."""
    if is_list_view(lists.type):
        return list_lengths(lists), lists.flatten()
    offsets = _offsets(lists)
    return np.diff(offsets), lists.values[offsets[0] : offsets[-1]]


def _offsets(lists: pa.Array) -> Array:
    if pa.types.is_fixed_size_list(lists.type):
        starts: Array = (lists.offset + np.arange(len(lists) + 1)) * lists.type.list_size
        return starts
    return to_numpy(lists.offsets).astype(INDEX) if len(lists) else np.zeros(1, INDEX)


class _Nested(Column):
    def __init__(self, kind: pa.DataType) -> None:
        super().__init__(kind)
        self._children = [column_of(field.type) for field in fields_of(kind)]

    @property
    def dictionaries(self) -> list[Dictionary]:
        return [own for child in self._children for own in child.dictionaries]

    @cached_property
    def final_kind(self) -> pa.DataType:
        return type_with_children(self.kind, [child.final_kind for child in self._children])


class _Lists(_Nested, NullableColumn):
    def value_lanes(self, array: pa.Array, nulls: Array | None, level: Level) -> Lanes:
        lengths, items = items_of(array)
        yield level.lane(lengths.view(BYTE), INDEX.itemsize)
        yield from self._children[0].to_lanes(items, level.below(offsets_of(lengths)))

    def array(
        self, size: int, validity: pa.Buffer | None, lanes: Lanes, is_below_list: bool
    ) -> pa.Array:
        kind, lengths = self.final_kind, next_bytes(lanes).view(INDEX)
        offsets = offsets_of(lengths)
        items = self._children[0].from_lanes(int(offsets[-1]), lanes, True)
        layout = [offsets]
        if pa.types.is_fixed_size_list(kind):
            layout = []
        elif is_list_view(kind):
            layout = [offsets[:-1], lengths]
        if not (pa.types.is_large_list(kind) or pa.types.is_large_list_view(kind)):
            layout = [array.astype(np.int32) for array in layout]
        buffers = [validity, *map(pa.py_buffer, layout)]
        return pa.Array.from_buffers(kind, size, buffers, children=[items])


class _Structs(_Nested, NullableColumn):
    def value_lanes(self, array: pa.Array, nulls: Array | None, level: Level) -> Lanes:
        for index, member in enumerate(self._children):
            yield from member.to_lanes(array.field(index), level)

    def array(
        self, size: int, validity: pa.Buffer | None, lanes: Lanes, is_below_list: bool
    ) -> pa.Array:
        members = [member.from_lanes(size, lanes, is_below_list) for member in self._children]
        return pa.Array.from_buffers(self.final_kind, size, [validity], children=members)


class _Unions(_Nested):
    """Each variant of a dense union is like a list, with one item in the rows of its type."""

    def __init__(self, kind: pa.DataType) -> None:
        super().__init__(kind)
        self._is_dense = kind.mode == "dense"

    def to_lanes(self, array: pa.Array, level: Level) -> Lanes:
        rows = slice(array.offset, array.offset + len(array))
        codes = np.frombuffer(array.buffers()[1] or b"", BYTE)[rows]
        yield level.lane(codes, 1)
        for index, variant in enumerate(self._children):
            if not self._is_dense:
                yield from variant.to_lanes(array.field(index), level)
                continue
            places = np.frombuffer(array.buffers()[2] or b"", np.int32, rows.stop)[rows]
            is_chosen = codes == self.kind.type_codes[index]
            values = array.field(index).take(places[is_chosen])
            yield from variant.to_lanes(values, level.below(offsets_of(is_chosen)))

    def from_lanes(self, size: int, lanes: Lanes, is_below_list: bool) -> pa.Array:
        codes = next_bytes(lanes)
        buffers, variants = [None, pa.py_buffer(codes)], []
        if self._is_dense:
            places = np.zeros(size, np.int32)
            for code, variant in zip(self.kind.type_codes, self._children, strict=True):
                chosen = np.flatnonzero(codes == code)
                places[chosen] = np.arange(chosen.size)
                variants.append(variant.from_lanes(chosen.size, lanes, True))
            buffers.append(pa.py_buffer(places))
        else:
            variants = [own.from_lanes(size, lanes, is_below_list) for own in self._children]
        return pa.Array.from_buffers(self.final_kind, size, buffers, children=variants)
