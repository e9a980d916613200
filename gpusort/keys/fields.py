"""The one form of a key: fields, which say how to compare the bytes that a row has in a lane.

Rows compare by one field after another. A field depends on the job and never on a batch, so any
two rows of a job compare alike, wherever they lie. kernels/fields.cuh reads fields on a GPU.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from gpusort.by import SortKey
from gpusort.keys.key_type import Array, DType, KeyType, unsigned


class NumberField(NamedTuple):
    """A number of a sortable dtype, `offset` bytes into each row of a lane of one width."""

    lane: int
    dtype: DType
    descending: bool = False
    missing_first: bool = False  # where NaN and NaT go, whatever the direction
    offset: int = 0
    step: int = 1  # any two values differ by a multiple of this

    @property
    def flip(self) -> int:
        """The bits that are inverted to reverse the order."""
        return self._greatest if self.descending else 0

    @property
    def missing(self) -> int:
        """The ordinal of NaN and NaT."""
        return 0 if self.missing_first else self._greatest

    @property
    def bias(self) -> int:
        """Times use every ordinal but one, so they shift to free the end where NaT belongs."""
        if not KeyType(self.dtype).is_time or self.descending != self.missing_first:
            return 0
        return 1 if self.descending else self._greatest

    @property
    def _greatest(self) -> int:
        return (1 << 8 * self.dtype.itemsize) - 1

    def ordinals_in(self, data: Array, width: int, rows: slice | Array) -> Array:
        """Of some of the rows that lie end to end in `data`."""
        size, bits = data.size // width, unsigned(self.dtype.itemsize)
        return self.ordinals(np.ndarray(size, bits, data[self.offset :], strides=width)[rows])

    def ordinals(self, bits: Array) -> Array:
        """Unsigned numbers whose order is the field's, from its values' bits."""
        key_type = KeyType(self.dtype)
        native = key_type.native(bits)
        ordinals: Array = key_type.ordinals(native)
        if self.descending:
            ordinals = ~ordinals
        if (is_missing := key_type.missing(native)) is not None:
            ordinals = np.where(is_missing, self.missing, ordinals + self.bias)
        return ordinals


class BytesField(NamedTuple):
    """A row's bytes but for `offset` at its start and `trim` at its end. A prefix comes first."""

    lane: int
    descending: bool = False
    offset: int = 0
    trim: int = 0


Field: TypeAlias = NumberField | BytesField


def null_field(lane: int, key: SortKey) -> NumberField:
    """For a lane of flags. It goes before the value's field, in which all nulls must tie."""
    return NumberField(lane, unsigned(1), descending=key.nulls_first)


def number_field(
    lane: int, dtype: DType, key: SortKey, *, offset: int = 0, step: int = 1
) -> NumberField:
    return NumberField(lane, dtype, key.descending, key.nulls_first, offset, step)
