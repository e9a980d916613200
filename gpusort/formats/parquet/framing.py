"""Chunks whose pages a device encodes and compresses. The host adds only headers and metadata.

Everything is done for all the pages of many row groups at once. Their bytes stay on the device, in
the order in which the file will have them.
"""

from collections.abc import Callable, Sequence
from math import log
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpusort.batches.lane import INDEX, offsets_of
from gpusort.devices import Buffer
from gpusort.devices.pages import kinds
from gpusort.devices.pages.base import (
    LENGTH_BYTES,
    SPAN,
    PagePrimitives,
    earlier_in_group,
    group_totals,
    struct_of,
)
from gpusort.devices.pages.codecs import Means, compressed
from gpusort.devices.pages.encoding import STYLE, PageEncoder, PlainPages
from gpusort.devices.pages.leaves import LeafLanes, LeafType
from gpusort.errors import InputError
from gpusort.formats.parquet import chunks, thrift
from gpusort.formats.parquet import thrift_arrays as arrays
from gpusort.formats.parquet.chunks import Chunk, ChunkFacts, ResultLeaf
from gpusort.formats.parquet.layout import BLOOM_BITS, CODEC_NUMBERS, DICTIONARY
from gpusort.formats.parquet.page_input import (
    CHECKSUM,
    DATA_HEADER,
    DATA_HEADER_V2,
    DICTIONARY_HEADER,
)
from gpusort.formats.parquet.page_statistics import Statistics
from gpusort.formats.parquet.schema import Physical
from gpusort.formats.parquet.thrift_arrays import i32s, i64s, lists, structs
from gpusort.keys import Array
from gpusort.keys.columns import string_parts

DEVICE_ENCODINGS = {"PLAIN": kinds.PLAIN, "RLE": kinds.RLE, DICTIONARY: kinds.RLE_DICTIONARY}

_ONLY_CHOICE = thrift.struct(
    {1: thrift.struct({})}
)  # of a bloom filter's algorithm, hash and codec
_LARGEST_PAGE = 2**31 - 1

_PAGE = struct_of(
    *("chunk", "kind", "encoding", "entries", "nulls", "first_row", "rows"),
    *("repetition_size", "definition_size", ("levels", SPAN), ("data", SPAN)),
)


class _Placed(NamedTuple):
    """Pages and bloom filters in one buffer."""

    data: Buffer
    page_starts: Array
    page_sizes: Array  # with their headers, like the next
    filter_starts: Array  # for each chunk
    filter_sizes: Array


