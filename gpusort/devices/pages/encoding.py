"""From lanes to the uncompressed pages of many row groups, in a few launches for them all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusort.batches import Lane
from gpusort.batches.lane import INDEX, offsets_of
from gpusort.devices.buffers import Buffer
from gpusort.devices.pages import kinds
from gpusort.devices.pages.base import (
    LENGTH_BYTES,
    SPAN,
    PagePrimitives,
    aligned,
    earlier_in_group,
    group_totals,
    spans_of,
    struct_of,
)
from gpusort.devices.pages.leaves import LEAF_TYPE, LeafLanes, LeafType
from gpusort.keys import Array, unsigned

# How a leaf is to be stored. It gets a bloom filter of so many bits for each value, if any.
STYLE = np.dtype([("encoding", INDEX), ("has_v2_pages", bool), ("filter_bits", np.float64)])

# As in page_bounds.cuh, page_chunks.cuh and page_encode.cu.
BOUNDS = struct_of(
    ("least", SPAN), ("greatest", SPAN), "least_ordinal", "greatest_ordinal", "has_nan"
)
_LEAF = struct_of(("type", LEAF_TYPE), "levels", "level_offsets", "values", "offsets", "width")
_HASH_TABLE = struct_of(
    *("holders", "codes", "slots", "capacity", "most_distinct", "most_size", "distinct", "size")
)
_CHUNK = struct_of(
    *("leaf", "first_row", "rows", "first_entry", "entries", "plain_size"),
    *("first_thread", "threads", ("table", _HASH_TABLE)),
    *("encoding", "code_bits", "first_page", "pages", ("filter", SPAN), ("bounds", BOUNDS)),
)
_SIZES = struct_of("present", "repetitions", "definitions", "values", "new_values", "new_size")
_SEGMENT = struct_of(("sizes", _SIZES), ("bounds", BOUNDS))
_PAGE = struct_of(
    *("chunk", "first_row", "rows", "first_entry", "entries", ("sizes", _SIZES)),
    *(("bounds", BOUNDS), "has_lengths", "first_code"),
    *("repetitions", "definitions", "values", "dictionary"),
)
_SEGMENTS = 32

CHUNK_BYTES = 2**13  # on the device for the tables and the codec, however small a chunk is

_SLOT = unsigned(4)
_CODE_BYTES = 2  # that any entry counts as, when pages are cut
_REPEATS_FOR_DICTIONARY = 4  # with fewer, compressed plain values are about as small
_SMALL_DICTIONARY = 64  # values, which are allowed however few the entries are
_MOST_DICTIONARY_BYTES = 2**20  # as with pyarrow
_HASHED_BY_THREAD, _WARP = 128, 32
_LEAST_FILTER_BITS, _MOST_FILTER_BITS = 2**8, 2**30  # by the format's rules


class PlainPages(NamedTuple):
    """Chunks are in the file's order, row group by row group, and data pages in the chunks'."""

    chunks: Array
    pages: Array
    levels: Array  # a span for each page: what stays uncompressed in the second version
    data: Array  # and the rest of it
    dictionaries: Array  # a span for each chunk; empty if it has no dictionary
    buffers: Sequence[Buffer]


class PageEncoder:
    """Any thread may use it."""

    def __init__(self, types: Sequence[LeafType], styles: Array) -> None:
        self._types, self._styles = types, styles
        self.type_table = np.array(list(map(tuple, types)), LEAF_TYPE)

    def encode(
        self, pages: PagePrimitives, lanes: Sequence[LeafLanes], cuts: Array, page_bytes: int
    ) -> PlainPages:
        """A row group lies between each cut and the next. Call it while the device is `working`.
        The bounds point into the lanes."""
        by_entry = [_by_entry(pages, *pair) for pair in zip(self._types, lanes, strict=True)]
        leaves = pages.post(self._leaf_table(pages, lanes, by_entry))
        chunks = self._measured_chunks(pages, leaves, cuts)
        chunks, _tables = self._with_hash_tables(pages, leaves, chunks)
        self._choose_pages(chunks, page_bytes)

        table = np.zeros(int(chunks["pages"].sum()), _PAGE)
        table["chunk"] = np.repeat(np.arange(chunks.size), chunks["pages"])
        posted, posted_chunks, count = pages.post(table), pages.post(chunks), table.size
        segments = pages.device.allocate(count * _SEGMENTS, _SEGMENT)
        pages.launch("cut_pages", count, posted, count, posted_chunks, leaves)
        arguments = posted, count, posted_chunks, leaves, segments
        pages.launch("measure_segments", segments.size, *arguments)
        pages.launch("add_up_pages", count, *arguments)
        pages.launch("bound_chunks", chunks.size, posted, posted_chunks, chunks.size, leaves)

        plain = self._laid_out(pages, pages.read(posted_chunks), pages.read(posted))
        arguments = pages.post(plain.pages), count, pages.post(plain.chunks), leaves, segments
        pages.launch("write_dictionaries", segments.size, *arguments)
        pages.launch("write_segments", segments.size, *arguments)
        kept = plain.pages["rows"] > 0
        return plain._replace(
            pages=plain.pages[kept], levels=plain.levels[kept], data=plain.data[kept]
        )

    def _leaf_table(
        self, pages: PagePrimitives, lanes: Sequence[LeafLanes], by_entry: Sequence[Lane[Buffer]]
    ) -> Array:
        rows, address = [], pages.address
        for leaf, (levels, *_), values in zip(self._types, lanes, by_entry, strict=True):
            of_levels = (address(levels.data), address(levels.offsets)) if levels else (0, 0)
            of_values = address(values.data) - values.base, address(values.offsets), values.width
            rows.append((tuple(leaf), *of_levels, *of_values))
        return np.array(rows, _LEAF)

    def _measured_chunks(self, pages: PagePrimitives, leaves: Buffer, cuts: Array) -> Array:
        chunks = np.zeros((cuts.size - 1, len(self._types)), _CHUNK)
        chunks["leaf"] = np.arange(len(self._types))
        chunks["first_row"], chunks["rows"] = cuts[:-1, None], np.diff(cuts)[:, None]
        posted = pages.post(chunks.ravel())
        pages.launch("measure_chunks", chunks.size, posted, chunks.size, leaves)
        return pages.read(posted)

    def _with_hash_tables(
        self, pages: PagePrimitives, leaves: Buffer, chunks: Array
    ) -> tuple[Array, list[Buffer]]:
        """For the chunks that may get a dictionary."""
        tries = self._styles["encoding"][chunks["leaf"]] == kinds.RLE_DICTIONARY
        entries, table = chunks["entries"] * tries, chunks["table"]
        least_widths = np.maximum(self.type_table["width"][chunks["leaf"]], LENGTH_BYTES)
        most = np.maximum(
            entries // _REPEATS_FOR_DICTIONARY, np.minimum(entries, _SMALL_DICTIONARY)
        )
        table["most_distinct"] = np.minimum(most, _MOST_DICTIONARY_BYTES // least_widths)
        table["most_size"] = _MOST_DICTIONARY_BYTES
        table["capacity"] = (2 * table["most_distinct"] + 1) * tries
        capacities, places = offsets_of(table["capacity"]), offsets_of(entries)
        holders = pages.zeros(int(capacities[-1]), _SLOT)
        codes = pages.device.allocate(holders.size, _SLOT)
        slots = pages.device.allocate(int(places[-1]), _SLOT)
        table["holders"] = pages.address(holders) + _SLOT.itemsize * capacities[:-1]
        table["codes"] = pages.address(codes) + _SLOT.itemsize * capacities[:-1]
        table["slots"] = pages.address(slots) + _SLOT.itemsize * places[:-1]
        chunks["threads"] = _WARP * -(-entries // (_WARP * _HASHED_BY_THREAD))
        threads = offsets_of(chunks["threads"])
        chunks["first_thread"] = threads[:-1]
        posted = pages.post(chunks)
        pages.launch("fill_tables", int(threads[-1]), posted, chunks.size, leaves)
        return pages.read(posted), [holders, codes, slots]

    def _choose_pages(self, chunks: Array, page_bytes: int) -> None:
        """Each chunk's encoding, and its number of pages."""
        table, wanted = chunks["table"], self._styles["encoding"][chunks["leaf"]]
        is_coded = (table["distinct"] > 0) & (table["distinct"] <= table["most_distinct"])
        is_coded &= table["size"] <= table["most_size"]
        chunks["encoding"] = np.where(is_coded | (wanted == kinds.RLE), wanted, kinds.PLAIN)
        _, code_bits = np.frexp(np.maximum(table["distinct"] - 1, 1))
        chunks["code_bits"] = np.where(is_coded, code_bits, 1)
        least_size = _CODE_BYTES * chunks["entries"]
        sizes = np.maximum(least_size, chunks["plain_size"] * (chunks["encoding"] == kinds.PLAIN))
        chunks["pages"] = np.minimum(-(-sizes // page_bytes), chunks["rows"])
        chunks["first_page"] = offsets_of(chunks["pages"])[:-1]

    def _laid_out(self, pages: PagePrimitives, chunks: Array, table: Array) -> PlainPages:
        """Tells the tables where everything goes, in one new buffer."""
        numbers, sizes = table["chunk"], table["sizes"]
        leaves, encodings = chunks["leaf"][numbers], chunks["encoding"][numbers]
        types, is_v2 = self.type_table[leaves], self._styles["has_v2_pages"][leaves]
        is_bits = (types["is_boolean"] > 0) & (encodings == kinds.PLAIN)
        value_sizes = np.where(is_bits, -(-sizes["present"] // 8), sizes["values"])
        value_heads = (encodings == kinds.RLE_DICTIONARY) + LENGTH_BYTES * (encodings == kinds.RLE)
        repetition_heads = LENGTH_BYTES * (~is_v2 & (types["max_repetition"] > 0))
        definition_heads = LENGTH_BYTES * (~is_v2 & (types["max_definition"] > 0))
        level_sizes = repetition_heads + sizes["repetitions"]
        level_sizes += definition_heads + sizes["definitions"]
        page_sizes = level_sizes + value_heads + value_sizes

        is_coded = chunks["encoding"] == kinds.RLE_DICTIONARY
        present = group_totals(sizes["present"], numbers, chunks.size)
        distinct = np.where(is_coded, chunks["table"]["distinct"], present)
        filter_sizes = _filter_sizes(distinct, self._styles["filter_bits"][chunks["leaf"]])
        dictionary_sizes = chunks["table"]["size"] * is_coded
        # It is the part that will be compressed that must be aligned.
        uncompressed = level_sizes * is_v2
        padding = aligned(uncompressed) - uncompressed
        spans, buffers = pages.reserve(
            np.concatenate([padding + page_sizes, dictionary_sizes, filter_sizes])
        )
        own, dictionaries, filters = np.split(spans, [table.size, table.size + chunks.size])

        starts = own["address"] + padding
        table["has_lengths"] = ~is_v2
        table["repetitions"] = starts + repetition_heads
        table["definitions"] = table["repetitions"] + sizes["repetitions"] + definition_heads
        table["values"] = starts + level_sizes + value_heads
        table["first_code"] = earlier_in_group(sizes["new_values"], numbers)
        table["dictionary"] = dictionaries["address"][numbers]
        table["dictionary"] += earlier_in_group(sizes["new_size"], numbers)
        chunks["filter"] = spans_of(filters["address"] * (filter_sizes > 0), filter_sizes)
        data = spans_of(starts + uncompressed, page_sizes - uncompressed)
        return PlainPages(
            chunks, table, spans_of(starts, uncompressed), data, dictionaries, buffers
        )


def _by_entry(pages: PagePrimitives, leaf: LeafType, lanes: LeafLanes) -> Lane[Buffer]:
    """A leaf's values, with a row for each entry."""
    values = lanes.values
    assert values is not None
    if leaf.width:
        return Lane(values.data, leaf.width)
    if lanes.lengths is None:
        return values
    entries = lanes.lengths.data.size // LENGTH_BYTES
    offsets = pages.device.allocate(entries + 1, INDEX)
    pages.launch("widen_lengths", entries, lanes.lengths.data, entries, offsets)
    pages.scan(offsets)
    return Lane(values.data, 0, offsets)


def _filter_sizes(distinct: Array, bits_for_each: Array) -> Array:
    """Powers of two, as readers expect."""
    bits = np.clip(distinct * bits_for_each, _LEAST_FILTER_BITS, _MOST_FILTER_BITS)
    sizes: Array = (1 << np.ceil(np.log2(bits)).astype(INDEX)) // 8 * (bits_for_each > 0)
    return sizes
