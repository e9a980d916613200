"""Arrow columns of any type as lanes, and back.

A column is a lane of null flags, and then the lanes of its values. All that a row has below a list
becomes its bytes in ragged lanes, so a device moves nested columns without knowing them.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches.batch import Batch
from gpusort.batches.dictionary import Dictionary
from gpusort.batches.lane import (
    BYTE,
    INDEX,
    Lane,
    fixed_lane,
    flag_lane,
    offsets_from_zero,
    offsets_of,
    ragged_lane,
)
from gpusort.keys import Array, DType
from gpusort.keys.columns import (
    BYTES_TYPES,
    from_integers,
    null_mask,
    number_parts,
    string_parts,
    to_numpy,
    value_bytes,
)

Lanes: TypeAlias = Iterator[Lane[Array] | None]

CODE = np.dtype(np.int32)


class Level(NamedTuple):
    """Which rows the values of an array belong to."""

    first_row: int  # of the batch, in the input
    owners: Array | None = None  # below a list: where each row's values start, and the last's stop

    def lane(self, data: Array, width: int) -> Lane[Array]:
        """For values of one width."""
        if self.owners is None:
            return Lane(data, width)
        return ragged_lane(self.owners * width, data)

    def below(self, offsets: Array) -> "Level":
        """The level of the items that lie between these offsets, which start at 0."""
        return self._replace(owners=offsets if self.owners is None else offsets[self.owners])


class Column(ABC):
    """Knows how one type lies in lanes. Any thread may use it."""

    def __init__(self, kind: pa.DataType) -> None:
        self.kind = kind

    @cached_property
    def final_kind(self) -> pa.DataType:
        """What `from_lanes` gives, once all is read. Only dictionaries differ from `kind`."""
        return self.kind

    @property
    def dictionaries(self) -> list[Dictionary]:
        """Those that its codes refer to, at any depth."""
        return []

    @abstractmethod
    def to_lanes(self, array: pa.Array, level: Level) -> Lanes: ...

    @abstractmethod
    def from_lanes(self, size: int, lanes: Lanes, is_below_list: bool) -> pa.Array:
        """Takes as many of the lanes as `to_lanes` gives."""


def column_of(kind: pa.DataType) -> Column:
    types = pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return _Extension(kind)
    if types.is_run_end_encoded(kind):
        return _Runs(kind)
    if types.is_null(kind):
        return _Nulls(kind)
    if types.is_dictionary(kind):
        return CodedColumn(kind)
    if kind in BYTES_TYPES:
        return _Strings(kind)
    if types.is_nested(kind):
        from gpusort.batches.nested import nested_column  # it is made of columns in turn

        return nested_column(kind)
    return _Booleans(kind) if types.is_boolean(kind) else _Fixed(kind)


def as_batch(arrays: Sequence[pa.Array]) -> Batch[Array]:
    """For types without a dictionary, like `as_arrays`."""
    lanes = [lane for own in arrays for lane in column_of(own.type).to_lanes(own, Level(0))]
    return Batch(len(arrays[0]) if arrays else 0, lanes)


def as_arrays(batch: Batch[Array], kinds: Iterable[pa.DataType]) -> list[pa.Array]:
    lanes = iter(batch.lanes)
    return [column_of(kind).from_lanes(batch.rows, lanes, False) for kind in kinds]


def next_bytes(lanes: Lanes) -> Array:
    lane = next(lanes)
    assert lane is not None
    return lane.data


class NullableColumn(Column):
    def to_lanes(self, array: pa.Array, level: Level) -> Lanes:
        nulls = null_mask(array.indices if pa.types.is_dictionary(array.type) else array)
        if level.owners is None:
            yield flag_lane(nulls)
        else:
            yield level.lane(np.zeros(len(array), BYTE) if nulls is None else nulls.view(BYTE), 1)
        yield from self.value_lanes(array, nulls, level)

    def from_lanes(self, size: int, lanes: Lanes, is_below_list: bool) -> pa.Array:
        nulls, validity = next(lanes), None
        if nulls is not None and nulls.data.any():
            validity = pa.py_buffer(np.packbits(nulls.data == 0, bitorder="little"))
        return self.array(size, validity, lanes, is_below_list)

    @abstractmethod
    def value_lanes(self, array: pa.Array, nulls: Array | None, level: Level) -> Lanes:
        """A null's value is zero or empty where it can be a key, so that all nulls tie."""

    @abstractmethod
    def array(
        self, size: int, validity: pa.Buffer | None, lanes: Lanes, is_below_list: bool
    ) -> pa.Array: ...


class _Fixed(NullableColumn):
    def value_lanes(self, array: pa.Array, nulls: Array | None, level: Level) -> Lanes:
        data, width = value_bytes(array), self.kind.byte_width
        if nulls is not None:
            data = data.copy()
            data.reshape(len(array), width)[nulls] = 0
        yield level.lane(data, width)

    def array(
        self, size: int, validity: pa.Buffer | None, lanes: Lanes, is_below_list: bool
    ) -> pa.Array:
        return pa.Array.from_buffers(self.kind, size, [validity, pa.py_buffer(next_bytes(lanes))])


class _Booleans(NullableColumn):
    """With a byte for each of Arrow's bits."""

    def value_lanes(self, array: pa.Array, nulls: Array | None, level: Level) -> Lanes:
        yield level.lane(to_numpy(array.fill_null(False)).view(BYTE), 1)

    def array(
        self, size: int, validity: pa.Buffer | None, lanes: Lanes, is_below_list: bool
    ) -> pa.Array:
        bits = np.packbits(next_bytes(lanes), bitorder="little")
        return pa.Array.from_buffers(self.kind, size, [validity, pa.py_buffer(bits)])


