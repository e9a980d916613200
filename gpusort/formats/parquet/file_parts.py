"""The parts of a file round its pages: row groups as they come, and then indexes and the footer."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpusort.formats.output import Output
from gpusort.formats.parquet import chunks, thrift
from gpusort.formats.parquet.chunks import Chunk
from gpusort.formats.parquet.thrift import i32, i64, list_of

MAGIC = b"PAR1"

# Field numbers of parquet.thrift's FileMetaData, RowGroup and ColumnChunk.
VERSION, SCHEMA, _FILE_ROWS, GROUPS, KEY_VALUES, CREATED_BY, COLUMN_ORDERS = range(1, 8)
COLUMNS, _UNPACKED_SIZE, _ROWS, _SORTING, _OFFSET, _SIZE = range(1, 7)
_OBSOLETE_OFFSET, METADATA = 2, 3
OFFSET_INDEX, COLUMN_INDEX = 4, 6  # each one's length is the field after it


class _WrittenChunk(NamedTuple):
    """All is encoded, since a file may have a million of these."""

    metadata: thrift.Value
    column_index: bytes
    offset_index: bytes


class WrittenGroup(NamedTuple):
    chunks: list[_WrittenChunk]
    sizes: thrift.Struct


def write_groups(output: Output, encoded: Iterable[tuple[list[Chunk], int]]) -> list[WrittenGroup]:
    """The start of a file, from each row group's chunks and rows."""
    output.append(MAGIC)
    groups = []
    for own, rows in encoded:
        groups.append(_write_group(output, own, rows))
        del own  # before the next are made
    return groups


def write_end(
    output: Output, groups: Sequence[WrittenGroup], footer: thrift.Struct, sorting: thrift.Value
) -> None:
    """The `footer` lacks only the rows. All column indexes lie together, as do all offset indexes,
    so that a reader fetches either kind at once."""
    written = [chunk for group in groups for chunk in group.chunks]
    column_indexes = b"".join(chunk.column_index for chunk in written)
    next_index = {COLUMN_INDEX: output.size, OFFSET_INDEX: output.size + len(column_indexes)}
    output.append(column_indexes + b"".join(chunk.offset_index for chunk in written))

    def entry(chunk: _WrittenChunk) -> thrift.Value:
        fields = {_OBSOLETE_OFFSET: i64(0), METADATA: chunk.metadata}
        indexes = {COLUMN_INDEX: chunk.column_index, OFFSET_INDEX: chunk.offset_index}
        for field, index in indexes.items():
            if index:
                fields |= {field: i64(next_index[field]), field + 1: i32(len(index))}
                next_index[field] += len(index)
        return thrift.struct(fields)

    order = {_SORTING: sorting} if sorting.content else {}
    entries = [
        thrift.frozen({COLUMNS: list_of(list(map(entry, group.chunks)))} | group.sizes | order)
        for group in groups
    ]
    rows = sum(group.sizes[_ROWS].content for group in groups)
    output.append(framed(thrift.encode(footer | {_FILE_ROWS: i64(rows), GROUPS: list_of(entries)})))


def framed(footer: bytes) -> bytes:
    return footer + len(footer).to_bytes(4, "little") + MAGIC


def file_bytes(group: Sequence[Chunk]) -> int:
    """About what a row group adds to a file, with its indexes and its share of the footer."""
    size = 0
    for chunk in group:
        size += chunk.size + len(chunk.bloom_filter) + len(chunk.column_index)
        size += len(thrift.encode(chunk.metadata)) + len(thrift.encode(chunk.offset_index or {}))
    return size


def _write_group(output: Output, group: Sequence[Chunk], rows: int) -> WrittenGroup:
    start, placed = output.size, []
    for chunk in group:
        placed.append(chunk.moved(output.size))
        for data in chunk.pages:
            output.append(data)
    unpacked_size = sum(chunk.metadata[chunks.UNPACKED_SIZE].content for chunk in group)
    sizes = {_UNPACKED_SIZE: unpacked_size, _ROWS: rows, _OFFSET: start, _SIZE: output.size - start}
    written = []
    for chunk in placed:
        metadata = chunk.metadata
        if size := len(chunk.bloom_filter):  # it need not wait in memory for the file's end
            metadata = metadata | {chunks.BLOOM_OFFSET: i64(output.size)}
            metadata[chunks.BLOOM_LENGTH] = i32(size)
            output.append(chunk.bloom_filter)
        offset_index = thrift.encode(chunk.offset_index) if chunk.offset_index else b""
        written.append(_WrittenChunk(thrift.frozen(metadata), chunk.column_index, offset_index))
    return WrittenGroup(written, {field: i64(number) for field, number in sizes.items()})
