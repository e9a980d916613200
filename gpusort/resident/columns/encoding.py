"""Parquet's encodings on a GPU: a dictionary where values repeat, and else plain values."""

from enum import IntEnum
from typing import NamedTuple

from gpusort.devices import Buffer
from gpusort.devices.cuda.programs import PARQUET
from gpusort.formats.parquet.pages import Leaf, Values
from gpusort.keys import Array, unsigned
from gpusort.resident import arrays
from gpusort.resident.arrays import BYTE, INDEX

_PLACE = unsigned(4)
_REPEATS_FOR_DICTIONARY = 4  # with fewer, compressed plain values are about as small
_MOST_BYTES = 2**30  # a page's size has 31 bits


class Kind(IntEnum):
    """How values compare, as in parquet.cu."""

    BYTES, UNSIGNED, SIGNED, FLOAT = range(4)


class Stored(NamedTuple):
    """A column's values, which are `data`'s items or else lie between `offsets`."""

    kind: Kind
    data: Buffer
    offsets: Buffer | None = None
    codes: Buffer | None = None  # each row's value, if it has none of its own

    def described(self, rows: Buffer) -> Array:
        own = self.codes, self.data, self.offsets, self.data.dtype.itemsize, self.kind
        return arrays.described(arrays.gpu_of(rows), rows, rows.size, *own)


def encode(stored: Stored, rows: Buffer, nulls: Buffer | None, leaf: Leaf) -> Values | None:
    """`nulls` are those of the `rows`."""
    gpu, present = arrays.gpu_of(rows), None
    if nulls:
        present, is_present = arrays.received(nulls) == 0, arrays.sequence(gpu, rows.size + 1, 1, 0)
        arrays.overwrite(is_present.part(0, rows.size), 0, where=nulls)
        rows = arrays.take(rows, arrays.ones_in(is_present))
    rows, codes, bits = (leaf.tries_dictionary and _coded(stored, rows)) or (rows, None, 0)

    chunk, count, offsets = stored.described(rows), rows.size, None
    size = count * leaf.width
    if not leaf.width:
        offsets = arrays.new_counts(gpu, count)
        gpu.spread(PARQUET, "measure_plain", count, chunk, offsets)
        size = arrays.add_up(offsets)
    if size > _MOST_BYTES:
        return None
    plain, extremes = gpu.allocate(size, BYTE), gpu.allocate(2, _PLACE)
    gpu.spread(
        PARQUET, "write_plain", count, chunk, offsets, leaf.width, int(leaf.is_big_endian), plain
    )
    gpu.clear(extremes)
    gpu.sweep(PARQUET, "find_extremes", count, chunk, extremes)
    least, greatest = arrays.received(extremes).tolist()
    return Values(
        present,
        arrays.received(plain),
        arrays.received(offsets) if offsets else range(0, size + 1, leaf.width),
        (least - 1, greatest - 1) if least else None,
        arrays.received(codes) if codes else None,
        bits,
    )


def _coded(stored: Stored, rows: Buffer) -> tuple[Buffer, Buffer, int] | None:
    """The first row with each value, all rows' packed codes, and their bits; if that pays."""
    gpu, chunk, size = arrays.gpu_of(rows), stored.described(rows), rows.size
    table, slots = gpu.allocate(2 * size, _PLACE), gpu.allocate(size, _PLACE)
    firsts = arrays.new_counts(gpu, size)
    gpu.clear(table)
    gpu.spread(PARQUET, "find_slots", size, chunk, table, table.size, slots)
    gpu.spread(PARQUET, "mark_firsts", size, table, slots, size, firsts)
    distinct = arrays.add_up(firsts)
    if not 0 < distinct * _REPEATS_FOR_DICTIONARY <= size:
        return None
    bits, groups = max(1, (distinct - 1).bit_length()), -(-size // 8)
    codes, distinct_rows = gpu.allocate(groups * bits, BYTE), gpu.allocate(distinct, INDEX)
    gpu.spread(
        PARQUET, "pack_codes", groups, chunk, table, slots, firsts, bits, codes, distinct_rows
    )
    return distinct_rows, codes, bits
