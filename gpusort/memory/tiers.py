"""A batch that waits on a device, in the host's memory or on disk, and the way back from each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import BYTE, INDEX, offsets_of
from gpusort.devices import Buffer, Device, Reader
from gpusort.devices.base import Parts, reader_of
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
    """Batches in the host's memory or on disk, end to end on a device that is `working`. All their
    data goes up in one transfer and all their offsets in another, straight from where they lie."""
    sizes = [batch.rows for batch in batches]
    columns = list(zip(*(batch.lanes for batch in batches), strict=True))
    stored = [[lane for lane in column if lane is not None] for column in columns]
    data = [
        _data_parts(column, own[0].width, sizes)
        for column, own in zip(columns, stored, strict=True)
        if own
    ]
    offsets = [_offset_parts(own) for own in stored if own and own[0].offsets is not None]
    next_data = iter(device.upload_together(data, BYTE))
    next_offsets = iter(device.upload_together(offsets, INDEX))

    def joined(first: Lane[Any]) -> Lane[Buffer]:
        if first.offsets is None:
            return Lane(next(next_data), first.width)
        return Lane(next(next_data), 0, next(next_offsets))

    return batches[0].with_lanes(sum(sizes), [joined(own[0]) if own else None for own in stored])


def _data_parts(lanes: Sequence[Lane[Any] | None], width: int, sizes: Sequence[int]) -> Parts:
    return [
        (rows * width, _read_zeros) if lane is None else (lane.data.size, _reader(lane.data))
        for lane, rows in zip(lanes, sizes, strict=True)
    ]


def _offset_parts(lanes: Sequence[Lane[Any]]) -> Parts:
    """Each lane's last offset is left out, since it is the next one's first."""
    parts: list[tuple[int, Reader]] = []
    size = 0
    for lane in lanes:
        assert lane.offsets is not None
        parts.append((lane.offsets.size - 1, partial(_read_offsets, lane, size)))
        size += lane.data.size
    return [*parts, (1, reader_of(np.array([size])))]


def _read_offsets(lane: Lane[Any], place: int, start: int, chunk: Array) -> None:
    """For a lane whose data goes to this `place`. They are checked here, since a device that
    follows a wrong one could crash."""
    assert lane.offsets is not None
    read, following = _reader(lane.offsets), np.empty(1, INDEX)
    read(start, chunk)
    read(start + chunk.size, following)
    is_first, is_last = start == 0, start + chunk.size == lane.offsets.size - 1
    first, last = int(chunk[0]) - lane.base, int(following[0]) - lane.base
    is_within = (first == 0 if is_first else first >= 0) and (
        last == lane.data.size if is_last else last <= lane.data.size
    )
    if not is_within or following[0] < chunk[-1] or (chunk[1:] < chunk[:-1]).any():
        raise failure("a run changed while it waited")
    chunk += place - lane.base


def _reader(array: Array | Extent) -> Reader:
    return array.read if isinstance(array, Extent) else reader_of(array)


def _read_zeros(start: int, chunk: Array) -> None:
    chunk[:] = 0


def _in_memory(array: Array | Extent) -> Array:
    if not isinstance(array, Extent):
        return array
    array.read(0, copy := np.empty(array.size, array.dtype))
    return copy
