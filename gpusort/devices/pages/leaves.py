"""A Parquet leaf as lanes. They hold its levels and physical values, and know no logical type.

As in a page, a leaf is a sequence of *entries*: values, nulls and empty lists. Each has a
repetition level, which is 0 where a row begins, and a definition level. In place of the latter we
keep its *absence*, the distance from the greatest level, so that a lane of zeros means no nulls.
"""

from enum import IntEnum
from typing import NamedTuple

from gpusort.batches import Lane
from gpusort.devices.buffers import Buffer
from gpusort.devices.pages.base import struct_of

MOST_LEVELS = 255  # since a byte holds each


class SortOrder(IntEnum):
    """How values compare in the statistics, as in parquet.cuh."""

    UNORDERED, BYTES, UNSIGNED, SIGNED, FLOAT, SIGNED_BIG_ENDIAN = range(6)


class LeafType(NamedTuple):
    width: int  # of a value, or 0 for a string; a boolean takes a byte
    is_boolean: bool
    order: SortOrder
    max_repetition: int
    max_definition: int

    @property
    def has_many_absences(self) -> bool:
        """Then as a key it needs null flags beside its levels, since all its nulls must tie."""
        return self.max_definition > 1


LEAF_TYPE = struct_of(*LeafType._fields)


class LeafLanes(NamedTuple):
    """Those of a repeated leaf are all ragged, since a row has any number of entries."""

    levels: Lane[Buffer] | None  # for each entry, its repetition if it has one, and its absence
    values: Lane[Buffer] | None  # an absent one is zero, or an empty string
    lengths: Lane[Buffer] | None = None  # of a repeated leaf's strings, as uint32
    nulls: Lane[Buffer] | None = None  # flags, for a key that `has_many_absences`


LANES_IN_LEAF = len(LeafLanes._fields)
