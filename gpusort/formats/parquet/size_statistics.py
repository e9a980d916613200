"""The length of a column chunk's strings, which newer writers note but pyarrow does not show."""

import re

import pyarrow.parquet as pq

from gpusort.formats.parquet import thrift

# To decode a whole footer in Python takes 2 ms for a row group of 16 columns. So a chunk is found
# by four adjacent fields: its values, its two sizes and the offset of its first data page.
_FIELDS = b"\x16%b\x16%b\x16%b\x26%b"
_ANY_CHUNK = re.compile(_FIELDS % ((rb"[\x80-\xff]{0,9}[\x00-\x7f]",) * 4))
_DATA_PAGE_OFFSET, _SIZE_STATISTICS, _UNENCODED_BYTES = 9, 16, 1  # fields of parquet.thrift


class SizeStatistics:
    def __init__(self, footer: bytes) -> None:
        self._footer = footer
        self._ends = {found[0]: found.end() for found in _ANY_CHUNK.finditer(self._footer)}

    def text_bytes(self, chunk: pq.ColumnChunkMetaData) -> int | None:
        sizes = chunk.total_uncompressed_size, chunk.total_compressed_size
        numbers = chunk.num_values, *sizes, chunk.data_page_offset
        if not (end := self._ends.get(_FIELDS % tuple(map(thrift.signed, numbers)))):
            return None
        try:
            fields, _ = thrift.decode_from(self._footer, end, _DATA_PAGE_OFFSET)
        except thrift.ThriftError:
            return None
        return thrift.integer(thrift.child(fields, _SIZE_STATISTICS), _UNENCODED_BYTES)