class _Strings(NullableColumn):
    def value_lanes(self, array: pa.Array, nulls: Array | None, level: Level) -> Lanes:
        strings = array.cast(pa.large_binary())
        offsets, data = string_parts(strings if nulls is None else strings.fill_null(b""))
        if level.owners is None:
            yield ragged_lane(offsets, data)
        else:
            yield level.lane(np.diff(offsets).view(BYTE), INDEX.itemsize)
            yield ragged_lane(offsets[level.owners], data)

    def array(
        self, size: int, validity: pa.Buffer | None, lanes: Lanes, is_below_list: bool
    ) -> pa.Array:
        if is_below_list:
            offsets, data = offsets_of(next_bytes(lanes).view(INDEX)), next_bytes(lanes)
        else:
            lane = next(lanes)
            assert lane is not None
            offsets, data = offsets_from_zero(lane), lane.data
        # The wide type of the same kind, since a cast from bytes would check all the UTF-8.
        is_text = self.kind in (pa.string(), pa.large_string(), pa.string_view())
        wide = pa.large_string() if is_text else pa.large_binary()
        buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(data)]
        return pa.Array.from_buffers(wide, size, buffers).cast(self.kind)


class CodedColumn(NullableColumn):
    """The lane holds codes into the job's one dictionary, which stays on the host."""

    def __init__(self, kind: pa.DataType) -> None:
        super().__init__(kind)
        self.dictionary = Dictionary(kind.value_type)

    @property
    def dictionaries(self) -> list[Dictionary]:
        return [self.dictionary]

    @cached_property
    def final_kind(self) -> pa.DataType:
        """With wider indices if the batches' values together need them, and with no order if they
        have declared different ones."""
        last, values = len(self.dictionary.values) - 1, self.kind.value_type
        wide_enough = (
            indices
            for indices in (self.kind.index_type, pa.int16(), pa.int32())
            if last <= np.iinfo(_dtype_of(indices)).max
        )
        is_ordered = self.kind.ordered and self.dictionary.has_one_order
        return pa.dictionary(next(wide_enough), values, is_ordered)

    def value_lanes(self, array: pa.Array, nulls: Array | None, level: Level) -> Lanes:
        new_codes = self.dictionary.codes_of(array.dictionary, level.first_row)
        if len(self.dictionary.values) > np.iinfo(CODE).max:
            raise pa.ArrowInvalid("it has more values than int32 can number")
        indices = to_numpy(array.indices if nulls is None else array.indices.fill_null(0))
        codes = _translated(indices, new_codes, CODE)
        yield level.lane(fixed_lane(codes).data, CODE.itemsize)

    def array(
        self, size: int, validity: pa.Buffer | None, lanes: Lanes, is_below_list: bool
    ) -> pa.Array:
        values, places = self.dictionary.final
        dtype = _dtype_of(self.final_kind.index_type)
        indices = _translated(next_bytes(lanes).view(CODE), places, dtype)
        buffers = [validity, pa.py_buffer(indices)]
        return pa.DictionaryArray.from_buffers(self.final_kind, size, buffers, values)


def _dtype_of(integers: pa.DataType) -> DType:
    ((dtype, _),) = number_parts(integers)
    return dtype


def _translated(codes: Array, table: Array, dtype: DType) -> Array:
    """By Arrow, since NumPy would first widen every code. A null's 0 needs an entry too."""
    entries = from_integers(np.append(table, 0).astype(dtype))
    return to_numpy(pc.take(entries, from_integers(codes)))


class _Nulls(Column):
    def to_lanes(self, array: pa.Array, level: Level) -> Lanes:
        return iter(())

    def from_lanes(self, size: int, lanes: Lanes, is_below_list: bool) -> pa.Array:
        return pa.nulls(size)


class _Extension(Column):
    def __init__(self, kind: pa.DataType) -> None:
        super().__init__(kind)
        self._storage = column_of(kind.storage_type)

    @property
    def dictionaries(self) -> list[Dictionary]:
        return self._storage.dictionaries

    @cached_property
    def final_kind(self) -> pa.DataType:
        storage = self._storage.final_kind
        return self.kind if storage == self.kind.storage_type else storage

    def to_lanes(self, array: pa.Array, level: Level) -> Lanes:
        return self._storage.to_lanes(getattr(array, "storage", array), level)

    def from_lanes(self, size: int, lanes: Lanes, is_below_list: bool) -> pa.Array:
        storage = self._storage.from_lanes(size, lanes, is_below_list)
        return self.kind.wrap_array(storage) if self.final_kind is self.kind else storage


class _Runs(Column):
    """Run-end encoding is undone, since a sort breaks the runs up."""

    def __init__(self, kind: pa.DataType) -> None:
        super().__init__(kind)
        self._values = column_of(kind.value_type)

    @property
    def dictionaries(self) -> list[Dictionary]:
        return self._values.dictionaries

    def to_lanes(self, array: pa.Array, level: Level) -> Lanes:
        return self._values.to_lanes(pc.run_end_decode(array), level)

    def from_lanes(self, size: int, lanes: Lanes, is_below_list: bool) -> pa.Array:
        values = self._values.from_lanes(size, lanes, is_below_list)
        return pc.run_end_encode(values, run_end_type=self.kind.run_end_type)
