"""Parquet. pyarrow writes a file on one core, so each row group is written as a file of its own,
on any core, and their pages are joined under one footer."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.formats import thrift
from gpusort.formats.columns import NewColumn
from gpusort.formats.dataset import Input, Order, Piece
from gpusort.formats.parquet_input import ParquetInput, count_leaves
from gpusort.formats.table import Table, common_schema
from gpusort.spec import SortSpec

_MAGIC = b"PAR1"
_CODECS = {"UNCOMPRESSED": "none", "LZ4_RAW": "lz4", "UNKNOWN": "lz4"}  # as the writer calls them
# A column that outgrows this dictionary is written plain. Sorting by another column scatters values
# that were alike, and hashing them all in vain would take a fifth of the writer's time.
_DICTIONARY_BYTES = 2**18

# Field numbers of parquet.thrift.
_FILE_ROWS, _FILE_GROUPS = 3, 4
_GROUP_COLUMNS, _GROUP_OFFSET, _GROUP_ORDINAL = 1, 5, 7
_COLUMN_OFFSET, _COLUMN_METADATA = 2, 3
_PAGE_OFFSETS = (9, 10, 11)


class ParquetFile(Table):
    def __init__(self, inputs: Sequence[Input], spec: SortSpec, new_column: NewColumn) -> None:
        files = [ParquetInput(source) for source in inputs]
        schema = common_schema(inputs, [file.schema for file in files])
        coded = sorted(set.intersection(*(file.few_valued_columns() for file in files)))
        super().__init__(inputs[0].name, schema, spec)
        parts = [part for file in files for part in file.parts(coded)]
        self.load(parts, files[0].schema_with(coded), new_column)
        self._options = _options_like(files[0].metadata)
        self._options["sorting_columns"] = list(self._sorting_columns()) or None

    def pieces(self, order: Order) -> Iterator[Piece]:
        _, footer = self._encode(None)
        groups, position = footer[_FILE_GROUPS].content, len(_MAGIC)
        yield _MAGIC, 0
        for (pages, own_footer), rows in self.batches(order, self._encode):
            for group in own_footer[_FILE_GROUPS].content:
                _move(group.content, position - len(_MAGIC))
                groups.append(group)
            position += pages.size
            yield pages, rows
        footer[_FILE_ROWS].content = order.size
        encoded = thrift.encode(footer)
        yield encoded + len(encoded).to_bytes(4, "little") + _MAGIC, 0

    def _encode(self, batch: pa.RecordBatch | None) -> tuple[pa.Buffer, thrift.Struct]:
        """The pages and the footer of a file that holds `batch`."""
        # A batch's wider types make the same pages. The footer comes without one, from the input's.
        sink, schema = pa.BufferOutputStream(), self.schema if batch is None else batch.schema
        with pq.ParquetWriter(sink, schema, **self._options) as writer:
            if batch is not None:
                writer.write_batch(batch)
        file = sink.getvalue()
        footer = file.size - 8 - int.from_bytes(file[-8:-4], "little")
        return file[len(_MAGIC) : footer], thrift.decode(file[footer:-8].to_pybytes())

    def _sorting_columns(self) -> Iterator[pq.SortingColumn]:
        """The leading keys whose order is Parquet's own."""
        for index, key in self.sort_keys:
            is_time = pa.types.is_timestamp(self.schema[index].type)
            is_int96 = is_time and self._options["use_deprecated_int96_timestamps"]
            if key.collates or is_int96 or index in self.keys_with_nan:
                return
            leaf = sum(count_leaves(field.type) for field in list(self.schema)[:index])
            yield pq.SortingColumn(leaf, key.descending, key.nulls_first)


def _options_like(metadata: pq.FileMetaData) -> dict[str, Any]:
    """Write as the input was written."""
    leaves = [metadata.schema.column(index) for index in range(metadata.num_columns)]
    times = [leaf for leaf in leaves if leaf.logical_type.type == "TIMESTAMP"]
    decimals = [leaf for leaf in leaves if leaf.logical_type.type == "DECIMAL"]
    has_int96 = any(leaf.physical_type == "INT96" for leaf in leaves)
    options: dict[str, Any] = {
        "dictionary_pagesize_limit": _DICTIONARY_BYTES,
        "use_compliant_nested_type": False,  # keeps the names of list elements
        "use_deprecated_int96_timestamps": has_int96 and not times,
        "store_decimal_as_integer": any(leaf.physical_type.startswith("INT") for leaf in decimals),
    }
    if metadata.num_row_groups:
        chunks = [metadata.row_group(0).column(index) for index in range(len(leaves))]
        codecs = {c.path_in_schema: _CODECS.get(c.compression, c.compression) for c in chunks}
        distinct = set(codecs.values())
        options["compression"] = distinct.pop() if len(distinct) == 1 else codecs
        options["use_dictionary"] = [
            chunk.path_in_schema
            for chunk in chunks
            if any("DICTIONARY" in encoding for encoding in chunk.encodings)
        ]
    return options


def _move(group: thrift.Struct, distance: int) -> None:
    """Point a row group at its pages' place in the joined file."""
    group.pop(_GROUP_ORDINAL, None)  # optional, and only encryption needs it
    offsets = [group.get(_GROUP_OFFSET)]
    for column in group[_GROUP_COLUMNS].content:
        offsets.append(column.content.get(_COLUMN_OFFSET))
        offsets += map(column.content[_COLUMN_METADATA].content.get, _PAGE_OFFSETS)
    for offset in offsets:
        if offset is not None and offset.content > 0:
            offset.content += distance
