"""Chunks by pyarrow, which writes some columns as a file in memory, to be taken apart again."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gpusort.formats.parquet import annotations, chunks, nesting, thrift
from gpusort.formats.parquet.chunks import Chunk, ChunkFacts, ResultLeaf
from gpusort.formats.parquet.file_parts import (
    COLUMN_INDEX,
    COLUMNS,
    GROUPS,
    METADATA,
    OFFSET_INDEX,
    SCHEMA,
)
from gpusort.formats.parquet.layout import DICTIONARY
from gpusort.formats.parquet.physical import physical_values
from gpusort.formats.parquet.schema import Node, tree_of
from gpusort.keys import Array

# A column that outgrows this dictionary is written plain. Sorting by another column scatters values
# that were alike, and it takes long to hash them all in vain.
_DICTIONARY_BYTES = 2**18
_PAGE_BYTES, _MOST_BATCH_ROWS = 2**20, 2**10  # pyarrow's own
_LONG_VALUE = 2**20


class MemoryFile:
    """A file of one row group."""

    def __init__(self, table: pa.Table, **options: Any) -> None:
        sink = pa.BufferOutputStream()
        rows = max(1, len(table))
        # pyarrow ends a page only between its batches, and holds several copies of a page.
        batch_rows = min(max(1, _PAGE_BYTES * rows // max(1, table.nbytes)), _MOST_BATCH_ROWS)
        options |= {"row_group_size": rows, "write_batch_size": batch_rows, "store_schema": False}
        pq.write_table(table, sink, **options)
        self._data = data = sink.getvalue()
        size = int.from_bytes(data[-8:-4], "little")
        self.footer = thrift.decode(data[-8 - size : -8].to_pybytes())

    def chunk(self, number: int, identity: thrift.Struct, *, has_bounds: bool) -> Chunk:
        """Under the name and type of its `identity`."""
        (group,) = self.footer[GROUPS].content
        column = group.content[COLUMNS].content[number].content
        metadata = column[METADATA].content | identity
        if not has_bounds:
            statistics = thrift.child(metadata, chunks.STATISTICS).items()
            kept = {field: own for field, own in statistics if field == chunks.NULL_COUNT}
            metadata[chunks.STATISTICS] = thrift.struct(kept)

        def integer(field: int) -> int:
            return thrift.integer(metadata, field) or 0

        def encoded(field: int) -> bytes:
            return thrift.encode_value(metadata[field]) if field in metadata else b""

        start = integer(chunks.DICTIONARY_OFFSET) or integer(chunks.DATA_OFFSET)
        facts = ChunkFacts(
            entries=integer(chunks.VALUES),
            size=integer(chunks.SIZE),
            unpacked_size=integer(chunks.UNPACKED_SIZE),
            dictionary_size=integer(chunks.DATA_OFFSET) - start,
            bloom_size=integer(chunks.BLOOM_LENGTH),
            description=thrift.encode_open({n: metadata[n] for n in range(1, chunks.CODEC + 1)}),
            statistics=encoded(chunks.STATISTICS),
            encoding_counts=encoded(chunks.ENCODING_COUNTS),
            size_statistics=encoded(chunks.SIZE_STATISTICS),
            column_index=self._section(column, COLUMN_INDEX) if has_bounds else b"",
            locations=self._locations(column, start),
        )
        return Chunk(self._data, start, integer(chunks.BLOOM_OFFSET), facts)

    def _locations(self, column: thrift.Struct, start: int) -> Array | None:
        """The numbers are the fields of OffsetIndex and PageLocation."""
        if not (index := self._section(column, OFFSET_INDEX)):
            return None
        pages = (page.content for page in thrift.decode(index)[1].content)
        return np.array([(own[1].content - start, own[2].content, own[3].content) for own in pages])

    def _section(self, fields: thrift.Struct, offset_field: int) -> bytes:
        if offset_field not in fields:
            return b""
        return bytes(
            self._data.slice(fields[offset_field].content, fields[offset_field + 1].content)
        )


def usual_schema(schema: pa.Schema) -> Node:
    """The root of the schema that pyarrow gives these columns."""
    nothing = pa.Table.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)
    return tree_of(MemoryFile(nothing).footer[SCHEMA])


def encode_columns(columns: pa.Table, leaves: Sequence[Sequence[ResultLeaf]]) -> list[Chunk]:
    """A chunk for each leaf of each column. The columns must agree in their `file_options`.

    pyarrow sees only levels and physical values. Its options go by paths, so it also sees other
    names, which can neither repeat nor hold a dot.
    """
    arrays = [
        pa.chunked_array([_physical(piece, own) for piece in column.chunks])
        for column, own in zip(columns.columns, leaves, strict=True)
    ]
    schema = pa.schema(
        pa.field(str(index), array.type, columns.field(index).nullable)
        for index, array in enumerate(arrays)
    )
    table = pa.Table.from_arrays(arrays, schema=schema)
    all_leaves = [leaf for own in leaves for leaf in own]
    leaf_values = _leaf_values(table)
    file = MemoryFile(table, **_options(table, all_leaves, leaf_values))
    pairs = zip(all_leaves, leaf_values, strict=True)
    # Bounds pass over a NaN, while DuckDB takes it for the greatest number, and would skip its
    # rows. DuckDB and Polars write none there either.
    return [
        file.chunk(number, leaf.identity, has_bounds=not any(map(_has_nan, values)))
        for number, (leaf, values) in enumerate(pairs)
    ]


def file_options(leaves: Sequence[ResultLeaf]) -> dict[str, Any]:
    """Those that pyarrow cannot set for each leaf."""
    layouts = [leaf.layout for leaf in leaves]
    return {
        "data_page_version": "2.0" if all(own.has_v2_pages for own in layouts) else "1.0",
        "write_page_checksum": any(own.has_checksums for own in layouts),
        "write_page_index": any(own.has_page_index for own in layouts),
    }


def _physical(column: pa.Array, leaves: Sequence[ResultLeaf]) -> pa.Array:
    top = leaves[0].path[0]
    if annotations.has_opaque_group(top):  # joining the inputs may have made its fields nullable
        column = nesting.as_declared(column, top)
    nodes = (leaf.node for leaf in leaves)
    return nesting.converted(column, lambda own: physical_values(own, next(nodes)), renames=True)


def _leaf_values(table: pa.Table) -> list[tuple[pa.Array, ...]]:
    """Those of each leaf, in pieces."""
    return [
        pieces
        for column in table.columns
        for pieces in zip(*map(nesting.leaf_arrays, column.chunks), strict=True)
    ]


def _has_nan(values: pa.Array) -> bool:
    values = getattr(values, "dictionary", values)
    return pa.types.is_floating(values.type) and bool(pc.any(pc.is_nan(values)).as_py())


def _options(
    table: pa.Table, leaves: Sequence[ResultLeaf], leaf_values: Sequence[tuple[pa.Array, ...]]
) -> dict[str, Any]:
    paths = [path for field in table.schema for path in _paths(field.name, field.type)]
    codecs, encodings, coded, measured, filters = {}, {}, [], [], {}
    for path, leaf, values in zip(paths, leaves, leaf_values, strict=True):
        layout = leaf.layout
        # A dictionary and statistics would each copy a long value twice, and be of no use.
        is_long = len(table) == 1 and sum(own.nbytes for own in values) > _LONG_VALUE
        codecs[path] = layout.codec
        if layout.encoding != DICTIONARY:
            encodings[path] = layout.encoding
        elif not is_long:
            coded.append(path)
        if annotations.can_have_statistics(leaf.node) and not is_long:
            measured.append(path)
        if leaf.has_bloom_filter:
            filters[path] = {"ndv": max(1, sum(map(len, values))), "fpp": layout.bloom_error}
    return file_options(leaves) | {
        "compression": codecs,
        "use_dictionary": coded,
        "dictionary_pagesize_limit": _DICTIONARY_BYTES,
        "column_encoding": encodings or None,
        "write_statistics": measured,
        "bloom_filter_options": filters or None,
    }


def _paths(path: str, kind: pa.DataType) -> list[str]:
    """What pyarrow calls the leaves of a column."""
    children = nesting.child_fields(kind)
    if pa.types.is_map(kind):
        named = [("key_value.key", kind.key_type), ("key_value.value", kind.item_type)]
    elif pa.types.is_struct(kind):
        named = [(child.name, child.type) for child in children]
    else:
        named = [("list.element", child.type) for child in children]
    return [leaf for name, own in named for leaf in _paths(f"{path}.{name}", own)] or [path]
