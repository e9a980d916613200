"""The statistics and column indexes of chunks that a device has encoded, from its bounds."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from gpusort.batches.lane import offsets_of
from gpusort.devices.pages.base import PagePrimitives, group_totals, spans_of
from gpusort.devices.pages.leaves import SortOrder
from gpusort.formats.parquet import chunks
from gpusort.formats.parquet import thrift_arrays as arrays
from gpusort.formats.parquet.thrift_arrays import binaries, i32s, i64s, lists, structs
from gpusort.keys import Array
from gpusort.keys.columns import from_parts

_LONGEST_BOUND = 2**12  # longer values stay out of the statistics, as with pyarrow
_LONGEST_PAGE_BOUND = 2**8  # longer strings are cut, or the index might outgrow the pages
_UNORDERED = 0  # a BoundaryOrder of parquet.thrift
_ZERO_ORDINALS = (2**63 - 1, -(2**63))  # of page_bounds.cuh, as int64


def statistics(pages: PagePrimitives, types: Array, bounds: Array, nulls: Array) -> pa.Array:
    """For each chunk. One with a NaN gets no bounds, for the reason that `by_pyarrow.py` gives."""
    longest = np.maximum(bounds["least"]["size"], bounds["greatest"]["size"])
    are_usable = (longest >= 0) & (longest <= _LONGEST_BOUND) & (bounds["has_nan"] == 0)
    least, greatest = _fetched(pages, types, bounds, _LONGEST_BOUND * are_usable)
    fields = {
        chunks.NULL_COUNT: i64s(nulls),
        chunks.GREATEST: binaries(greatest).where(are_usable),
        chunks.LEAST: binaries(least).where(are_usable),
    }
    return arrays.only(types["order"] != SortOrder.UNORDERED, structs(fields).encoded)


def column_indexes(pages: PagePrimitives, types: Array, table: Array, count: int) -> pa.Array:
    """For so many chunks, of which those that are to have one have their pages in the `table`. The
    numbers are the fields of parquet.thrift's ColumnIndex."""
    bounds, present, numbers = table["bounds"], table["sizes"]["present"], table["chunk"]
    limits = np.where(types["width"], types["width"], _LONGEST_PAGE_BOUND)
    least, greatest = _fetched(pages, types, bounds, limits)
    least = _replaced(least, bounds["least"]["size"] > limits, _below)
    is_cut = bounds["greatest"]["size"] > limits
    greatest = _replaced(greatest, is_cut, _above)
    lacks_bounds = (types["order"] == SortOrder.UNORDERED) | (bounds["has_nan"] > 0)
    lacks_bounds |= is_cut & (arrays.sizes_of(greatest) == 0)

    counts = np.bincount(numbers, minlength=count)
    fields = {
        1: lists(arrays.boolean_items(present == 0), counts),
        2: lists(binaries(least), counts),
        3: lists(binaries(greatest), counts),
        4: i32s(np.full(count, _UNORDERED)),
        5: lists(i64s(table["entries"] - present), counts),
    }
    is_whole = (counts > 0) & (group_totals(lacks_bounds, numbers, count) == 0)
    return arrays.only(is_whole, structs(fields).encoded)


def _fetched(
    pages: PagePrimitives, types: Array, bounds: Array, limits: Array
) -> tuple[pa.Array, pa.Array]:
    """The least values and the greatest, each with at most its limit of bytes."""
    spans = np.concatenate([bounds["least"], bounds["greatest"]])
    sizes = np.clip(spans["size"], 0, np.tile(limits, 2))
    with pages.device.working("format"):
        data = pages.device.to_host(pages.joined(spans_of(spans["address"], sizes)))
    # The bounds of floats must span both zeros, which differ in their last byte.
    offsets, is_float = offsets_of(sizes), types["order"] == SortOrder.FLOAT
    for ends, name, sign in zip(
        np.split(offsets[1:], 2), ("least", "greatest"), (128, 0), strict=True
    ):
        is_zero = is_float & np.isin(bounds[f"{name}_ordinal"], _ZERO_ORDINALS)
        data[ends[is_zero & (limits > 0)] - 1] = sign
    values = from_parts(offsets, data)
    return values[: bounds.size], values[bounds.size :]


def _replaced(strings: pa.Array, is_cut: Array, change: Callable[[bytes], bytes]) -> pa.Array:
    if not is_cut.any():
        return strings
    pairs = zip(strings.to_pylist(), is_cut.tolist(), strict=True)
    return pa.array([change(own) if cut else own for own, cut in pairs], pa.large_binary())


def _below(prefix: bytes) -> bytes:
    """Without a last letter of UTF-8, which may not be whole."""
    return prefix.rstrip(bytes(range(0x80, 0xC0)))[:-1]


def _above(prefix: bytes) -> bytes:
    """It follows every string with this prefix, and is UTF-8 if they are. Empty if none is."""
    stem = prefix.rstrip(bytes(range(0x7F, 0x100)))
    return stem and stem[:-1] + bytes([stem[-1] + 1])
