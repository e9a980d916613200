"""Files whose rows follow each other with nothing between: arrays, records and indices."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gpusort.batches import Batch
from gpusort.batches.lane import INDEX
from gpusort.devices import Buffer, Device, DeviceGroup
from gpusort.formats import npy
from gpusort.formats.base import Writer
from gpusort.formats.output import Output
from gpusort.keys import Array

_LEAST_TO_MAP = 2**30  # of a memory limit, beside which the mapped chunks of a result are small


def may_map(group: DeviceGroup) -> bool:
    return (group.limits.host or _LEAST_TO_MAP) >= _LEAST_TO_MAP


def append_buffer(output: Output, data: Buffer, group: DeviceGroup) -> None:
    """A GPU's many staging threads fill the file at once, which takes mapped pages."""
    fill = output.append_later(data.nbytes, maps=group.kind != "cpu" and may_map(group))
    with data.owner.working(None):
        data.owner.download(data, fill)


def first_lane(batch: Batch[Buffer]) -> Buffer:
    lane = batch.lanes[0]
    assert lane is not None
    return lane.data


class FlatWriter(Writer):
    """The first lane, as it lies, after a header that is as long for any number of rows."""

    def __init__(self, group: DeviceGroup, header: Callable[[int], bytes]) -> None:
        self._group, self._header = group, header

    def encode(self, batch: Batch[Buffer], device: Device, threads: int) -> Any:
        return first_lane(batch)

    def size_of(self, encoded: Buffer | Array) -> int:
        return encoded.nbytes

    def write(self, output: Output, encoded: Iterable[tuple[Any, int]]) -> None:
        total = 0
        output.append(self._header(0))
        for data, rows in encoded:
            self._append(output, data)
            total += rows
            del data  # before the next is made
        output.replace_top(self._header(total))

    def _append(self, output: Output, data: Any) -> None:
        append_buffer(output, data, self._group)


class IndexWriter(FlatWriter):
    """Each row's number in the input, as an int64 .npy."""

    host_copies = 3

    def __init__(self, group: DeviceGroup, row_numbers: Callable[[Array], Array]) -> None:
        super().__init__(group, lambda rows: npy.header(np.dtype(np.int64), rows))
        self._row_numbers = row_numbers

    def encode(self, batch: Batch[Buffer], device: Device, threads: int) -> Array:
        with device.working("format"):
            ids = device.to_host(batch.ids.viewed_as(INDEX))
        return self._row_numbers(ids)

    def _append(self, output: Output, data: Any) -> None:
        output.append(data)
