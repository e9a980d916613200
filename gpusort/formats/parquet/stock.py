"""Chunks by pyarrow, which knows every type. Each batch is written as a file of its own."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.formats.parquet import thrift
from gpusort.formats.parquet.chunks import SIZE, Chunk, first_byte

FILE_ROWS, FILE_GROUPS, GROUP_SORTING = 3, 4, 4  # field numbers of parquet.thrift

_CODECS = {"UNCOMPRESSED": "none", "LZ4_RAW": "lz4", "UNKNOWN": "lz4"}  # as the writer calls them

# A column that outgrows this dictionary is written plain. Sorting by another column scatters values
# that were alike, and it takes long to hash them all in vain.
_DICTIONARY_BYTES = 2**18
_PAGE_BYTES, _MOST_BATCH_ROWS = 2**20, 2**10  # pyarrow's own


class StockFile:
    """A file of one row group, in memory."""

    def __init__(self, table: pa.Table, **options: Any) -> None:
        sink = pa.BufferOutputStream()
        rows = max(1, len(table))
        # pyarrow ends a page only between its batches, and holds several copies of a page.
        batch_rows = min(max(1, _PAGE_BYTES * rows // max(1, table.nbytes)), _MOST_BATCH_ROWS)
        pq.write_table(table, sink, row_group_size=rows, write_batch_size=batch_rows, **options)
        self.data = data = sink.getvalue()
        size = int.from_bytes(data[-8:-4], "little")
        self.footer = thrift.decode(data[-8 - size : -8].to_pybytes())
        (self.group,) = (group.content for group in self.footer[FILE_GROUPS].content)

    def chunks(self) -> list[Chunk]:
        described = [column.content[3].content for column in self.group[1].content]
        return [
            Chunk([self.data.slice(first_byte(own), own[SIZE].content)], own) for own in described
        ]


def options_like(metadata: pq.FileMetaData) -> dict[str, Any]:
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
