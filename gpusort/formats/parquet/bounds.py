"""Upper bounds on the memory that decoding a row group takes, found with little memory."""

import threading
from collections.abc import Sequence
from functools import cached_property
from math import ceil

import numpy as np
import pyarrow.parquet as pq

from gpusort.devices.pages.kinds import DATA_PAGE_V2, DICTIONARY_PAGE
from gpusort.formats.input import Input
from gpusort.formats.parquet.leaves import OFFSET_BYTES, Leaf
from gpusort.formats.parquet.page_input import ChunkPages, Page
from gpusort.formats.parquet.row_sizes import entry_lengths, page_bytes, row_sizes
from gpusort.formats.parquet.size_statistics import SizeStatistics

BUFFER_BYTES = 2**16  # for each column that is read by pages

_PAGE_COPIES = 3  # that are held while a page is measured
_ROW_COPIES = 3  # in pyarrow's growing buffer, in the one it outgrew, and in the batch before
_DICTIONARY_COPIES = 4  # in pyarrow's growing hash table, in this batch and in the one before
_HASH_BYTES = 64  # for each entry of that table
_PADDING_BYTES = 64  # for a column's last offsets and last bytes of bitmaps
_SHORT_ROW_BYTES = 3 * 2**18  # a closer bound on the longest row is not worth measuring

# The least memory limit is 32 MiB, so larger pages are judged by their headers.
_QUICK_PAGE_BYTES, _MEASURED_PAGE_BYTES = 3 * 2**19, 2**23
_quick_turns, _measuring_turn = threading.Semaphore(2), threading.Lock()


class Bounds:
    def __init__(self, source: Input, footer: bytes) -> None:
        self._source, self._footer = source, footer

    @cached_property
    def _statistics(self) -> SizeStatistics:
        return SizeStatistics(self._footer)

    def decoded_bytes(self, group: pq.RowGroupMetaData, leaves: Sequence[Leaf]) -> int:
        rows, size = group.num_rows, 0.0
        for leaf in leaves:
            if leaf.varies or leaf.is_dictionary:
                size += self._chunk_bytes(group.column(leaf.column), leaf, rows)
            else:
                size += rows * leaf.value_bytes
        return ceil(size) + _PADDING_BYTES * len(leaves)

    def least_room(self, group: pq.RowGroupMetaData, leaves: Sequence[Leaf]) -> int:
        decoding = measuring = 0
        precision = _SHORT_ROW_BYTES // max(1, sum(leaf.varies for leaf in leaves))
        with self._source.kept_open() as file:
            for leaf in leaves:
                metadata = group.column(leaf.column)
                chunk = ChunkPages(file, metadata)
                if not (pages := chunk.headers()):
                    continue
                # A small chunk touches only the start of its buffer.
                decoding += min(BUFFER_BYTES, metadata.total_compressed_size)
                decoding += _decoder_bytes(pages, leaf)
                if leaf.is_dictionary:
                    decoding += self._dictionary_room(metadata, pages, leaf)
                if not leaf.varies:
                    continue
                measuring = max(measuring, _PAGE_COPIES * _largest(pages))
                longest = _longest_row(chunk, pages, leaf, max(1, precision))
                if _largest(pages) > _MEASURED_PAGE_BYTES:
                    longest = min(longest, 2 * self._chunk_bytes(metadata, leaf, group.num_rows))
                decoding += _ROW_COPIES * longest
        return max(decoding, measuring)

    def _chunk_bytes(self, chunk: pq.ColumnChunkMetaData, leaf: Leaf, rows: int) -> int:
        values = max(chunk.num_values, rows * leaf.least_values)
        size: int = ceil(values * leaf.value_bytes) + rows * leaf.row_bytes
        if leaf.is_string:
            return size + self._text_bytes(chunk, leaf)
        if not leaf.is_dictionary:
            return size
        if any(encoding.startswith("DELTA") for encoding in chunk.encodings):
            return size + int(values * OFFSET_BYTES) + self._text_bytes(chunk, leaf)
        # Each entry is stored whole, after a length that is half as wide as an offset.
        return size + int(2 * chunk.total_uncompressed_size)

    def _text_bytes(self, chunk: pq.ColumnChunkMetaData, leaf: Leaf) -> int:
        stored: int = chunk.total_uncompressed_size
        encodings = chunk.encodings
        if "DELTA_BYTE_ARRAY" in encodings:
            # The size statistics are no help here, since pyarrow leaves repeated values out.
            with self._source.kept_open() as file:
                pages = ChunkPages(file, chunk)
                return _prefixed_bytes(pages, leaf._replace(is_string=True))
        if not any("DICTIONARY" in encoding for encoding in encodings):
            return stored
        if noted := self._statistics.text_bytes(chunk):
            return max(noted, stored)  # a dictionary may have entries that no row uses
        with self._source.kept_open() as file:
            return stored + int(chunk.num_values * _longest_entry(ChunkPages(file, chunk)))

    def _dictionary_room(self, chunk: pq.ColumnChunkMetaData, pages: list[Page], leaf: Leaf) -> int:
        """pyarrow adds values that are not codes to the dictionary, which every batch has whole."""
        entries = [page for page in pages if not page.has_codes]
        size = sum(page.size for page in entries)
        if "DELTA_BYTE_ARRAY" in chunk.encodings:
            size = self._text_bytes(chunk, leaf)
        return _DICTIONARY_COPIES * size + _HASH_BYTES * sum(page.values for page in entries)