class ChunkMaker:
    """Any thread may use it."""

    def __init__(
        self,
        leaves: Sequence[ResultLeaf],
        types: Sequence[LeafType],
        check_page: Callable[[int], None],
    ) -> None:
        """`check_page` may refuse the size of the largest page, before that is compressed."""
        self._check_page = check_page
        layouts = [leaf.layout for leaf in leaves]
        self._encoder = PageEncoder(types, np.array(list(map(_style, leaves)), STYLE))
        self._types = self._encoder.type_table
        self._codecs = np.array([own.codec for own in layouts])
        self._has_v2_pages = np.array([own.has_v2_pages for own in layouts])
        self._has_checksums = np.array([own.has_checksums for own in layouts])
        self._has_page_index = np.array([own.has_page_index for own in layouts])
        self._descriptions = [
            [_description(leaf, is_coded=is_coded) for is_coded in (False, True)] for leaf in leaves
        ]

    def make(
        self,
        pages: PagePrimitives,
        lanes: Sequence[LeafLanes],
        cuts: Array,
        page_bytes: int,
        means: Means,
    ) -> list[Chunk]:
        """For each row group, which lies between a cut and the next, a chunk for each leaf."""
        with pages.device.working("format"):
            plain = self._encoder.encode(pages, lanes, cuts, page_bytes)
            types = self._types[plain.chunks["leaf"]]
            statistics = Statistics(pages, plain, types, self._has_page_index[plain.chunks["leaf"]])
        table = self._page_table(plain)
        leaves, plain_sizes = plain.chunks["leaf"][table["chunk"]], table["data"]["size"].copy()
        _held: list[Buffer] = []  # in which the compressed pages lie
        for codec in sorted(set(self._codecs.tolist()) - {"none"}):
            own = (self._codecs == codec)[leaves]
            self._check_page(int(plain_sizes[own].max()))
            table["data"][own], buffers = compressed(pages, codec, table["data"][own], means)
            _held += buffers
        headers = self._headers(pages, table, leaves, plain_sizes)
        placed = self._placed(pages, table, headers, plain.chunks["filter"])
        savings = plain_sizes - table["data"]["size"]
        starts = placed.page_starts[table["chunk"].searchsorted(np.arange(plain.chunks.size))]
        facts = self._facts(statistics, plain, table, placed, savings)
        places = zip(starts.tolist(), placed.filter_starts.tolist(), facts, strict=True)
        return [Chunk(placed.data, *own) for own in places]

    def _page_table(self, plain: PlainPages) -> Array:
        """In the file's order, so a chunk's dictionary comes before its data."""
        coded = np.flatnonzero(plain.chunks["encoding"] == kinds.RLE_DICTIONARY)
        dictionaries = np.zeros(coded.size, _PAGE)
        dictionaries["chunk"], dictionaries["kind"] = coded, kinds.DICTIONARY_PAGE
        dictionaries["entries"] = plain.chunks["table"]["distinct"][coded]
        dictionaries["data"] = plain.dictionaries[coded]

        made, data = plain.pages, np.zeros(plain.pages.size, _PAGE)
        of_chunks = plain.chunks[["leaf", "encoding", "first_row"]][made["chunk"]]
        is_v2 = self._has_v2_pages[of_chunks["leaf"]]
        data["kind"] = np.where(is_v2, kinds.DATA_PAGE_V2, kinds.DATA_PAGE)
        data["chunk"], data["encoding"] = made["chunk"], of_chunks["encoding"]
        data["entries"], data["nulls"] = made["entries"], made["entries"] - made["sizes"]["present"]
        data["first_row"], data["rows"] = made["first_row"] - of_chunks["first_row"], made["rows"]
        data["repetition_size"] = made["sizes"]["repetitions"]
        data["definition_size"] = made["sizes"]["definitions"]
        data["levels"], data["data"] = plain.levels, plain.data
        table = np.concatenate([dictionaries, data])
        return table[np.argsort(table["chunk"], kind="stable")]

    def _headers(
        self, pages: PagePrimitives, table: Array, leaves: Array, plain_sizes: Array
    ) -> pa.Array:
        """The numbers are the fields of parquet.thrift's PageHeader, and of its three details."""
        page_kinds, level_sizes = table["kind"], table["levels"]["size"]
        sizes, stored_sizes = level_sizes + plain_sizes, level_sizes + table["data"]["size"]
        if max(sizes.max(), stored_sizes.max()) > _LARGEST_PAGE:
            raise InputError(
                "A row has over 2 GiB in one column, which no page can hold. Split it."
            )
        entries, encodings = i32s(table["entries"]), i32s(table["encoding"])
        of_levels = arrays.repeated(thrift.i32(kinds.RLE), table.size)
        fields = {1: i32s(page_kinds), 2: i32s(sizes), 3: i32s(stored_sizes)}
        details = {
            (DATA_HEADER, kinds.DATA_PAGE): {1: entries, 2: encodings, 3: of_levels, 4: of_levels},
            (DICTIONARY_HEADER, kinds.DICTIONARY_PAGE): {1: entries, 2: encodings},
        }
        if self._has_v2_pages.any():
            details[DATA_HEADER_V2, kinds.DATA_PAGE_V2] = {
                1: entries,
                2: i32s(table["nulls"]),
                3: i32s(table["rows"]),
                4: encodings,
                5: i32s(table["definition_size"]),
                6: i32s(table["repetition_size"]),
                7: arrays.booleans((self._codecs != "none")[leaves]),
            }
        for (number, kind), own in details.items():
            fields[number] = structs(own).where(page_kinds == kind)
        if (is_checked := self._has_checksums[leaves]).any():
            checksums = np.zeros(table.size, np.uint32)
            parts = np.stack([table["levels"], table["data"]], axis=1)[is_checked].ravel()
            with pages.device.working("format"):
                bodies = pages.joined(parts)
                spans = pages.spans_in(bodies, stored_sizes[is_checked])
                checksums[is_checked] = pages.checksums(spans)
            fields[CHECKSUM] = i32s(checksums.view(np.int32)).where(is_checked)
        return structs(fields).encoded

    def _placed(
        self, pages: PagePrimitives, table: Array, headers: pa.Array, filters: Array
    ) -> _Placed:
        """Each page and each filter has three parts: a header, maybe levels, and the rest."""
        choice = arrays.repeated(_ONLY_CHOICE, filters.size)
        filter_headers = structs({1: i32s(filters["size"]), 2: choice, 3: choice, 4: choice})
        headers = pa.concat_arrays(
            [headers, arrays.only(filters["size"] > 0, filter_headers.encoded)]
        )
        offsets, header_bytes = string_parts(headers)
        parts = np.zeros((len(headers), 3), SPAN)
        parts[: table.size, 1] = table["levels"]
        parts[:, 2] = np.concatenate([table["data"], filters])
        groups = np.concatenate([table["chunk"], np.arange(filters.size)]) // self._types.size
        order = np.argsort(groups, kind="stable")
        with pages.device.working("format"):
            posted = pages.post(header_bytes[: offsets[-1]])
            parts[:, 0] = pages.spans_in(posted, np.diff(offsets))
            data = pages.joined(parts[order].ravel())
            pages.device.synchronize()  # the writer will export it
        sizes, starts = parts["size"].sum(axis=1), np.empty(order.size, INDEX)
        starts[order] = offsets_of(sizes[order])[:-1]
        count = table.size
        return _Placed(data, starts[:count], sizes[:count], starts[count:], sizes[count:])

    def _facts(
        self,
        statistics: Statistics,
        plain: PlainPages,
        table: Array,
        placed: _Placed,
        savings: Array,
    ) -> list[ChunkFacts]:
        made, numbers, count = plain.chunks, table["chunk"], plain.chunks.size
        types, is_data = self._types[made["leaf"]], table["kind"] != kinds.DICTIONARY_PAGE

        def totals(amounts: Array) -> Array:
            return group_totals(amounts, numbers, count)

        is_coded = made["encoding"] == kinds.RLE_DICTIONARY
        pairs = zip(made["leaf"].tolist(), is_coded.tolist(), strict=True)
        descriptions = [self._descriptions[leaf][coded] for leaf, coded in pairs]
        text_bytes = i64s(made["plain_size"] - LENGTH_BYTES * made["entries"])
        encoded = [
            statistics.of_chunks(totals(table["nulls"])),
            _encoding_counts(table, is_data, count),
            arrays.only(types["width"] == 0, structs({1: text_bytes}).encoded),
        ]
        indexes: Sequence[bytes] = [b""] * count
        locations: Sequence[Array | None] = [None] * count
        if (is_indexed := self._has_page_index[made["leaf"]]).any():
            indexes = statistics.column_indexes().to_pylist()
            locations = _locations(table, placed, is_indexed)
        sizes = totals(placed.page_sizes)
        counted = [made["entries"], sizes, sizes + totals(savings)]
        counted += totals(placed.page_sizes * ~is_data), placed.filter_sizes
        columns = [own.tolist() for own in counted]
        columns += descriptions, *(own.to_pylist() for own in encoded), indexes, locations
        return list(map(ChunkFacts._make, zip(*columns, strict=True)))


