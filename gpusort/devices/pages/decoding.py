"""From the column chunks of many row groups to lanes, in a few launches for them all.

Values may be plain, dictionary codes or, for booleans, runs. A page is decoded straight into its
lanes, except that strings are only located, and gathered once their total size is known.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from gpusort.batches import Lane
from gpusort.batches.lane import BYTE, INDEX, offsets_of
from gpusort.devices.buffers import Buffer
from gpusort.devices.pages import kinds
from gpusort.devices.pages.base import (
    LENGTH_BYTES,
    SPAN,
    PagePrimitives,
    UnusualPagesError,
    earlier_in_group,
    group_totals,
    spans_of,
    struct_of,
)
from gpusort.devices.pages.codecs import Means
from gpusort.devices.pages.leaves import LEAF_TYPE, LeafLanes, LeafType
from gpusort.devices.pages.unpacking import Unpacked, unpack
from gpusort.keys import Array, unsigned

# As in page_decode.cu.
_OUTLINE = struct_of("max_repetition", "max_definition", "hash")
_LEAF = struct_of(
    *(("type", LEAF_TYPE), "rows", "entries", "levels", "nulls", "slots"),
    *("level_offsets", "slot_offsets", "addresses", "lengths", "has_nulls", "has_nan"),
    *(("with_previous", _OUTLINE), ("with_next", _OUTLINE)),
)
_DICTIONARY = struct_of(("data", SPAN), "entries", "starts", "has_failed")
_PAGE = struct_of(
    *("leaf", "dictionary", ("data", SPAN), ("repetitions", SPAN), ("definitions", SPAN)),
    *("encoding", "entries", "first_entry", "first_row", "first_slice"),
    *("rows", "continues_row", "has_failed"),
)
_STRING_START = unsigned(4)
_SLICE_ENTRIES, _SLICE = 8192, np.dtype((np.void, 384))


class Decoded(NamedTuple):
    lanes: list[LeafLanes]
    with_nan: list[int]  # the numbers of such leaves


def lane_sizes(types: Array, entries: Array, rows: Array | int) -> Array:
    """Of each leaf, for a table of LEAF_TYPE: its bytes in lanes, but for its strings' own."""
    is_repeated, is_string = types["max_repetition"] > 0, types["width"] == 0
    entry_bytes = types["width"] + (types["max_definition"] > 0)
    entry_bytes += is_repeated * (1 + LENGTH_BYTES * is_string)
    sizes: Array = entries * entry_bytes + rows * INDEX.itemsize * (2 * is_repeated + is_string)
    return sizes


def locating_sizes(types: Array, entries: Array) -> Array:
    """What each leaf needs beside its lanes, while its strings are located."""
    sizes: Array = 2 * INDEX.itemsize * entries * (types["width"] == 0)
    return sizes