def _decoder_bytes(pages: list[Page], leaf: Leaf) -> int:
    """pyarrow holds a page as it is stored and decompressed, and a copy of the dictionary."""
    size = max(page.stored_bytes for page in pages)
    size += max(page.held_bytes for page in pages)
    if (first := pages[0]).kind == DICTIONARY_PAGE:
        size += first.size
        if leaf.is_string or leaf.is_dictionary:
            size += 16 * first.values  # for a length and a pointer
    return size


def _longest_row(chunk: ChunkPages, pages: list[Page], leaf: Leaf, precision: int) -> int:
    if not leaf.max_repetition:
        longest = max(page.size for page in pages)  # no string is longer than its page
        if longest <= precision or _largest(pages) > _MEASURED_PAGE_BYTES:
            return longest
    elif _largest(pages) > _MEASURED_PAGE_BYTES:
        sizes = _page_bounds(pages, leaf)
        # Only in the first version of pages can a row go on in the next page.
        return max(sizes) if pages[-1].kind == DATA_PAGE_V2 else sum(sizes)
    with _measuring_turn:
        return int(np.diff(row_sizes(chunk, leaf, precision).totals).max())


def _longest_entry(chunk: ChunkPages) -> int:
    page = chunk.first()
    if page is None or page.kind != DICTIONARY_PAGE:
        return 0
    if _largest([page]) > _QUICK_PAGE_BYTES:
        return page.size
    with _quick_turns:
        return int(entry_lengths(chunk, page).max(initial=0))


def _prefixed_bytes(chunk: ChunkPages, leaf: Leaf) -> int:
    pages = chunk.headers()
    if _largest(pages) > _QUICK_PAGE_BYTES:
        return sum(_page_bounds(pages, leaf))
    with _quick_turns:
        return int(row_sizes(chunk, leaf, _QUICK_PAGE_BYTES).totals[-1])


def _page_bounds(pages: list[Page], leaf: Leaf) -> list[int]:
    dictionary = sum(page.size for page in pages if page.kind == DICTIONARY_PAGE)
    return [page_bytes(page, leaf, dictionary) for page in pages if page.kind != DICTIONARY_PAGE]


def _largest(pages: list[Page]) -> int:
    return max((max(page.stored_bytes, page.held_bytes) for page in pages), default=0)
