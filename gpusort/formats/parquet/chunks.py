"""Column chunks: the pages of one leaf in one row group, and what a file says of them."""

from typing import Any, NamedTuple

from gpusort.formats.parquet import thrift
from gpusort.formats.parquet.annotations import is_interval
from gpusort.formats.parquet.layout import Layout
from gpusort.formats.parquet.schema import Node, Physical
from gpusort.keys import Array

# Field numbers of parquet.thrift's ColumnMetaData.
TYPE, ENCODINGS, PATH, CODEC, VALUES, UNPACKED_SIZE, SIZE = range(1, 8)
DATA_OFFSET, DICTIONARY_OFFSET, STATISTICS, ENCODING_COUNTS = 9, 11, 12, 13
BLOOM_OFFSET, BLOOM_LENGTH, SIZE_STATISTICS = 14, 15, 16
# And of its Statistics.
NULL_COUNT, GREATEST, LEAST = 3, 5, 6


class ResultLeaf(NamedTuple):
    """What a chunk is made for."""

    path: tuple[Node, ...]  # from its column down
    layout: Layout

    @property
    def node(self) -> Node:
        return self.path[-1]

    @property
    def has_bloom_filter(self) -> bool:
        """DuckDB's filters of intervals hash another form of them than the file holds."""
        is_hashed = self.node.physical != Physical.BOOLEAN and not is_interval(self.node)
        return is_hashed and self.layout.bloom_error is not None

    @property
    def identity(self) -> thrift.Struct:
        """The fields of a chunk's metadata that repeat the schema."""
        names = [thrift.binary(node.name) for node in self.path]
        return {TYPE: thrift.i32(self.node.physical or 0), PATH: thrift.list_of(names)}


class ChunkFacts(NamedTuple):
    """All that does not depend on its place in a file. What is absent is empty."""

    entries: int
    size: int  # of its pages
    unpacked_size: int
    dictionary_size: int  # of that page, with its header
    bloom_size: int
    description: bytes  # the fields of its metadata up to CODEC, encoded like the next four
    statistics: bytes
    encoding_counts: bytes
    size_statistics: bytes
    column_index: bytes
    locations: Array | None  # for each data page: its start in the chunk, its size, its first row


class Chunk(NamedTuple):
    data: Any  # bytes on the host or on a device, which many chunks may share
    start: int  # of its pages there
    bloom_start: int
    facts: ChunkFacts
