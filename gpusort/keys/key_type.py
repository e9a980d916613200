"""The dtypes that can be sorted, seen as bit patterns."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from gpusort.errors import InputError

Array: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]

_BFLOAT16_INFINITY = 0x7F80


@cache
def unsigned(size: int) -> DType:
    """The unsigned integer dtype of `size` bytes."""
    return np.dtype(f"u{size}")


def is_sortable(dtype: DType) -> bool:
    """Whether its elements are words already, but for their order."""
    return dtype.kind in "buifmM" and dtype.itemsize <= 8


@dataclass(frozen=True)
class KeyType:
    """A sortable dtype.

    Devices never see the dtype itself, only its *bits*: the same bytes as unsigned integers.
    A key's *ordinal* is an unsigned integer of the same width that orders as the key does.
    NaN and NaT are *missing*: they have no ordinal, and sort last in both directions.
    """

    dtype: DType
    is_bfloat16: bool = False  # which NumPy lacks, so float16 stands in for it

    def __post_init__(self) -> None:
        if not is_sortable(self.dtype):
            raise InputError(
                f"Arrays of dtype {self.dtype} cannot be sorted. Convert the data to integers, "
                "floats of up to 64 bits, bool, datetime64 or timedelta64."
            )

    @staticmethod
    @cache
    def of(dtype: DType) -> "KeyType":
        """One for each dtype, which then works out its properties only once."""
        return KeyType(dtype)

    @cached_property
    def bits(self) -> DType:
        return unsigned(self.dtype.itemsize)

    @cached_property
    def width(self) -> int:
        return 8 * self.dtype.itemsize

    @cached_property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @cached_property
    def is_time(self) -> bool:
        return self.dtype.kind in "mM"

    @cached_property
    def is_swapped(self) -> bool:
        return not self.dtype.isnative

    @cached_property
    def sign(self) -> int:
        """The sign bit, or 0. It is also the ordinal of zero, and the bits of NaT."""
        return 0 if self.dtype.kind in "bu" else 1 << (self.width - 1)

    @cached_property
    def infinity(self) -> int:
        """A float's largest magnitude: anything above it is a NaN."""
        if self.is_bfloat16:
            return _BFLOAT16_INFINITY
        return int(np.array(np.inf, f"f{self.dtype.itemsize}").view(self.bits))

    def native(self, bits: Array) -> Array:
        """Bits in the machine's byte order, or back again."""
        return bits.byteswap() if self.is_swapped else bits

    def magnitudes(self, native: Array) -> Array:
        return native & (self.sign - 1)

    def missing(self, native: Array) -> Array | None:
        """Which keys are NaN or NaT; None if the type has neither."""
        if self.is_float:
            return self.magnitudes(native) > self.infinity
        return native == self.sign if self.is_time else None

    def ordinals(self, native: Array, gap: int = 0) -> Array:
        """Ordinals, with a float's magnitudes moved `gap` closer to zero."""
        if not self.is_float:
            return native ^ self.sign if self.sign else native
        magnitudes = np.maximum(self.magnitudes(native), gap) - gap
        ordinals: Array = self.sign + np.where(native >= self.sign, -magnitudes, magnitudes)
        return ordinals


BFLOAT16 = KeyType(np.dtype(np.float16), is_bfloat16=True)
