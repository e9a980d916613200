"""Finding and decompressing the pages of a column chunk, which pyarrow does not show."""

import struct
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.devices.pages.kinds import (
    DATA_PAGE,
    DATA_PAGE_V2,
    DELTA_BYTE_ARRAY,
    DELTA_LENGTH_BYTE_ARRAY,
    DICTIONARY_PAGE,
    PLAIN,
    PLAIN_DICTIONARY,
    RLE,
    RLE_DICTIONARY,
)
from gpusort.formats.input import Input
from gpusort.formats.parquet import thrift

# Field numbers of parquet.thrift's PageHeader.
CHECKSUM, DATA_HEADER, DICTIONARY_HEADER, DATA_HEADER_V2 = 4, 5, 7, 8

_DETAILS = {
    DATA_PAGE: DATA_HEADER,
    DICTIONARY_PAGE: DICTIONARY_HEADER,
    DATA_PAGE_V2: DATA_HEADER_V2,
}
_HEADER_BYTES = (2**9, 2**14, 2**19, 2**24)  # statistics can make a header long


class Page(NamedTuple):
    kind: int
    offset: int  # of what follows the header
    stored_bytes: int
    size: int  # once it is decompressed
    values: int
    encoding: int
    details: thrift.Struct
    has_checksum: bool = False

    @property
    def has_codes(self) -> bool:
        return self.kind != DICTIONARY_PAGE and self.encoding in (PLAIN_DICTIONARY, RLE_DICTIONARY)

    @property
    def held_bytes(self) -> int:
        """A decoder of delta-encoded strings unpacks all their lengths at once."""
        if self.encoding in (DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY):
            return self.size + 8 * self.values
        return self.size


def first_byte(chunk: pq.ColumnChunkMetaData) -> int:
    """Some writers give a chunk without a dictionary one at 0."""
    start: int = chunk.data_page_offset
    dictionary: int = chunk.dictionary_page_offset or 0
    return dictionary if 0 < dictionary < start else start


class ChunkPages:
    def __init__(self, file: Input, chunk: pq.ColumnChunkMetaData) -> None:
        self._file, self._codec, self._values = file, chunk.compression, chunk.num_values
        self._start = first_byte(chunk)

    def first(self) -> Page | None:
        return self._header(self._start) if self._values > 0 else None

    def first_data_page(self) -> Page | None:
        page = self.first()
        if page and page.kind == DICTIONARY_PAGE:
            return self._header(page.offset + page.stored_bytes)
        return page

    def headers(self) -> list[Page]:
        pages, offset, left = [], self._start, self._values
        while left > 0:
            page = self._header(offset)
            offset = page.offset + page.stored_bytes
            if page.kind in _DETAILS:
                pages.append(page)
            if page.kind != DICTIONARY_PAGE:
                left -= page.values
        return pages

    def load(self, page: Page, max_levels: tuple[int, int] = (0, 0)) -> list[memoryview]:
        """The page's repetition levels, definition levels and values, all still encoded."""
        data = memoryview(self._file.read(page.offset, page.offset + page.stored_bytes))
        if page.kind == DATA_PAGE_V2:
            middle = _count(page.details, 6)
            end = middle + _count(page.details, 5)
            values = data[end:]
            if thrift.flag(page.details, 7, default=True):
                values = self._decompress(values, page.size - end)
            return [memoryview(bytes(data[:middle])), memoryview(bytes(data[middle:end])), values]
        data, levels = self._decompress(data, page.size), []
        for max_level, encoding_field in zip(max_levels, (4, 3), strict=True):
            end = 0
            if max_level:
                if _count(page.details, encoding_field) != RLE:
                    raise pa.ArrowNotImplementedError("its levels have an obsolete encoding")
                end = 4 + int.from_bytes(data[:4], "little")
            levels.append(data[4:end])
            data = data[end:]
        return [*levels, data]

    def _decompress(self, data: memoryview, size: int) -> memoryview:
        if self._codec == "UNCOMPRESSED" or size <= 0:
            return data
        if self._codec == "UNKNOWN":  # which is pyarrow's name for Hadoop's LZ4
            return memoryview(_decompress_hadoop(data, size))
        codec = "lz4_raw" if self._codec == "LZ4" else self._codec
        return memoryview(pa.decompress(data, size, codec)).cast("B")

    def _header(self, offset: int) -> Page:
        if offset < 0:
            raise pa.ArrowInvalid("a page lies outside the file")
        for size in _HEADER_BYTES:
            try:
                fields, length = thrift.decode_from(self._file.read(offset, offset + size), 0)
            except thrift.TruncatedError:
                continue
            except thrift.ThriftError:
                break
            return _page(fields, offset + length)
        raise pa.ArrowInvalid("a page header cannot be read")


def _page(header: thrift.Struct, offset: int) -> Page:
    kind, size, stored_bytes = (_count(header, number) for number in (1, 2, 3))
    if kind not in _DETAILS:  # readers skip other kinds
        return Page(kind, offset, stored_bytes, size, 0, PLAIN, {})
    details = thrift.child(header, _DETAILS[kind])
    encoding = _count(details, 4 if kind == DATA_PAGE_V2 else 2)
    # The statistics are left out, since they can be long.
    details = {key: value for key, value in details.items() if not isinstance(value.content, dict)}
    values, has_checksum = _count(details, 1), CHECKSUM in header
    return Page(kind, offset, stored_bytes, size, values, encoding, details, has_checksum)


def _count(fields: thrift.Struct, number: int) -> int:
    count = thrift.integer(fields, number)
    if count is None or not 0 <= count < 2**31:
        raise pa.ArrowInvalid("a page header is not valid")
    return count


def _decompress_hadoop(data: memoryview, size: int) -> bytes:
    """Blocks that follow their two sizes. Some writers put one bare block instead."""
    blocks, rest, left = [], data, size
    while len(rest) >= 8:
        block_size, stored_bytes = struct.unpack_from(">II", rest)
        if block_size > left or stored_bytes > len(rest) - 8:
            break
        blocks.append((rest[8 : 8 + stored_bytes], block_size))
        rest, left = rest[8 + stored_bytes :], left - block_size
    if rest or left:
        blocks = [(data, size)]
    return b"".join(pa.decompress(block, length, "lz4_raw") for block, length in blocks)
