"""Where the chunks of many files lie, from all their footers at once.

pyarrow takes longer over a small file's footer than a GPU takes over its rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusort.batches.lane import BYTE, INDEX, offsets_of
from gpusort.devices.pages.base import SPAN, PagePrimitives, UnusualPagesError, struct_of
from gpusort.keys import Array

# As in page_footers.cu. The codec has its number in parquet.thrift.
_FOOTER = struct_of(("data", SPAN), "leaves", "first_group", "first_chunk", "groups", "end")
_CHUNK = struct_of("start", "size", "unpacked_size", "entries", "codec")
FOOTER_COPIES = 8  # that a footer and its tables come to, at most


class Contents(NamedTuple):
    """What one footer says of its row groups."""

    rows: list[int]
    chunks: Array  # a row for each row group, and a column for each leaf
    end: int  # of the row groups, in the bytes that were given


def read_footers(
    pages: PagePrimitives, footers: Sequence[bytes], leaves: Sequence[int]
) -> list[Contents]:
    """Each is given from the end of its schema, which has so many leaves. Raises
    UnusualPagesError."""
    device, table = pages.device, np.zeros(len(footers), _FOOTER)
    with device.working(None):
        data = device.from_host(np.frombuffer(b"".join(footers), BYTE))
        table["data"] = pages.spans_in(data, np.array(list(map(len, footers))))
        table["leaves"] = leaves
        posted = pages.post(table)
        pages.launch("read_footers", table.size, posted, table.size, None, None)
        groups = _sound(pages.read(posted))["groups"]

        first_groups, first_chunks = offsets_of(groups), offsets_of(groups * table["leaves"])
        table["first_group"], table["first_chunk"] = first_groups[:-1], first_chunks[:-1]
        posted, rows = pages.post(table), device.allocate(int(first_groups[-1]), INDEX)
        chunks = device.allocate(int(first_chunks[-1]), _CHUNK)
        pages.launch("read_footers", table.size, posted, table.size, rows, chunks)
        ends = _sound(pages.read(posted))["end"].tolist()
        all_rows, all_chunks = device.to_host(rows).tolist(), pages.read(chunks)

    found, group, chunk = [], 0, 0
    for count, width, end in zip(groups.tolist(), leaves, ends, strict=True):
        own = all_chunks[chunk : chunk + count * width].reshape(count, width)
        found.append(Contents(all_rows[group : group + count], own, end))
        group, chunk = group + count, chunk + own.size
    return found


def _sound(table: Array) -> Array:
    if (table["groups"] < 0).any():
        raise UnusualPagesError
    return table
