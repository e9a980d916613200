"""Reading the row groups of many footers at once."""

from typing import NamedTuple

import numpy as np

from gpusort.batches.lane import BYTE, offsets_of
from gpusort.devices.pages.base import SPAN, PagePrimitives, spans_of, struct_of
from gpusort.keys import Array

# As in page_footers.cu. The codec has its number in parquet.thrift.
_GROUP = struct_of(("data", SPAN), "leaves", "first_chunk", "rows", "size")
CHUNK = struct_of("start", "size", "unpacked_size", "entries", "codec")


class FoundGroups(NamedTuple):
    """One for each place at which a row group was looked for."""

    rows: Array
    sizes: Array  # in the footer; -1 where there is none
    chunks: Array  # of one after another


def table_bytes(groups: int, leaves: int) -> int:
    return groups * (_GROUP.itemsize + leaves * CHUNK.itemsize)


def read_groups(
    pages: PagePrimitives, data: bytes, starts: Array, stops: Array, leaves: Array
) -> FoundGroups:
    """At each start, of a footer that goes on to that stop and has so many leaves."""
    device, table, firsts = pages.device, np.zeros(starts.size, _GROUP), offsets_of(leaves)
    table["leaves"], table["first_chunk"] = leaves, firsts[:-1]
    with device.working(None):
        footers = device.from_host(np.frombuffer(data, BYTE))
        table["data"] = spans_of(pages.address(footers) + starts, stops - starts)
        posted, chunks = pages.post(table), device.allocate(int(firsts[-1]), CHUNK)
        pages.launch("read_groups", table.size, posted, table.size, chunks)
        table = pages.read(posted)
        return FoundGroups(table["rows"], table["size"], pages.read(chunks))
