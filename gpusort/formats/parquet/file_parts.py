"""The parts of a file round its pages: row groups as they come, and then indexes and the footer."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpusort.batches.lane import INDEX
from gpusort.devices import Buffer
from gpusort.formats.output import Output
from gpusort.formats.parquet import chunks, thrift
from gpusort.formats.parquet import thrift_arrays as arrays
from gpusort.formats.parquet.chunks import Chunk, ChunkFacts
from gpusort.formats.parquet.thrift_arrays import Values, i32s, i64s, lists, structs
from gpusort.keys import Array
from gpusort.keys.columns import string_parts

MAGIC = b"PAR1"

# Field numbers of parquet.thrift's FileMetaData, RowGroup and ColumnChunk.
VERSION, SCHEMA, _FILE_ROWS, GROUPS, KEY_VALUES, CREATED_BY, COLUMN_ORDERS = range(1, 8)
COLUMNS, _UNPACKED_SIZE, _ROWS, _SORTING, _OFFSET, _SIZE = range(1, 7)
_OBSOLETE_OFFSET, METADATA = 2, 3
OFFSET_INDEX, COLUMN_INDEX = 4, 6  # each one's length is the field after it

_NUMBER_BYTES = 4  # about, of a size or an offset in the footer, with its field's head


class WrittenGroup(NamedTuple):
    start: int  # its chunks follow each other from here on, and then their bloom filters
    rows: int
    chunks: list[ChunkFacts]


class _Appender:
    """Stretches that follow each other in one buffer go out together. A device's transfer is quick
    only if it is large, so those wait for the next row group's, until their buffer is used up."""

    def __init__(self, output: Output, maps: bool) -> None:
        self._output, self._maps, self.position = output, maps, output.size
        self._data: Any = None
        self._start = self._stop = 0

    def add(self, data: Any, start: int, size: int) -> None:
        if data is not self._data or start != self._stop:
            self.flush()
            self._data, self._start = data, start
        self._stop = start + size
        self.position += size

    def end_group(self) -> None:
        if not isinstance(self._data, Buffer) or self._stop == self._data.size:
            self.flush()

    def flush(self) -> None:
        if self._data is None:
            return
        stretch, self._data = self._data[self._start : self._stop], None
        if isinstance(stretch, Buffer):
            stretch.owner.export(stretch, self._output.append_later(stretch.size, maps=self._maps))
        else:
            self._output.append(stretch)


def write_groups(
    output: Output, encoded: Iterable[tuple[list[Chunk], int]], *, maps: bool = False
) -> list[WrittenGroup]:
    """The start of a file, from each row group's chunks and rows. A device's bytes go to pages
    that it `maps`, as in `Output.append_later`."""
    output.append(MAGIC)
    appender, groups = _Appender(output, maps), []
    for group, rows in encoded:
        groups.append(WrittenGroup(appender.position, rows, [chunk.facts for chunk in group]))
        _append_group(appender, group)
        del group  # before the next is made
    appender.flush()
    return groups


def _append_group(appender: _Appender, group: Sequence[Chunk]) -> None:
    for data, start, _, facts in group:
        appender.add(data, start, facts.size)
    for data, _, bloom_start, facts in group:
        if facts.bloom_size:  # it need not wait in memory for the file's end
            appender.add(data, bloom_start, facts.bloom_size)
    appender.end_group()


def write_end(
    output: Output, groups: Sequence[WrittenGroup], footer: thrift.Struct, sorting: thrift.Value
) -> None:
    """The `footer` lacks only the rows."""
    entries = _write_indexes(output, groups, sorting) if groups else []
    rows = thrift.i64(sum(group.rows for group in groups))
    listed = thrift.list_of([thrift.Value(thrift.STRUCT, entry) for entry in entries])
    output.append(framed(thrift.encode(footer | {_FILE_ROWS: rows, GROUPS: listed})))


def framed(footer: bytes) -> bytes:
    return footer + len(footer).to_bytes(4, "little") + MAGIC


def file_bytes(group: Sequence[Chunk]) -> int:
    """About what a row group adds to a file, with its indexes and its share of the footer."""
    size = 0
    for *_, own in group:
        numbers = 6 if own.locations is None else 10 + own.locations.size
        size += own.size + own.bloom_size + _NUMBER_BYTES * numbers
        size += sum(len(part) for part in own if isinstance(part, bytes))
    return size