class PageDecoder:
    """Any thread may use it."""

    def __init__(
        self, types: Sequence[LeafType], shared: Sequence[tuple[int, int]], keys: Collection[int]
    ) -> None:
        """Each leaf has the levels of the lowest group that it has `shared` with the next, or
        zeros. `keys` are numbers of leaves."""
        self.outlines = [
            (*levels, 0) for levels in [(0, 0), *shared]
        ]  # before each, and at the end
        self.types, self.type_table = types, np.array(list(map(tuple, types)), LEAF_TYPE)
        self.with_null_flags = {key for key in keys if types[key].has_many_absences}

    def decode(
        self, pages: PagePrimitives, stored: Buffer, chunks: Array, rows: Array, means: Means
    ) -> Decoded:
        """`chunks` has a STORED_CHUNK for each leaf and row group, and `rows` has the groups'.
        Raises UnusualPagesError, also if they need more memory than their `means`."""
        entries, total_rows = chunks["entries"].sum(axis=1), int(rows.sum())
        unpacked = unpack(pages, stored, chunks.ravel(), means)
        leaf_numbers = unpacked.chunks // rows.size
        dictionaries = self._dictionaries(unpacked, leaf_numbers)
        table, chunk_numbers = self._data_pages(unpacked, leaf_numbers)
        room = means.device_bytes - unpacked.nbytes - int(dictionaries["data"]["size"].sum())
        room -= int(lane_sizes(self.type_table, entries, total_rows).sum())
        room -= int(locating_sizes(self.type_table, entries).sum())
        if room < 0:
            raise UnusualPagesError

        with pages.device.working("parse"):
            leaves = _Leaves(pages, self, entries.tolist(), total_rows)
            posted_leaves = pages.post(leaves.table)
            posted_dictionaries, _starts = _indexed(pages, dictionaries)
            table, slices = _sliced(pages, table, posted_leaves, posted_dictionaries)
            _check_rows(table, chunk_numbers, np.tile(rows, len(self.types)))
            table["first_row"] = earlier_in_group(table["rows"], table["leaf"])
            posted = pages.post(table)
            arguments = slices, slices.size, posted, posted_leaves
            pages.launch("decode_slices", slices.size * pages.team, *arguments)
            if any(pages.read(own)["has_failed"].any() for own in (posted, posted_dictionaries)):
                raise UnusualPagesError
            found = pages.read(posted_leaves)
            if (found["with_next"]["hash"][:-1] != found["with_previous"]["hash"][1:]).any():
                raise UnusualPagesError
            lanes = leaves.finished(found["has_nulls"].tolist(), room)
        return Decoded(lanes, np.flatnonzero(found["has_nan"]).tolist())

    def _dictionaries(self, unpacked: Unpacked, leaf_numbers: Array) -> Array:
        """For now, `starts` says only whether one holds strings."""
        chosen = unpacked.headers["kind"] == kinds.DICTIONARY_PAGE
        headers, widths = unpacked.headers[chosen], self.type_table["width"][leaf_numbers[chosen]]
        table = np.zeros(headers.size, _DICTIONARY)
        table["data"], table["entries"] = unpacked.data[chosen], headers["entries"]
        table["starts"] = widths == 0
        least_sizes = table["entries"] * np.where(widths, widths, LENGTH_BYTES)
        is_plain = np.isin(headers["encoding"], (kinds.PLAIN, kinds.PLAIN_DICTIONARY))
        if not is_plain.all() or (least_sizes > table["data"]["size"]).any():
            raise UnusualPagesError
        return table

    def _data_pages(self, unpacked: Unpacked, leaf_numbers: Array) -> tuple[Array, Array]:
        """With the number of each one's chunk."""
        is_dictionary = unpacked.headers["kind"] == kinds.DICTIONARY_PAGE
        chosen = ~is_dictionary & (unpacked.headers["entries"] > 0)
        headers, chunk_numbers = unpacked.headers[chosen], unpacked.chunks[chosen]
        table = np.zeros(headers.size, _PAGE)
        table["leaf"], table["data"] = leaf_numbers[chosen], unpacked.data[chosen]
        table["entries"] = headers["entries"]
        table["first_entry"] = earlier_in_group(table["entries"], table["leaf"])
        encodings = headers["encoding"]
        is_coded = encodings == kinds.PLAIN_DICTIONARY
        table["encoding"] = np.where(is_coded, kinds.RLE_DICTIONARY, encodings)

        dictionary_numbers = np.full(unpacked.chunks.max(initial=0) + 1, -1)
        dictionary_numbers[unpacked.chunks[is_dictionary]] = np.arange(is_dictionary.sum())
        table["dictionary"] = dictionary_numbers[chunk_numbers]

        types, address = self.type_table[table["leaf"]], headers["body"]
        is_v2 = headers["kind"] == kinds.DATA_PAGE_V2
        for level in ("repetition", "definition"):
            if ((types[f"max_{level}"] > 0) & (headers[f"{level}_encoding"] != kinds.RLE)).any():
                raise UnusualPagesError
            table[f"{level}s"] = spans_of(address * is_v2, headers[f"{level}_size"])
            address = address + headers[f"{level}_size"]
        return table, chunk_numbers


