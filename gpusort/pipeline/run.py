"""A run is a sorted batch that waits in the store, with an index that stays on the host.

The index divides the run into blocks, and has the first key of each: its *sample*.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import offsets_of
from gpusort.devices import Buffer, Device
from gpusort.keys import Array, unsigned
from gpusort.keys.columns import from_parts
from gpusort.keys.fields import BytesField, Field, NumberField
from gpusort.memory.tiers import Stored

SAMPLE_BYTES = 64  # of each string; the rest is read from the run if it is needed


class StringSamples(NamedTuple):
    starts: Array  # in the lane's data
    stops: Array
    beginnings: pa.Array


@dataclass
class Index:
    borders: Array  # the first row of each block, and then the row after the last
    sizes: Array  # the bytes before each border
    offsets: dict[int, Array] = field(default_factory=dict)  # of each ragged lane, at the borders
    samples: list[Array | StringSamples] = field(default_factory=list)  # ordinals, for a number

    def of_blocks(self, first: int, stop: int) -> "Index":
        """Rows and bytes still count from the start of the run."""
        blocks, ends = slice(first, stop), slice(first, stop + 1)
        samples = [
            StringSamples(own.starts[blocks], own.stops[blocks], own.beginnings[blocks])
            if isinstance(own, StringSamples)
            else own[blocks]
            for own in self.samples
        ]
        offsets = {lane: own[ends] for lane, own in self.offsets.items()}
        return Index(self.borders[ends], self.sizes[ends], offsets, samples)


@dataclass(frozen=True)
class Run:
    stored: Stored
    index: Index
    fingerprint: int | None  # that its rows had before they were sorted, if it is all of a run
    order: Buffer | None = None  # of a job's only run, whose rows stay as they were read

    def piece(self, first: int, stop: int) -> Batch[Any]:
        """These blocks, wherever they lie."""
        index = self.index
        offsets = {lane: (int(own[first]), int(own[stop])) for lane, own in index.offsets.items()}
        return self.stored.batch.slice(int(index.borders[first]), int(index.borders[stop]), offsets)


def make_index(device: Device, batch: Batch[Buffer], borders: Array, sizes: Array) -> Index:
    """For a sorted batch that is still on its device."""
    index, firsts, ends = Index(borders, sizes), borders[:-1], {}
    for number, offsets in batch.ragged.items():
        found = device.rows.values_at(offsets, np.concatenate([borders, firsts + 1]))
        index.offsets[number], ends[number] = found[: borders.size].copy(), found[borders.size :]
    for own in batch.fields:
        if (lane := batch.lanes[own.lane]) is None:
            index.samples.append(_zeros(own, firsts.size))
            continue
        starts, stops = firsts * lane.width, (firsts + 1) * lane.width
        if lane.offsets is not None:
            starts, stops = index.offsets[own.lane][:-1] - lane.base, ends[own.lane] - lane.base
        index.samples.append(_samples(device, lane, own, starts + own.offset, stops))
    return index


def _samples(
    device: Device, lane: Lane[Buffer], own: Field, starts: Array, stops: Array
) -> Array | StringSamples:
    if isinstance(own, NumberField):
        size = own.dtype.itemsize
        bits = device.rows.bytes_between(lane.data, starts, starts + size).view(unsigned(size))
        return own.ordinals(bits).copy()
    assert isinstance(own, BytesField)
    stops = stops - own.trim
    shortened = np.minimum(stops, starts + SAMPLE_BYTES)
    data = device.rows.bytes_between(lane.data, starts, shortened)
    return StringSamples(starts, stops, from_parts(offsets_of(shortened - starts), data))


def _zeros(own: Field, size: int) -> Array:
    assert isinstance(own, NumberField)
    return own.ordinals(np.zeros(size, unsigned(own.dtype.itemsize)))
