"""Arrow columns as a Parquet file of a given schema and layout."""

import base64
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, islice
from typing import Self

import pyarrow as pa

from gpusort.by import SortKey
from gpusort.formats.output import Output
from gpusort.formats.parquet import annotations, file_parts, thrift
from gpusort.formats.parquet.by_pyarrow import encode_columns, file_options, usual_schema
from gpusort.formats.parquet.chunks import Chunk, ResultLeaf
from gpusort.formats.parquet.file_parts import WrittenGroup
from gpusort.formats.parquet.layout import Layout
from gpusort.formats.parquet.schema import Node
from gpusort.formats.parquet.thrift import binary, boolean, i32, list_of, struct
from gpusort.parallel import in_parallel

ARROW_SCHEMA = b"ARROW:schema"

_TYPE_DEFINED_ORDER = struct({1: struct({})})
# Readers go by this to tell whether they can trust the statistics, which are pyarrow's or alike.
_WRITER = f"parquet-cpp-arrow version {pa.cpp_version}".encode()


class ParquetEncoder:
    """Any thread may encode a row group. Then a file is written in two steps:

    groups = file_parts.write_groups(output, chunks_and_rows)
    encoder.finish(output, groups, metadata, sorted_by)
    """

    def __init__(self, root: Node, layouts: Sequence[Layout]) -> None:
        """Below the `root` is a node for each column, and each leaf has its layout."""
        self._root, rest = root, iter(layouts)
        self.leaves = [  # of each column
            [ResultLeaf(path, next(rest)) for path in column.paths()] for column in root.children
        ]

    @classmethod
    def of(cls, schema: pa.Schema, codec: str) -> Self:
        """For rows that come from no Parquet file. Raises ArrowNotImplementedError for a type that
        Parquet lacks."""
        root = usual_schema(schema)
        return cls(root, [Layout(codec)] * len(root.leaves()))

    def encode(self, rows: pa.Table, threads: int) -> list[Chunk]:
        columns = range(len(self.leaves))
        chunks = self.encode_some(columns, rows.select, threads)
        return [chunk for column in columns for chunk in chunks[column]]

    def encode_some(
        self,
        columns: Sequence[int],
        fetch: Callable[[list[int]], pa.Table],
        threads: int,
    ) -> dict[int, list[Chunk]]:
        """The chunks of each of these columns. Each thread fetches the values of its own."""
        chunks: dict[int, list[Chunk]] = {}

        def encode(some: list[int]) -> None:
            made = iter(encode_columns(fetch(some), [self.leaves[column] for column in some]))
            for column in some:
                chunks[column] = list(islice(made, len(self.leaves[column])))

        alike: dict[object, list[int]] = {}
        for column in columns:
            alike.setdefault(tuple(file_options(self.leaves[column]).values()), []).append(column)
        tasks = [own[i::threads] for own in alike.values() for i in range(min(threads, len(own)))]
        in_parallel(encode, tasks, threads)
        return chunks

    def finish(
        self,
        output: Output,
        groups: Sequence[WrittenGroup],
        metadata: Mapping[bytes, bytes],
        sorted_by: Iterable[tuple[int, SortKey]] = (),
    ) -> None:
        """`sorted_by` are the leading keys that are whole columns, in the order of their values."""
        footer = {
            file_parts.VERSION: i32(2),
            file_parts.SCHEMA: list_of(self._root.elements()),
            file_parts.CREATED_BY: binary(_WRITER),
            file_parts.COLUMN_ORDERS: list_of([_TYPE_DEFINED_ORDER] * len(self._root.leaves())),
        }
        if metadata:
            pairs = [struct({1: binary(key), 2: binary(value)}) for key, value in metadata.items()]
            footer[file_parts.KEY_VALUES] = list_of(pairs)
        file_parts.write_end(output, groups, footer, self._sorting_columns(sorted_by))

    def _sorting_columns(self, sorted_by: Iterable[tuple[int, SortKey]]) -> thrift.Value:
        first_leaves = list(accumulate(map(len, self.leaves), initial=0))
        claims: dict[int, thrift.Struct] = {}
        for column, key in sorted_by:
            if not annotations.has_sort_order(self.leaves[column][0].node):
                break
            leaf = i32(first_leaves[column])
            # A column that comes again has nothing left to order.
            claims.setdefault(
                column, {1: leaf, 2: boolean(key.descending), 3: boolean(key.nulls_first)}
            )
        return list_of(list(map(struct, claims.values())))


def arrow_metadata(schema: pa.Schema) -> dict[bytes, bytes]:
    """The schema's metadata, and the schema itself, from which readers restore Arrow's types."""
    return {**(schema.metadata or {}), ARROW_SCHEMA: base64.b64encode(schema.serialize())}
