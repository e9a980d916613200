"""Dictionaries with only the values that some rows use. An ordered one keeps all of them."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches.children import fields_of, is_list
from gpusort.batches.dictionary import taken
from gpusort.keys import Array
from gpusort.keys.columns import to_numpy


class UsedValues:
    """Numbers those values of one dictionary that some arrays use, as the arrays come."""

    def __init__(self, values: pa.Array) -> None:
        self._values = values
        self._numbers = np.zeros(len(values), np.int32)  # counted from 1, since 0 is for unused
        self._used: list[Array] = []
        self._count = 0

    def renumbered(self, indices: pa.Array) -> pa.Array:
        used = np.sort(to_numpy(indices.unique().drop_null()))
        new = used[self._numbers[used] == 0]
        self._numbers[new] = self._count + 1 + np.arange(new.size)
        self._used.append(new)
        self._count += new.size
        numbers = pa.array(self._numbers).take(indices)
        return pc.subtract(numbers, pa.scalar(1, numbers.type)).cast(indices.type)

    def values(self) -> pa.Array:
        return taken(self._values, np.concatenate(self._used)).cast(self._values.type)


def can_prune(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_dictionary(kind):
        return not kind.ordered
    return any(can_prune(field.type) for field in fields_of(kind))


def pruned(rows: pa.RecordBatch) -> pa.RecordBatch:
    def prune(coded: pa.DictionaryArray) -> pa.DictionaryArray:
        used = UsedValues(coded.dictionary)
        return pa.DictionaryArray.from_arrays(used.renumbered(coded.indices), used.values())

    return with_dictionaries(rows, prune)


Change = Callable[[pa.DictionaryArray], pa.DictionaryArray]


def with_dictionaries(rows: pa.RecordBatch, change: Change) -> pa.RecordBatch:
    """Changes each unordered dictionary, at any depth. The rows must not be a slice."""
    columns = [_changed(column, change) for column in rows.columns]
    return pa.RecordBatch.from_arrays(columns, schema=rows.schema)


def _changed(array: pa.Array, change: Change) -> pa.Array:
    kind = array.type
    if not can_prune(kind):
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