def _style(leaf: ResultLeaf) -> tuple[int, bool, float]:
    error, filter_bits = leaf.layout.bloom_error, 0.0
    if error and leaf.has_bloom_filter:
        filter_bits = -BLOOM_BITS / log(1 - error ** (1 / BLOOM_BITS))
    encoding = leaf.layout.encoding
    if encoding == DICTIONARY and leaf.node.physical == Physical.BOOLEAN:  # which readers refuse
        encoding = "PLAIN"
    return DEVICE_ENCODINGS[encoding], leaf.layout.has_v2_pages, filter_bits


def _description(leaf: ResultLeaf, *, is_coded: bool) -> bytes:
    encodings = (
        [kinds.PLAIN, kinds.RLE, kinds.RLE_DICTIONARY] if is_coded else [kinds.PLAIN, kinds.RLE]
    )
    fields = {
        chunks.ENCODINGS: thrift.list_of(list(map(thrift.i32, encodings))),
        chunks.CODEC: thrift.i32(CODEC_NUMBERS[leaf.layout.codec]),
    }
    return thrift.encode_open(leaf.identity | fields)


def _encoding_counts(table: Array, is_data: Array, count: int) -> pa.Array:
    """For each chunk, a PageEncodingStats for its dictionary, if any, and one for its data."""
    _, firsts, pages = np.unique(
        2 * table["chunk"] + is_data, return_index=True, return_counts=True
    )
    own = table[["chunk", "kind", "encoding"]][firsts]
    items = structs({1: i32s(own["kind"]), 2: i32s(own["encoding"]), 3: i32s(pages)})
    return lists(items, np.bincount(own["chunk"], minlength=count)).encoded


def _locations(table: Array, placed: _Placed, is_indexed: Array) -> list[Array | None]:
    starts = earlier_in_group(placed.page_sizes, table["chunk"])
    is_data = table["kind"] != kinds.DICTIONARY_PAGE
    every = np.stack([starts, placed.page_sizes, table["first_row"]], axis=1)[is_data]
    ends = table["chunk"][is_data].searchsorted(np.arange(is_indexed.size + 1)).tolist()
    return [
        every[ends[number] : ends[number + 1]] if has_index else None
        for number, has_index in enumerate(is_indexed.tolist())
    ]
