"""One dictionary for a whole job, so that a code means the same in every batch."""

import threading
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.keys import Array
from gpusort.keys.columns import BYTES_TYPES, to_numpy

_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def decoded(coded: pa.DictionaryArray) -> pa.Array:
    values = coded.dictionary
    if not len(values) and values.type in BYTES_TYPES:
        values = pa.array([""], values.type)  # below a null struct, pyarrow decodes the index 0
    return taken(values, coded.indices)


def taken(values: pa.Array, indices: pa.Array | Array) -> pa.Array:
    """Views come back as large strings, since Arrow cannot take from them."""
    return values.cast(_WITHOUT_VIEWS.get(values.type, values.type)).take(indices)


class Dictionary:
    """Threads add to it in any order, and it ends in the order in which the input has its values.

    Until then a value's code is its place in `values`, which only grow.
    """

    def __init__(self, value_type: pa.DataType) -> None:
        self._value_type = value_type
        self.values = pa.nulls(0, _WITHOUT_VIEWS.get(value_type, value_type))
        # For each value: the first row of the earliest batch that has it, and its place there.
        self._origins = np.zeros((0, 2), np.int64)
        self._lock = threading.Lock()
        self.has_one_order = True  # each batch's dictionary has been a beginning of this one

    def codes_of(self, values: pa.Array, first_row: int) -> Array:
        """For the dictionary of the batch that begins at this row of the input."""
        if values.type != self.values.type:
            values = values.cast(self.values.type)
        with self._lock:
            codes = self._find_or_add(values)
            self.has_one_order &= bool((codes == np.arange(codes.size)).all())
            is_earlier = first_row < self._origins[codes, 0]
            self._origins[codes[is_earlier], 0] = first_row
            self._origins[codes[is_earlier], 1] = np.flatnonzero(is_earlier)
        return codes

    @cached_property
    def final(self) -> tuple[pa.Array, Array]:
        """Once all is read: the values in their order, and the place that each code has there."""
        order = np.lexsort((self._origins[:, 1], self._origins[:, 0]))
        values = self.values
        if (np.diff(order) < 0).any():
            values = values.take(order)
        if values.type != self._value_type:
            values = values.cast(self._value_type)
        return values, order.argsort()

    def _find_or_add(self, values: pa.Array) -> Array:
        known = len(self.values)
        if not known:
            self.values = pa.concat_arrays([values])  # a copy, which outlives a mapped file
            codes = np.arange(len(values))
        elif values.equals(self.values[: len(values)]):
            return np.arange(len(values))
        else:
            found = pc.index_in(values, self.values, skip_nulls=False)
            if not found.null_count:
                return to_numpy(found)
            is_new, codes = to_numpy(found.is_null()), to_numpy(found.fill_null(0)).astype(np.int64)
            codes[is_new] = known + np.arange(is_new.sum())
            self.values = pa.concat_arrays([self.values, values.filter(is_new)])
        unseen = np.full((len(self.values) - known, 2), np.iinfo(np.int64).max)
        self._origins = np.concatenate([self._origins, unseen])
        return codes
