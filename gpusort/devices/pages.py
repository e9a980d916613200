"""What a device needs to encode a flat Parquet column, and what it gives back."""

from enum import IntEnum
from typing import NamedTuple

from gpusort.batches import Lane
from gpusort.devices.buffers import Buffer
from gpusort.keys import Array

PAGE_BYTES = 2**22  # each costs its thread several waits for the GIL
SCRATCH_BYTES = 28  # on the device, for each cell of a row group


class SortOrder(IntEnum):
    """How values compare in the statistics, as in parquet.cu."""

    BYTES, UNSIGNED, SIGNED, FLOAT = range(4)


class Leaf(NamedTuple):
    """How Parquet stores a column."""

    order: SortOrder
    width: int  # of a value, or 0 where its length precedes it
    is_big_endian: bool
    is_optional: bool
    tries_dictionary: bool


class LeafLanes(NamedTuple):
    leaf: Leaf
    nulls: Buffer | None
    values: Lane[Buffer]
    codes: Buffer | None = None  # each row's place among the values, if they are a dictionary


class Page(NamedTuple):
    rows: range  # in the row group, from a multiple of eight on
    values: Array  # plain, or else packed codes in whole groups of eight


class Values(NamedTuple):
    """What a chunk holds. Nulls show only in the `levels`."""

    present: int
    levels: Array | None  # a bit for each row that is not null
    pages: list[Page]  # only one, if there is a dictionary
    bounds: list[Array]  # the least and the greatest in their plain bytes, if there are any
    dictionary: Array | None = None  # plain
    distinct: int = 0


def code_bits(distinct: int) -> int:
    return max(1, (distinct - 1).bit_length())
