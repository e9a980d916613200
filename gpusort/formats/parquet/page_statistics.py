"""The statistics and column indexes of chunks that a device has encoded, from its bounds."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from gpusort.batches.lane import offsets_of
from gpusort.devices.pages.base import PagePrimitives, group_totals, spans_of
from gpusort.devices.pages.encoding import PlainPages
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


class Statistics:
    """Make it while the device is `working`. Its methods then need only the host."""

    def __init__(
        self, pages: PagePrimitives, plain: PlainPages, types: Array, is_indexed: Array
    ) -> None:
        """Each chunk has one of the `types`, and a column index if it `is_indexed`."""
        self._types, bounds = types, plain.chunks["bounds"]
        longest = np.maximum(bounds["least"]["size"], bounds["greatest"]["size"])
        # A chunk with a NaN gets no bounds, for the reason that `by_pyarrow.py` gives.
        self._has_bounds = (longest >= 0) & (longest <= _LONGEST_BOUND) & (bounds["has_nan"] == 0)
        self._of_chunks = _fetched(pages, types, bounds, _LONGEST_BOUND * self._has_bounds)

        self._pages = plain.pages[is_indexed[plain.pages["chunk"]]]
        of_pages = types[self._pages["chunk"]]
        # A value of a fixed width cannot be cut, so a leaf of longer ones gets no column index.
        self._limits = _LONGEST_PAGE_BOUND * (of_pages["width"] <= _LONGEST_PAGE_BOUND)
        self._of_pages = _fetched(pages, of_pages, self._pages["bounds"], self._limits)

    def of_chunks(self, nulls: Array) -> pa.Array:
        least, greatest = self._of_chunks
        fields = {
            chunks.NULL_COUNT: i64s(nulls),
            chunks.GREATEST: binaries(greatest).where(self._has_bounds),
            chunks.LEAST: binaries(least).where(self._has_bounds),
        }
        return arrays.only(self._types["order"] != SortOrder.UNORDERED, structs(fields).encoded)

    def column_indexes(self) -> pa.Array:
        """The numbers are the fields of parquet.thrift's ColumnIndex."""
        bounds, numbers, count = self._pages["bounds"], self._pages["chunk"], self._types.size
        least = _replaced(self._of_pages[0], bounds["least"]["size"] > self._limits, _below)
        is_cut = bounds["greatest"]["size"] > self._limits
        greatest = _replaced(self._of_pages[1], is_cut, _above)
        lacks_bounds = (bounds["has_nan"] > 0) | (is_cut & (arrays.sizes_of(greatest) == 0))

        counts, present = np.bincount(numbers, minlength=count), self._pages["sizes"]["present"]
        fields = {
            1: lists(arrays.boolean_items(present == 0), counts),
            2: lists(binaries(least), counts),
            3: lists(binaries(greatest), counts),
            4: i32s(np.full(count, _UNORDERED)),
            5: lists(i64s(self._pages["entries"] - present), counts),
        }
        is_whole = (counts > 0) & (group_totals(lacks_bounds, numbers, count) == 0)
        is_whole &= self._types["order"] != SortOrder.UNORDERED
        return arrays.only(is_whole, structs(fields).encoded)


def _fetched(
    pages: PagePrimitives, types: Array, bounds: Array, limits: Array
) -> tuple[pa.Array, pa.Array]:
    """The least values and the greatest, each with at most its limit of bytes."""
    spans = np.concatenate([bounds["least"], bounds["greatest"]])
    sizes = np.clip(spans["size"], 0, np.tile(limits, 2))
    data = pages.device.to_host(pages.joined(spans_of(spans["address"], sizes)))
    # The bounds of floats must span both zeros, which differ in their last byte.
    offsets, are_floats = offsets_of(sizes), (types["order"] == SortOrder.FLOAT) & (limits > 0)
    least_ends, greatest_ends = np.split(offsets[1:] - 1, 2)
    data[least_ends[are_floats & np.isin(bounds["least_ordinal"], _ZERO_ORDINALS)]] = 0x80
    data[greatest_ends[are_floats & np.isin(bounds["greatest_ordinal"], _ZERO_ORDINALS)]] = 0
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
