"""A table's keys, reduced to two kinds of field. Rows compare by one field after another.

A field's arrays lie where the rows do. Those made here are NumPy's.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpusort.by import SortKey
from gpusort.keys.key_type import Array, KeyType

PRESENT = 2  # among absences, the rank of a value: NaN and nulls lie on either side of it


class Digits(NamedTuple):
    """An unsigned number for each row: the low `bits` of its word."""

    words: Any
    bits: int
    origin: int = 0  # added to the words, it makes them compare with those of any other rows

    @classmethod
    def of(cls, ordinals: Array, descending: bool, present: Array | None = None) -> "Digits":
        """In as few bits as their range needs. Rows that are not `present` all tie."""
        counted = ordinals if present is None else ordinals[present]
        low, high = (counted.min(), counted.max()) if counted.size else np.zeros(2, ordinals.dtype)
        words = high - ordinals if descending else ordinals - low
        if present is not None:
            words *= present
        return cls(words, int(high - low).bit_length(), int(~high if descending else low))


class Absences(Digits):
    """Where a key has them, its first field. The rows that it sets apart tie in the others."""


class Strings(NamedTuple):
    """A run of `data`'s bytes for each row, compared as unsigned bytes. A prefix comes first."""

    data: Any
    starts: Any
    lengths: Any
    descending: Any  # a bool, or one for each row where an earlier field tells the two kinds apart


Field: TypeAlias = Digits | Strings


class Key(NamedTuple):
    """A column as it was read for sorting."""

    column: str
    type: str
    fields: list[Field]


def all_fields(keys: Sequence[Key]) -> list[Field]:
    return [field for key in keys for field in key.fields]


def absences(key: SortKey, nulls: Array | None, nans: Array | None = None) -> list[Field]:
    """The field that puts values before NaN before nulls, or the reverse, if there are any."""
    ranks = [mask * np.uint8(rank) for rank, mask in ((1, nans), (2, nulls)) if mask is not None]
    if not ranks:
        return []
    rank = np.maximum(ranks[0], ranks[-1])
    return [Absences.of(PRESENT - rank if key.nulls_first else PRESENT + rank, False)]


def number_fields(values: Array, key: SortKey, nulls: Array | None = None) -> list[Field]:
    """For any dtype that an array may have. NaT is a null."""
    key_type = KeyType(values.dtype)
    native = key_type.native(values.view(key_type.bits))
    nans = key_type.missing(native)
    if nans is not None and not nans.any():
        nans = None
    if key_type.is_time and nans is not None:
        nulls, nans = nans, None
    absent = [mask for mask in (nulls, nans) if mask is not None]
    present = ~(absent[0] | absent[-1]) if absent else None
    digits = Digits.of(key_type.ordinals(native), key.descending, present)
    return [*absences(key, nulls, nans), digits]
