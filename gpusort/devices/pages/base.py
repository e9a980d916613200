"""What a device needs to decode and encode pages. The rest of this package is written in these."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusort.batches.lane import BYTE, INDEX, offsets_of
from gpusort.devices.base import Device
from gpusort.devices.buffers import Buffer
from gpusort.keys import Array, DType

DEVICE_CODECS = ("none", "snappy", "zstd")

LENGTH_BYTES = 4  # before a plain string, and before the levels of a first-version page

SPAN = np.dtype([("address", INDEX), ("size", INDEX)])  # the Bytes of lanes.cuh

_ALIGNMENT = 16  # which is enough for all of nvCOMP's codecs


class UnusualPagesError(Exception):
    """They may be damaged, too large, or only of a rare kind. The host can tell which."""


class Placed(NamedTuple):
    """Spans of a device's memory, and the buffers that they lie in and so must outlive them."""

    spans: Array
    buffers: Sequence[Buffer]


class PagePrimitives(ABC):
    """Call them while the device is `working`. A table is a NumPy array of a kernel's structs."""

    team: int  # the threads that decode one page

    def __init__(self, device: Device) -> None:
        self.device = device

    @abstractmethod
    def launch(self, kernel: str, threads: int, *arguments: Buffer | int | None) -> None: ...

    @abstractmethod
    def address(self, buffer: Buffer | None) -> int: ...

    @abstractmethod
    def post(self, table: Array) -> Buffer:
        """A copy of a flat array."""

    @abstractmethod
    def zeros(self, size: int, dtype: DType) -> Buffer: ...

    @abstractmethod
    def scan(self, values: Buffer) -> None:
        """Replace each int64 by the sum of those before it."""

    @abstractmethod
    def gather(self, addresses: Buffer, offsets: Buffer, size: int) -> Buffer:
        """The bytes at each address, put at its offset. The last offset is their `size`."""

    @abstractmethod
    def checksums(self, spans: Array) -> Array:
        """The CRC-32 of each."""

    @abstractmethod
    def compression_room(self, codec: str, sizes: Array) -> int:
        """The memory for compressing pages of these sizes, with that of the results."""

    @abstractmethod
    def compress(self, codec: str, sources: Array) -> Placed: ...

    def read(self, table: Buffer) -> Array:
        """A table, once the kernels have filled it in."""
        return self.device.to_host(table.viewed_as(INDEX)).view(table.dtype)

    def reserve(self, sizes: Array) -> Placed:
        """Spans of zeros."""
        starts = offsets_of(aligned(sizes))
        buffer = self.zeros(int(starts[-1]), BYTE)
        return Placed(spans_of(self.address(buffer) + starts[:-1], sizes), [buffer])

    def joined(self, spans: Array) -> Buffer:
        """A copy of their bytes, end to end."""
        offsets = offsets_of(spans["size"])
        table = self.post(np.concatenate([spans["address"], offsets]))
        return self.gather(table[: spans.size], table[spans.size :], int(offsets[-1]))

    def spans_in(self, buffer: Buffer, sizes: Array) -> Array:
        """For stretches that lie end to end."""
        return spans_of(self.address(buffer) + offsets_of(sizes)[:-1], sizes)


def spans_of(addresses: Array, sizes: Array) -> Array:
    spans = np.empty(len(sizes), SPAN)
    spans["address"], spans["size"] = addresses, sizes
    return spans


def aligned(sizes: Array) -> Array:
    rounded: Array = -(-sizes // _ALIGNMENT) * _ALIGNMENT
    return rounded


def struct_of(*members: str | tuple[str, DType]) -> DType:
    """A kernel's struct. A member is 64 bits wide, unless it comes with a struct of its own."""
    return np.dtype([(own, INDEX) if isinstance(own, str) else own for own in members])


def earlier_in_group(amounts: Array, groups: Array) -> Array:
    """For each amount, the sum of those before it with the same group number. These must rise."""
    before = offsets_of(amounts)[:-1]
    earlier: Array = before - before[groups.searchsorted(groups)]
    return earlier


def group_totals(amounts: Array, groups: Array, count: int) -> Array:
    """The sum of the amounts in each of so many groups, whose numbers must rise."""
    totals: Array = np.diff(offsets_of(amounts)[groups.searchsorted(np.arange(count + 1))])
    return totals
