"""Device memory, with its owner attached."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from gpusort.keys import Carry, Codec, DType

if TYPE_CHECKING:
    from gpusort.devices.base import Device


class OwnershipError(RuntimeError):
    """A device touched memory that it cannot reach: a bug that one GPU alone would hide."""


@dataclass(slots=True, eq=False)
class Buffer:
    """A range of an array on one device."""

    owner: "Device"
    _array: Any
    dtype: DType
    size: int
    start: int = 0
    borrowed: bool = False  # the caller's input, which must stay as it is

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __getitem__(self, span: slice) -> "Buffer":
        start, stop, _ = span.indices(self.size)
        return Buffer(
            self.owner, self._array, self.dtype, stop - start, self.start + start, self.borrowed
        )

    def viewed_as(self, dtype: DType) -> "Buffer":
        """The same bytes as other elements."""
        start, misalignment = divmod(self.start * self.dtype.itemsize, dtype.itemsize)
        assert not misalignment
        return Buffer(self.owner, self._array, dtype, self.nbytes // dtype.itemsize, start)

    def array_for(self, device: "Device", *, as_peer: bool = False) -> Any:
        """The whole array behind this range, for its owner or for a peer that reaches it."""
        if device is not self.owner and not (as_peer and device.reaches(self.owner)):
            raise OwnershipError(f"{device.name} touched a buffer of {self.owner.name}")
        return self._array


class Numbering(NamedTuple):
    """Row numbers that are yet to be made. They count from `first`, anew in each segment."""

    dtype: DType
    first: int = 0

    @classmethod
    def of(cls, codec: Codec, first: int = 0) -> "Numbering | None":
        """None unless the codec carries row numbers as values."""
        if codec.carry is Carry.ROW and codec.value is not None:
            return cls(codec.value, first)
        return None


class WordRun(NamedTuple):
    """Words, and the value that travels with each, if any."""

    words: Buffer
    values: Buffer | None = None

    @property
    def size(self) -> int:
        return self.words.size

    @property
    def nbytes(self) -> int:
        return self.words.nbytes + (self.values.nbytes if self.values else 0)

    @property
    def dtypes(self) -> tuple[DType, DType | None]:
        return self.words.dtype, self.values.dtype if self.values else None

    def part(self, start: int, stop: int) -> "WordRun":
        return WordRun(self.words[start:stop], self.values and self.values[start:stop])