def _write_indexes(
    output: Output, groups: Sequence[WrittenGroup], sorting: thrift.Value
) -> list[bytes]:
    """Returns each group's entry for the footer. All column indexes lie together, as do all offset
    indexes, so that a reader fetches either kind at once."""
    every = (chunk for group in groups for chunk in group.chunks)
    facts = dict(zip(ChunkFacts._fields, zip(*every, strict=True), strict=True))
    sizes, unpacked_sizes, bloom_sizes = (
        np.reshape(facts[name], (len(groups), -1))
        for name in ("size", "unpacked_size", "bloom_size")
    )
    group_starts = np.array([group.start for group in groups])
    in_file = np.hstack([sizes, bloom_sizes])
    places = group_starts[:, None] + in_file.cumsum(axis=1) - in_file
    starts, bloom_starts = (own.ravel() for own in np.hsplit(places, 2))

    columns = {
        _OBSOLETE_OFFSET: i64s(np.zeros(starts.size, INDEX)),
        METADATA: _metadata(facts, starts, bloom_starts),
    }
    indexes = {
        COLUMN_INDEX: pa.array(facts["column_index"], pa.large_binary()),
        OFFSET_INDEX: _offset_indexes(facts["locations"], starts),
    }
    for field, index in indexes.items():
        offsets, data = string_parts(index)
        lengths = np.diff(offsets)
        columns[field] = i64s(output.size + offsets[:-1]).where(lengths > 0)
        columns[field + 1] = i32s(lengths).where(lengths > 0)
        output.append(data[: offsets[-1]])
    fields = {
        COLUMNS: lists(structs(columns), np.full(len(groups), sizes.shape[1])),
        _UNPACKED_SIZE: i64s(unpacked_sizes.sum(axis=1)),
        _ROWS: i64s(np.array([group.rows for group in groups])),
        _OFFSET: i64s(group_starts),
        _SIZE: i64s(sizes.sum(axis=1)),
    }
    if sorting.content:
        fields[_SORTING] = arrays.repeated(sorting, len(groups))
    entries: list[bytes] = structs(fields).encoded.to_pylist()
    return entries


def _metadata(facts: Mapping[str, Sequence[Any]], starts: Array, bloom_starts: Array) -> Values:
    dictionary_sizes, bloom_sizes = (
        np.array(facts["dictionary_size"]),
        np.array(facts["bloom_size"]),
    )
    fields = {
        chunks.VALUES: i64s(np.array(facts["entries"])),
        chunks.UNPACKED_SIZE: i64s(np.array(facts["unpacked_size"])),
        chunks.SIZE: i64s(np.array(facts["size"])),
        chunks.DATA_OFFSET: i64s(starts + dictionary_sizes),
        chunks.DICTIONARY_OFFSET: i64s(starts).where(dictionary_sizes > 0),
        chunks.STATISTICS: arrays.already_encoded(thrift.STRUCT, facts["statistics"]),
        chunks.ENCODING_COUNTS: arrays.already_encoded(thrift.LIST, facts["encoding_counts"]),
        chunks.BLOOM_OFFSET: i64s(bloom_starts).where(bloom_sizes > 0),
        chunks.BLOOM_LENGTH: i32s(bloom_sizes).where(bloom_sizes > 0),
        chunks.SIZE_STATISTICS: arrays.already_encoded(thrift.STRUCT, facts["size_statistics"]),
    }
    descriptions = pa.array(facts["description"], pa.large_binary())
    rest = structs(fields, after=chunks.CODEC)
    return rest._replace(encoded=arrays.joined(descriptions, rest.encoded))


def _offset_indexes(locations: Sequence[Array | None], starts: Array) -> pa.Array:
    """The numbers are the fields of OffsetIndex and PageLocation."""
    counts = np.array([0 if own is None else len(own) for own in locations])
    given = [np.zeros((0, 3), INDEX), *(own for own in locations if own is not None)]
    offsets, sizes, first_rows = np.concatenate(given).T
    pages = structs({1: i64s(offsets + starts.repeat(counts)), 2: i32s(sizes), 3: i64s(first_rows)})
    return arrays.only(counts > 0, structs({1: lists(pages, counts)}).encoded)
