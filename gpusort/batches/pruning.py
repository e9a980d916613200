"""Dictionaries with only the values that some rows use. An ordered one keeps all of them."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from gpusort.batches.children import fields_of, is_list, storage_type
from gpusort.batches.dictionary import taken
from gpusort.keys import Array
from gpusort.keys.columns import from_integers, to_numpy


class UsedValues:
    """Numbers those values of one dictionary that some arrays use, as the arrays come."""

    def __init__(self, first: pa.DictionaryArray) -> None:
        self._values, self._keeps_all = first.dictionary, first.type.ordered
        self._is_used = np.zeros(len(self._values), bool)
        self._numbers = np.zeros(len(self._values), np.int32)
        self._used: list[Array] = []
        self._count = 0

    def renumbered(self, indices: pa.Array) -> pa.Array:
        if self._keeps_all:
            return indices
        used = _distinct(indices)
        new = used[~self._is_used[used]]
        self._numbers[new], self._is_used[new] = self._count + np.arange(new.size), True
        self._used.append(new)
        self._count += new.size
        return pa.array(self._numbers).take(indices).cast(indices.type)

    def known_values(self, indices: pa.Array) -> pa.Array:
        """Those that these indices share with the earlier ones."""
        if self._keeps_all:
            return self._values
        used = _distinct(indices)
        return taken(self._values, used[self._is_used[used]]).cast(self._values.type)

    def values(self) -> pa.Array:
        if self._keeps_all:
            return self._values
        return taken(self._values, np.concatenate(self._used)).cast(self._values.type)


def _distinct(indices: pa.Array) -> Array:
    """In rising order."""
    found = indices.unique()
    return np.sort(to_numpy(found.drop_null() if found.null_count else found))


def can_prune(kind: pa.DataType) -> bool:
    return any(not own.ordered for own in _dictionaries_in(kind))


def _dictionaries_in(kind: pa.DataType) -> list[pa.DictionaryType]:
    kind = storage_type(kind)
    if pa.types.is_dictionary(kind):
        return [kind]
    return [own for field in fields_of(kind) for own in _dictionaries_in(field.type)]


def recoded(like: pa.DictionaryArray, indices: pa.Array, values: pa.Array) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(indices, values, ordered=like.type.ordered, safe=False)


def pruned(rows: pa.RecordBatch) -> pa.RecordBatch:
    def prune(coded: pa.DictionaryArray) -> pa.DictionaryArray:
        if not len(coded.dictionary):  # below a null struct, pyarrow decodes the index 0 even so
            return coded
        used = _distinct(coded.indices)
        if used.size == len(coded.dictionary) or coded.type.ordered:
            return coded
        numbers = np.zeros(len(coded.dictionary), used.dtype)
        numbers[used] = np.arange(used.size)
        values = taken(coded.dictionary, from_integers(used)).cast(coded.dictionary.type)
        return recoded(coded, from_integers(numbers).take(coded.indices), values)

    return with_dictionaries(rows, prune)


Change = Callable[[pa.DictionaryArray], pa.DictionaryArray]


def with_dictionaries(rows: pa.RecordBatch, change: Change) -> pa.RecordBatch:
    """Changes each dictionary, at any depth, always in one order. The rows must not be a slice."""
    columns = [_changed(column, change) for column in rows.columns]
    return pa.RecordBatch.from_arrays(columns, schema=rows.schema)


def _changed(array: pa.Array, change: Change) -> pa.Array:
    kind = array.type
    if not _dictionaries_in(kind):
        return array
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(_changed(array.storage, change))
    if pa.types.is_dictionary(kind):
        return change(array)
    children = [array.values] if is_list(kind) else map(array.field, range(kind.num_fields))
    changed = [_changed(child, change) for child in children]
    return pa.Array.from_buffers(
        kind, len(array), array.buffers()[: kind.num_buffers], children=changed
    )
