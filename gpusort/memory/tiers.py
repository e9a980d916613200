"""A batch that waits on a device, in the host's memory or on disk, and the way back from each."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import BYTE, INDEX, offsets_of
from gpusort.devices import Buffer, Device, Reader
from gpusort.devices.base import joined_reader, reader_of
from gpusort.figures.timeline import Timeline
from gpusort.keys import Array
from gpusort.memory.pools import Pool
from gpusort.memory.spill import Extent
from gpusort.words.verify import failure


@dataclass(eq=False)
class Stored:
    """The store may move it down a tier whenever no task is under way."""

    batch: Batch[Any]  # of buffers, of NumPy's arrays or of extents
    device: Device | None  # if it lies on one
    pool: Pool | None  # None on disk
    nbytes: int

    def bytes_between(self, lane: int, starts: Array, stops: Array) -> Array:
        """Some stretches of a lane's data, end to end."""
        own = self.batch.lanes[lane]
        assert own is not None
        if self.device is not None:
            with self.device.working("split"):
                return self.device.rows.bytes_between(own.data, starts, stops)
        if isinstance(own.data, Extent):
            return own.data.bytes_between(starts, stops)
        offsets, read = offsets_of(stops - starts), reader_of(own.data)
        data = np.empty(offsets[-1], BYTE)
        for index, start in enumerate(starts.tolist()):
            read(start, data[offsets[index] : offsets[index + 1]])
        return data


def to_host(batch: Batch[Any]) -> Batch[Array]:
    """Of a batch in the host's memory or on disk."""
    return batch.moved(lambda arrays: [_in_memory(array) for array in arrays])


def to_device(
    pieces: Sequence[tuple[Device | None, Batch[Any]]], device: Device, timeline: Timeline
) -> Batch[Buffer]:
    """Pieces of stored batches, each with the device that it lies on, joined on this `device`."""
    parts = []
    for home, group in groupby(pieces, lambda piece: piece[0]):
        batches = [batch for _, batch in group]
        if home is None:
            with timeline.span("spill"), device.working(None):
                parts.append(joined_on(batches, device))
            continue
        if home is not device:
            with device.working("exchange"):
                device.ledger.received_bytes += sum(batch.nbytes for batch in batches)
                if not device.reaches(home):
                    batches = [device.rows.fetch(batch) for batch in batches]
        parts += batches
    with device.working("exchange"):
        joined = device.rows.join(parts)
        device.synchronize()  # if the job fails, the other devices free what is being read
    return joined


def joined_on(batches: Sequence[Batch[Any]], device: Device) -> Batch[Buffer]:
    """Batches in the host's memory or on disk, end to end on a device that is `working`. Each lane
    goes up in one transfer, straight from wherever its pieces lie."""
    sizes = [batch.rows for batch in batches]
    columns = zip(*(batch.lanes for batch in batches), strict=True)
    lanes = [_uploaded_lane(column, sizes, device) for column in columns]
    return batches[0].with_lanes(sum(sizes), lanes)


def _uploaded_lane(
    lanes: Sequence[Lane[Any] | None], sizes: Sequence[int], device: Device
) -> Lane[Buffer] | None:
    stored = [lane for lane in lanes if lane is not None]
    if not stored:
        return None
    width = stored[0].width
    parts: list[tuple[int, Reader]] = [
        (rows * width, _read_zeros) if lane is None else (lane.data.size, _reader(lane.data))
        for lane, rows in zip(lanes, sizes, strict=True)
    ]
    data = device.upload(sum(size for size, _ in parts), BYTE, joined_reader(parts))
    if stored[0].offsets is None:
        return Lane(data, width)
    return Lane(data, 0, device.from_host(_joined_offsets(stored, sum(sizes))))


def _joined_offsets(lanes: Sequence[Lane[Any]], rows: int) -> Array:
    """They are checked here, since a device that follows a wrong one could crash."""
    offsets, row, size = np.empty(rows + 1, INDEX), 0, 0
    for lane in lanes:
        assert lane.offsets is not None
        own = offsets[row : row + lane.offsets.size]
        _reader(lane.offsets)(0, own)
        own += size - lane.base
        if (own[0], own[-1]) != (size, size + lane.data.size) or (own[1:] < own[:-1]).any():
            raise failure("a run changed while it waited")
        row, size = row + own.size - 1, size + lane.data.size
    return offsets


def _reader(array: Array | Extent) -> Reader:
    return array.read if isinstance(array, Extent) else reader_of(array)


def _read_zeros(start: int, chunk: Array) -> None:
    chunk[:] = 0


def _in_memory(array: Array | Extent) -> Array:
    if not isinstance(array, Extent):
        return array
    array.read(0, copy := np.empty(array.size, array.dtype))
    return copy
