"""A lane holds some bytes for each row. Every format's rows are made of lanes."""

from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from gpusort.keys import Array, DType

INDEX, BYTE = np.dtype(np.int64), np.dtype(np.uint8)


class Flat(Protocol):
    """A flat array, wherever it lies: in NumPy, in a device's buffer or in a spill file."""

    @property
    def dtype(self) -> DType: ...

    @property
    def size(self) -> int: ...

    @property
    def nbytes(self) -> int: ...

    def __getitem__(self, span: slice, /) -> Self: ...


A = TypeVar("A", bound=Flat)


@dataclass(frozen=True, slots=True)
class Lane(Generic[A]):
    """Its rows lie end to end in `data`. They have one `width`, or else it is *ragged*."""

    data: A
    width: int = 0
    offsets: A | None = None  # where each row of a ragged lane starts, and where the last stops
    base: int = 0  # the first offset, so that a slice need not rewrite them all

    @property
    def arrays(self) -> list[A]:
        return [self.data] if self.offsets is None else [self.data, self.offsets]

    def slice(self, start: int, stop: int, first_offset: int, last_offset: int) -> "Lane[A]":
        """The offsets are those of a ragged lane at `start` and `stop`, which may lie far away."""
        if self.offsets is None:
            return Lane(self.data[start * self.width : stop * self.width], self.width)
        data = self.data[first_offset - self.base : last_offset - self.base]
        return Lane(data, 0, self.offsets[start : stop + 1], first_offset)


def fixed_lane(values: Array) -> Lane[Array]:
    """With a row for each of the array's elements."""
    return Lane(np.ascontiguousarray(values).view(BYTE), values.itemsize)


def ragged_lane(offsets: Array, data: Array) -> Lane[Array]:
    """For int64 offsets into `data`, which need not reach its ends."""
    return Lane(data[offsets[0] : offsets[-1]], 0, offsets, int(offsets[0]))


def flag_lane(flags: Array | None) -> Lane[Array] | None:
    """A byte for each row. Without a flag that is set, the lane takes no memory."""
    return fixed_lane(flags) if flags is not None and flags.any() else None


def offsets_from_zero(lane: Lane[Array]) -> Array:
    assert lane.offsets is not None
    return lane.offsets - lane.base if lane.base else lane.offsets


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(lengths.size + 1, INDEX)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
