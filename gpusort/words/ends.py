"""Where keys come from and where the result goes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from gpusort.devices import Buffer, Device, Reader, Writer
from gpusort.devices.base import reader_of, writer_into
from gpusort.keys import Array, DType, KeyType, unsigned

# Told how many more rows have been moved.
Tick: TypeAlias = Callable[[int], None]


def no_tick(rows: int) -> None:
    """For a sort whose progress nobody follows."""


class Source(Protocol):
    @property
    def key_type(self) -> KeyType: ...

    @property
    def rows(self) -> int: ...

    def load(self, device: Device, start: int, stop: int, tick: Tick) -> Buffer:
        """The bits of these rows, on `device`."""


class Sink(Protocol):
    def window(self, device: Device, start: int, stop: int) -> Buffer | None:
        """These rows of the result, if `device` can write them in place."""
        return None

    def store(self, device: Device, start: int, share: Buffer, tick: Tick) -> None:
        """Take rows that were not written through a window."""


@dataclass(frozen=True)
class HostSource:
    key_type: KeyType
    rows: int
    read: Reader

    @classmethod
    def of(cls, array: Array, key_type: KeyType | None = None) -> "HostSource":
        key_type = key_type or KeyType.of(array.dtype)
        return cls(key_type, array.size, reader_of(array.view(key_type.bits)))

    def load(self, device: Device, start: int, stop: int, tick: Tick) -> Buffer:
        bits = device.upload(stop - start, self.key_type.bits, _from_row(start, self.read, tick))
        device.ledger.moved(bits.nbytes)
        return bits


@dataclass(frozen=True)
class RandomSource:
    """Uniform keys that each device makes for itself, for a sort that is only timed."""

    key_type: KeyType
    rows: int

    def load(self, device: Device, start: int, stop: int, tick: Tick) -> Buffer:
        return device.random_bits(stop - start, self.key_type.bits, seed=start)


class HostSink(Sink):
    def __init__(self, write: Writer) -> None:
        self.write = write

    def store(self, device: Device, start: int, share: Buffer, tick: Tick) -> None:
        device.download(share, _from_row(start, self.write, tick))
        device.ledger.moved(share.nbytes)


class ArraySink(HostSink):
    def __init__(self, rows: int, dtype: DType) -> None:
        self.array = np.empty(rows, dtype)
        self._bits = self.array.view(unsigned(dtype.itemsize))
        super().__init__(writer_into(self._bits))

    def window(self, device: Device, start: int, stop: int) -> Buffer | None:
        return device.adopt(self._bits[start:stop])


class NullSink(Sink):
    """For a sort that is only timed."""

    def store(self, device: Device, start: int, share: Buffer, tick: Tick) -> None:
        """Drop the share."""


def _from_row(first: int, move: Reader | Writer, tick: Tick) -> Callable[[int, Array], None]:
    def shifted(start: int, chunk: Array) -> None:
        move(first + start, chunk)
        tick(chunk.size)

    return shifted
