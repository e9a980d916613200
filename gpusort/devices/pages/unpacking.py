"""From column chunks, as a file has them, to their pages: found, checked and decompressed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusort.batches.lane import offsets_of
from gpusort.devices.buffers import Buffer
from gpusort.devices.pages.base import (
    DEVICE_CODECS,
    SPAN,
    PagePrimitives,
    UnusualPagesError,
    spans_of,
    struct_of,
)
from gpusort.devices.pages.codecs import Means, decompressed
from gpusort.keys import Array

# Where a chunk lies in the bytes that were read. Its codec is a place in DEVICE_CODECS.
STORED_CHUNK = struct_of("start", "size", "entries", "codec")

# As in page_headers.cu.
_CHUNK = struct_of(("data", SPAN), "entries", "first_page", "pages")
_HEADER = struct_of(
    *("kind", "stored_size", "size", "has_checksum", "checksum"),
    *("entries", "encoding", "repetition_encoding", "definition_encoding"),
    *("repetition_size", "definition_size", "is_compressed", "body"),
)
_TABLE_COPIES = 10  # of the headers, that a batch's tables of pages and slices come to


class Unpacked(NamedTuple):
    """Each array has a row for each page, in the order of the chunks."""

    chunks: Array  # the number of its chunk
    headers: Array
    data: Array  # spans; without the levels of a second-version page, which are never compressed
    buffers: Sequence[Buffer]

    @property
    def nbytes(self) -> int:
        return sum(buffer.nbytes for buffer in self.buffers)


def unpack(pages: PagePrimitives, stored: Buffer, chunks: Array, means: Means) -> Unpacked:
    """For a flat array of STORED_CHUNK. Raises UnusualPagesError."""
    with pages.device.working("parse"):
        numbers, headers = _find_pages(pages, stored, chunks, means)
        checked = headers[headers["has_checksum"] > 0]
        if checked.size:
            found = pages.checksums(spans_of(checked["body"], checked["stored_size"]))
            if (found != checked["checksum"]).any():
                raise UnusualPagesError
    level_sizes = headers["repetition_size"] + headers["definition_size"]
    data = spans_of(headers["body"] + level_sizes, headers["stored_size"] - level_sizes)
    sizes = headers["size"] - level_sizes
    codecs = np.where((headers["is_compressed"] > 0) & (sizes > 0), chunks["codec"][numbers], 0)
    if (data["size"] < sizes)[codecs == 0].any() or not data["size"][codecs > 0].all():
        raise UnusualPagesError
    data["size"][codecs == 0] = sizes[codecs == 0]

    room = means.device_bytes - stored.nbytes - int(sizes[codecs > 0].sum())
    if room < 0:
        raise UnusualPagesError
    buffers, means = [stored], means._replace(device_bytes=room)
    for number, codec in enumerate(DEVICE_CODECS):
        if number and (own := codecs == number).any():
            data[own], held = decompressed(pages, codec, data[own], sizes[own], means)
            buffers += held
    return Unpacked(numbers, headers, data, buffers)


def _find_pages(
    pages: PagePrimitives, stored: Buffer, chunks: Array, means: Means
) -> tuple[Array, Array]:
    table = np.zeros(chunks.size, _CHUNK)
    table["data"] = spans_of(pages.address(stored) + chunks["start"], chunks["size"])
    table["entries"] = chunks["entries"]
    posted = pages.post(table)
    pages.launch("find_pages", table.size, posted, table.size, None)
    counts = pages.read(posted)["pages"]
    table_bytes = _TABLE_COPIES * _HEADER.itemsize * int(counts.sum())
    if (counts < 0).any() or table_bytes > min(means.device_bytes, means.host_bytes):
        raise UnusualPagesError
    first_pages = offsets_of(counts)
    table["first_page"] = first_pages[:-1]
    headers = pages.device.allocate(int(first_pages[-1]), _HEADER)
    pages.launch("find_pages", table.size, pages.post(table), table.size, headers)
    return np.repeat(np.arange(table.size), counts), pages.read(headers)
