"""Where the chunks of a job's files lie, as a device finds it in their footers.

pyarrow takes longer over a footer than a GPU takes over a small file's rows. Where a row group
begins is known only once the one before is read, but all begin with the same few bytes. So the
device tries every place that has those, and the host then follows the chain from the first.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from math import prod
from typing import NamedTuple

import numpy as np

from gpusort.batches.lane import INDEX, offsets_of
from gpusort.devices.pages.base import PagePrimitives, UnusualPagesError
from gpusort.devices.pages.footers import read_groups, table_bytes
from gpusort.formats.parquet import thrift
from gpusort.formats.parquet.footer import Contents, Footer

_LONGEST_HEAD = 24


class _Listed(NamedTuple):
    """What a footer says between its schema and its first row group."""

    footer: Footer
    rows: int
    groups: int
    first: int  # where the row groups begin
    places: list[int]  # where any of them may

    @property
    def device_bytes(self) -> int:
        return len(self.footer.data) + table_bytes(len(self.places), self.footer.start.leaves)


def read_contents(footers: Sequence[Footer], pages: PagePrimitives, room: float) -> None:
    """Of them all, by a device with so much memory. If one is unusual or too large, of none."""
    try:
        batches = _batches(list(map(_listed, footers)), room)
        found = [own for batch in batches for own in _read(batch, pages)]
    except (UnusualPagesError, thrift.ThriftError):
        return
    for footer, contents in zip(footers, found, strict=True):
        footer.contents = contents


def _listed(footer: Footer) -> _Listed:
    data, start = footer.data, len(footer.start.data)
    rows, groups, length = thrift.integer_and_list_head(data[start : start + _LONGEST_HEAD])
    first, places = start + length, []
    # The head of its list of chunks, and that of the first chunk's first field.
    opening = data[first : first + 2 + len(thrift.list_head(footer.start.leaves, thrift.STRUCT))]
    place = first if groups else -1
    while place >= 0:
        places.append(place)
        place = data.find(opening, place + 1)
    return _Listed(footer, rows, groups, first, places)


def _batches(listed: Sequence[_Listed], room: float) -> Iterator[list[_Listed]]:
    held, size = list[_Listed](), 0
    for own in listed:
        need = own.device_bytes
        if need > room:
            raise UnusualPagesError
        if size + need > room:
            yield held
            held, size = [], 0
        held.append(own)
        size += need
    yield held


def _read(batch: Sequence[_Listed], pages: PagePrimitives) -> Iterator[Contents]:
    footers, counts = [own.footer for own in batch], [len(own.places) for own in batch]
    ends = offsets_of(np.array([len(own.data) for own in footers]))
    places = np.array([place for own in batch for place in own.places], INDEX)
    leaves = np.repeat([own.start.leaves for own in footers], counts)
    data, starts = b"".join(own.data for own in footers), ends[:-1].repeat(counts) + places
    found = read_groups(pages, data, starts, ends[1:].repeat(counts), leaves)

    sizes = iter(found.sizes.tolist())
    chains = [_chain(own, islice(sizes, len(own.places))) for own in batch]
    real = [
        place + end for own, end in zip(chains, ends.tolist(), strict=False) for place in own[:-1]
    ]
    is_real = np.isin(starts, real)
    rows, chunks = iter(found.rows[is_real].tolist()), found.chunks[is_real.repeat(leaves)]
    for own, borders in zip(batch, chains, strict=True):
        shape, own_rows = (own.groups, own.footer.start.leaves), list(islice(rows, own.groups))
        if sum(own_rows) < own.rows:
            raise UnusualPagesError
        yield Contents(own_rows, chunks[: prod(shape)].reshape(shape), borders)
        chunks = chunks[prod(shape) :]


def _chain(listed: _Listed, sizes: Iterable[int]) -> list[int]:
    """The borders of a footer's row groups, from the size of what was found at each place."""
    size_at, borders = dict(zip(listed.places, sizes, strict=True)), [listed.first]
    for _ in range(listed.groups):
        if (size := size_at.get(borders[-1], -1)) < 0:
            raise UnusualPagesError
        borders.append(borders[-1] + size)
    return borders
