"""How a column chunk's bytes are spread over its rows, found one page at a time."""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpusort.devices.pages.kinds import DELTA_BYTE_ARRAY, DICTIONARY_PAGE, PLAIN
from gpusort.formats.parquet import page_values
from gpusort.formats.parquet.leaves import Leaf
from gpusort.formats.parquet.page_input import ChunkPages, Page
from gpusort.formats.parquet.page_values import STEP_VALUES, Integers, PageValues

_LEVEL_BYTES = 4  # that pyarrow holds for each value in a list, until the batch is complete


class RowSizes(NamedTuple):
    """Ascending row numbers from 0 to the chunk's end, and the bytes that come before each."""

    rows: Integers
    totals: Integers


def row_sizes(chunk: ChunkPages, leaf: Leaf, precision: int) -> RowSizes:
    """Between two of the row numbers there is a single row, or at most `precision` bytes."""
    rows, totals = [0], [0]
    row = total = 0
    dictionary = np.zeros(0, np.int64)
    for page in chunk.headers():
        if page.kind == DICTIONARY_PAGE:
            if leaf.is_string:
                dictionary = entry_lengths(chunk, page)
            continue
        size = page_bytes(page, leaf, int(dictionary.max(initial=0)))
        if size <= precision and not leaf.max_repetition:
            rows.append(row)
            totals.append(total)
            row, total = row + page.values, total + size
            continue
        for starts, sizes in _value_sizes(chunk, page, leaf, dictionary):
            before = (total + np.cumsum(sizes) - sizes)[starts]
            kept = _thinned(before, precision)
            rows += (row + kept).tolist()
            totals += before[kept].tolist()
            row, total = row + len(starts), total + int(sizes.sum())
    return RowSizes(np.array([*rows, row]), np.array([*totals, total]))


def page_bytes(page: Page, leaf: Leaf, longest_entry: int) -> int:
    """The most that a data page can decode to, by its header."""
    size = page.values * _value_bytes(leaf)
    if not leaf.is_string:
        return size
    if page.has_codes:
        return size + page.values * longest_entry
    if page.encoding == DELTA_BYTE_ARRAY:
        return size + page.values * page.size
    return size + page.size


def entry_lengths(chunk: ChunkPages, dictionary: Page) -> Integers:
    if 4 * dictionary.values > dictionary.size:
        raise pa.ArrowInvalid("a dictionary is too short for its entries")
    entries = page_values.string_lengths(chunk.load(dictionary)[-1], dictionary.values, PLAIN)
    return entries.read(dictionary.values)


def _value_sizes(
    chunk: ChunkPages, page: Page, leaf: Leaf, dictionary: Integers
) -> Iterator[tuple[Integers, Integers]]:
    """For some of the page's values at a time: which of them start a row, and their sizes."""
    repetitions, definitions, lengths = _decoders(chunk, page, leaf, dictionary)
    for start in range(0, page.values, STEP_VALUES):
        count = min(STEP_VALUES, page.values - start)
        sizes = np.full(count, _value_bytes(leaf))
        if lengths and definitions:
            present = np.flatnonzero(definitions.read(count) == leaf.max_definition)
            sizes[present] += lengths.read(len(present))
        elif lengths:
            sizes += lengths.read(count)
        if repetitions:
            starts = np.flatnonzero(repetitions.read(count) == 0)
            missing = np.maximum(0, leaf.least_values - np.diff(starts, append=count))
            sizes[starts] += leaf.row_bytes + missing * _value_bytes(leaf)
        else:
            starts = np.arange(count)
        yield starts, sizes


def _decoders(
    chunk: ChunkPages, page: Page, leaf: Leaf, dictionary: Integers
) -> tuple[PageValues | None, PageValues | None, PageValues | None]:
    """Of the repetition levels, the definition levels and the strings' lengths, where needed."""
    repeated, defined, values = chunk.load(page, (leaf.max_repetition, leaf.max_definition))
    repetitions = definitions = lengths = None
    if leaf.max_repetition:
        repetitions = page_values.levels(repeated, page.values, leaf.max_repetition)
    if leaf.is_string:
        if leaf.max_definition:
            definitions = page_values.levels(defined, page.values, leaf.max_definition)
        if page.has_codes:
            lengths = page_values.looked_up(values, page.values, dictionary)
        else:
            lengths = page_values.string_lengths(values, page.values, page.encoding)
    return repetitions, definitions, lengths


def _value_bytes(leaf: Leaf) -> int:
    return ceil(leaf.value_bytes) + (_LEVEL_BYTES if leaf.max_repetition else 0)


def _thinned(totals: Integers, precision: int) -> Integers:
    """The indices of both ends, and of the totals on either side of a multiple of `precision`."""
    crosses = np.diff(totals // precision) > 0
    keep = np.ones(len(totals), bool)
    keep[1:-1] = crosses[:-1] | crosses[1:]
    return np.flatnonzero(keep)
