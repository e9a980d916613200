"""How a file stores its values: all that a writer may choose, and a result takes from its input."""

from math import exp
from typing import NamedTuple

import pyarrow.parquet as pq

from gpusort.devices.pages.kinds import DATA_PAGE_V2, RLE
from gpusort.formats.input import Input
from gpusort.formats.parquet.page_input import ChunkPages

DICTIONARY = "RLE_DICTIONARY"

# What `compression` calls the codecs of pyarrow's metadata, in which Hadoop's LZ4 is UNKNOWN.
CODEC_NAMES = {name: name.lower() for name in ("SNAPPY", "GZIP", "BROTLI", "ZSTD", "LZ4")}
CODEC_NAMES |= {"UNCOMPRESSED": "none", "LZ4_RAW": "lz4", "UNKNOWN": "lz4"}
# And their numbers in parquet.thrift.
CODEC_NUMBERS = {"none": 0, "snappy": 1, "gzip": 2, "brotli": 4, "zstd": 6, "lz4": 7}
BLOOM_BITS = 8  # that each value sets

_RARER_ENCODINGS = (
    "DELTA_BYTE_ARRAY",
    "DELTA_LENGTH_BYTE_ARRAY",
    "DELTA_BINARY_PACKED",
    "BYTE_STREAM_SPLIT",
)
_LEAST_BLOOM_ERROR, _USUAL_BLOOM_ERROR = 0.0001, 0.01


class Layout(NamedTuple):
    """Of one leaf's chunks."""

    codec: str
    encoding: str = DICTIONARY
    has_v2_pages: bool = False
    has_checksums: bool = False
    has_page_index: bool = False
    bloom_error: float | None = None  # the rate of false positives, if it has a bloom filter


def layout_of(file: Input, chunk: pq.ColumnChunkMetaData) -> Layout:
    """The footer does not tell all, so the header of the first data page is read too."""
    page = ChunkPages(file, chunk).first_data_page()
    encodings = chunk.encodings
    encoding = next((own for own in _RARER_ENCODINGS if own in encodings), "PLAIN")
    if any("DICTIONARY" in own for own in encodings):
        encoding = DICTIONARY
    elif page and page.encoding == RLE:  # of booleans; in the footer it may be only the levels'
        encoding = "RLE"
    return Layout(
        CODEC_NAMES.get(chunk.compression, chunk.compression.lower()),
        encoding,
        has_v2_pages=bool(page and page.kind == DATA_PAGE_V2),
        has_checksums=bool(page and page.has_checksum),
        has_page_index=chunk.has_offset_index or chunk.has_column_index,
        bloom_error=_bloom_error(chunk),
    )


def _bloom_error(chunk: pq.ColumnChunkMetaData) -> float | None:
    """A file does not say what it aimed at, but a filter with many bits a value aimed lower."""
    if not chunk.bloom_filter_offset:
        return None
    bits_per_value = 8 * max(1, chunk.bloom_filter_length or 0) / max(1, chunk.num_values)
    error = (1 - exp(-BLOOM_BITS / bits_per_value)) ** BLOOM_BITS
    return float(min(max(error, _LEAST_BLOOM_ERROR), _USUAL_BLOOM_ERROR))
