"""Column chunks: the pages of one leaf in one row group, and what a file says of them."""

from typing import Any, NamedTuple

from gpusort.formats.parquet import thrift
from gpusort.formats.parquet.annotations import is_interval
from gpusort.formats.parquet.layout import Layout
from gpusort.formats.parquet.schema import Node, Physical

# Field numbers of parquet.thrift's ColumnMetaData.
TYPE, ENCODINGS, PATH, CODEC, VALUES, UNPACKED_SIZE, SIZE = range(1, 8)
DATA_OFFSET, DICTIONARY_OFFSET, STATISTICS, ENCODING_COUNTS = 9, 11, 12, 13
BLOOM_OFFSET, BLOOM_LENGTH = 14, 15
# And of its Statistics, OffsetIndex and PageLocation.
NULL_COUNT, GREATEST, LEAST = 3, 5, 6
PAGE_LOCATIONS = PAGE_OFFSET = 1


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


class Chunk(NamedTuple):
    """Its offsets count from any place, until it is `moved` to its own."""

    pages: list[Any]  # buffers
    metadata: thrift.Struct
    bloom_filter: Any = b""  # a buffer, with its header
    column_index: bytes = b""
    offset_index: thrift.Struct | None = None

    @property
    def size(self) -> int:
        """Of its pages."""
        return int(self.metadata[SIZE].content)

    def without_bounds(self) -> "Chunk":
        """For floats among which is a NaN. Bounds pass over it, while DuckDB takes it for the
        greatest number, and would skip its rows. DuckDB and Polars write none there either."""
        statistics = thrift.child(self.metadata, STATISTICS)
        kept = thrift.struct({key: own for key, own in statistics.items() if key == NULL_COUNT})
        return self._replace(metadata=self.metadata | {STATISTICS: kept}, column_index=b"")

    def moved(self, position: int) -> "Chunk":
        """For pages that begin here."""
        distance = position - first_byte(self.metadata)

        def shifted(fields: thrift.Struct, *numbers: int) -> thrift.Struct:
            offsets = {n: thrift.i64(fields[n].content + distance) for n in numbers if n in fields}
            return fields | offsets

        index = self.offset_index
        if index:
            pages = [shifted(page.content, PAGE_OFFSET) for page in index[PAGE_LOCATIONS].content]
            index = index | {PAGE_LOCATIONS: thrift.list_of(list(map(thrift.struct, pages)))}
        metadata = shifted(self.metadata, DATA_OFFSET, DICTIONARY_OFFSET)
        return self._replace(metadata=metadata, offset_index=index)


def first_byte(metadata: thrift.Struct) -> int:
    return int(metadata.get(DICTIONARY_OFFSET, metadata[DATA_OFFSET]).content)