def _sliced(
    pages: PagePrimitives, table: Array, leaves: Buffer, dictionaries: Buffer
) -> tuple[Array, Buffer]:
    """The pages with their rows, and their slices."""
    firsts = offsets_of(-(-table["entries"] // _SLICE_ENTRIES))
    table["first_slice"] = firsts[:-1]
    posted, slices = pages.post(table), pages.device.allocate(int(firsts[-1]), _SLICE)
    arguments = posted, table.size, leaves, dictionaries, slices
    pages.launch("cut_slices", table.size * pages.team, *arguments)
    return pages.read(posted), slices


def _check_rows(table: Array, chunk_numbers: Array, expected: Array) -> None:
    is_first = np.diff(chunk_numbers, prepend=-1) > 0
    found = group_totals(table["rows"], chunk_numbers, expected.size)
    if table["continues_row"][is_first].any() or (found != expected).any():
        raise UnusualPagesError


def _indexed(pages: PagePrimitives, dictionaries: Array) -> tuple[Buffer, Buffer]:
    """The table on the device, and the starts of the strings that it points to."""
    has_strings = dictionaries["starts"] > 0
    firsts = offsets_of((dictionaries["entries"] + 1) * has_strings)
    starts = pages.device.allocate(int(firsts[-1]), _STRING_START)
    addresses = pages.address(starts) + _STRING_START.itemsize * firsts[:-1]
    dictionaries["starts"] = addresses * has_strings
    posted = pages.post(dictionaries)
    pages.launch("index_strings", dictionaries.size * pages.team, posted, dictionaries.size)
    return posted, starts


class _Strings:
    """Those of some leaves, one after another, so that one scan and one gather serve them all."""

    def __init__(self, pages: PagePrimitives, entries: dict[int, int]) -> None:
        self._pages, self._leaves = pages, list(entries)
        self._borders = offsets_of(np.array(list(entries.values()), INDEX))
        self.addresses = pages.device.allocate(int(self._borders[-1]), INDEX)
        self.lengths = pages.device.allocate(self.addresses.size + 1, INDEX)
        self.first_entries = dict(zip(entries, self._borders.tolist(), strict=False))

    def gathered(self, room: int) -> dict[int, Lane[Buffer]]:
        """Each leaf's lane has a row for each entry."""
        if not self._leaves:
            return {}
        pages, offsets = self._pages, self.lengths
        pages.scan(offsets)
        ends = pages.device.rows.values_at(offsets, self._borders).tolist()
        if ends[-1] > room:
            raise UnusualPagesError
        data, borders = pages.gather(self.addresses, offsets, ends[-1]), self._borders.tolist()
        return {
            leaf: Lane(
                data[ends[i] : ends[i + 1]], 0, offsets[borders[i] : borders[i + 1] + 1], ends[i]
            )
            for i, leaf in enumerate(self._leaves)
        }


class _Leaves:
    """The lanes of one batch, and the table that tells the kernels where they are."""

    def __init__(
        self, pages: PagePrimitives, decoder: PageDecoder, entries: list[int], rows: int
    ) -> None:
        self._pages, self._rows, self._types = pages, rows, decoder.types
        self._outlines = decoder.outlines
        strings = [number for number, own in enumerate(self._types) if not own.width]
        # They lie apart, since only a flat leaf keeps the offsets of its entries.
        flat = {own: entries[own] for own in strings if not self._types[own].max_repetition}
        repeated = {own: entries[own] for own in strings if own not in flat}
        self._strings = [_Strings(pages, flat), _Strings(pages, repeated)]
        self._lanes = [
            self._allocated(own, entries[number], number in decoder.with_null_flags)
            for number, own in enumerate(self._types)
        ]
        self.table = np.array(
            [self._described(number, count) for number, count in enumerate(entries)], _LEAF
        )

    def finished(self, have_nulls: list[int], room: int) -> list[LeafLanes]:
        """Once the pages are decoded."""
        lanes = self._lanes
        for strings in self._strings:
            for number, by_entry in strings.gathered(room).items():
                lanes[number] = lanes[number]._replace(values=self._by_row(number, by_entry))
                room -= by_entry.data.size
        for number, has_nulls in enumerate(have_nulls):
            if not (has_nulls or self._types[number].max_repetition):
                lanes[number] = lanes[number]._replace(levels=None, nulls=None)
        return lanes

    def _allocated(self, leaf: LeafType, entries: int, has_null_flags: bool) -> LeafLanes:
        allocate = self._pages.device.allocate

        def lane(width: int) -> Lane[Buffer]:
            data = allocate(entries * width, BYTE)
            if leaf.max_repetition:
                return Lane(data, 0, allocate(self._rows + 1, INDEX))
            return Lane(data, width)

        return LeafLanes(
            levels=lane(2 if leaf.max_repetition else 1) if leaf.max_definition else None,
            values=lane(leaf.width) if leaf.width else None,
            lengths=lane(LENGTH_BYTES) if leaf.max_repetition and not leaf.width else None,
            nulls=lane(1) if has_null_flags else None,
        )

    def _described(self, number: int, entries: int) -> tuple[object, ...]:
        leaf, (levels, values, lengths, nulls) = self._types[number], self._lanes[number]
        slots = values or lengths
        buffers = [own.data if own else None for own in (levels, nulls, slots)]
        buffers += [own.offsets if own else None for own in (levels, slots)]
        if leaf.width:
            buffers += None, None
        else:
            strings = self._strings[leaf.max_repetition > 0]
            first = strings.first_entries[number]
            buffers += strings.addresses[first:], strings.lengths[first:]
        addresses, outlines = map(self._pages.address, buffers), self._outlines[number : number + 2]
        return tuple(leaf), self._rows, entries, *addresses, False, False, *outlines

    def _by_row(self, number: int, by_entry: Lane[Buffer]) -> Lane[Buffer]:
        levels, size = self._lanes[number].levels, self._rows + 1
        if levels is None or levels.offsets is None:
            return by_entry
        offsets = self._pages.device.allocate(size, INDEX)
        self._pages.launch("locate_strings", size, levels.offsets, by_entry.offsets, size, offsets)
        return Lane(by_entry.data, 0, offsets, by_entry.base)
