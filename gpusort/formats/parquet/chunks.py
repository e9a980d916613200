"""Column chunks: the pages of one column in one row group, and what the footer says of them."""

from typing import Any, NamedTuple

from gpusort.formats.parquet import thrift

# Field numbers of parquet.thrift's ColumnMetaData.
TYPE, ENCODINGS, PATH, CODEC, VALUES, UNPACKED_SIZE, SIZE = range(1, 8)
DATA_OFFSET, DICTIONARY_OFFSET, STATISTICS, ENCODING_COUNTS = 9, 11, 12, 13


class Chunk(NamedTuple):
    pages: list[Any]  # buffers
    metadata: thrift.Struct

    @property
    def size(self) -> int:
        return int(self.metadata[SIZE].content)

    def placed(self, position: int) -> thrift.Struct:
        """Its entry in a row group, for pages that begin here."""
        distance = position - first_byte(self.metadata)
        moved = {
            field: thrift.i64(self.metadata[field].content + distance)
            for field in (DATA_OFFSET, DICTIONARY_OFFSET)
            if field in self.metadata
        }
        return {2: thrift.i64(0), 3: thrift.struct(self.metadata | moved)}


def first_byte(metadata: thrift.Struct) -> int:
    return int(metadata.get(DICTIONARY_OFFSET, metadata[DATA_OFFSET]).content)


def row_group(chunks: list[Chunk], rows: int, position: int) -> thrift.Struct:
    """For chunks that are laid end to end from `position` on."""
    columns, end = [], position
    for chunk in chunks:
        columns.append(thrift.struct(chunk.placed(end)))
        end += chunk.size
    return {
        1: thrift.list_of(columns),
        2: thrift.i64(sum(chunk.metadata[UNPACKED_SIZE].content for chunk in chunks)),
        3: thrift.i64(rows),
        5: thrift.i64(position),
        6: thrift.i64(end - position),
    }
