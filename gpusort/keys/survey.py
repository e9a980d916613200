"""What one look at every key finds: enough to choose their words, and to verify the result."""

from typing import NamedTuple

import numpy as np

from gpusort.keys.fingerprint import MODULUS, fingerprint
from gpusort.keys.key_type import Array, KeyType


class Spellings(NamedTuple):
    """The bit patterns among keys that all tie, such as the NaNs."""

    ones: int = 0  # the bits that are set in some key
    zeros: int = 0  # the bits that are clear in some key

    @classmethod
    def of(cls, native: Array) -> "Spellings":
        return cls(int(np.bitwise_or.reduce(native)), int(np.bitwise_or.reduce(~native)))

    @property
    def seen(self) -> bool:
        return bool(self.ones | self.zeros)

    @property
    def differ(self) -> bool:
        return bool(self.ones & self.zeros)

    def joined(self, other: "Spellings") -> "Spellings":
        return Spellings(self.ones | other.ones, self.zeros | other.zeros)


_UNSEEN = Spellings()


class Survey(NamedTuple):
    """The defaults describe no keys at all, and those of parts join into the whole's."""

    fingerprint: int = 0
    low: int = MODULUS - 1  # the least and greatest ordinal
    high: int = 0
    least_magnitude: int = MODULUS - 1  # of the floats that are not zero
    used_bits: int = 0  # set in some key that is not missing
    zero: Spellings = _UNSEEN  # of floats
    missing: Spellings = _UNSEEN

    @classmethod
    def of(
        cls, key_type: KeyType, bits: Array, rows: Array | None, segments: Array | None = None
    ) -> "Survey":
        native = key_type.native(bits)
        checksum = fingerprint(key_type, native, rows, segments)
        zero = missing = _UNSEEN
        least_magnitude = MODULUS - 1
        is_missing = key_type.missing(native)
        if is_missing is not None and is_missing.any():
            missing, native = Spellings.of(native[is_missing]), native[~is_missing]
        if not native.size:
            return cls(checksum, missing=missing)
        if key_type.is_float:
            magnitudes = key_type.magnitudes(native)
            zero = Spellings.of(native[magnitudes == 0])
            least_magnitude = int((magnitudes - 1).min()) + 1  # a zero wraps round to the top
        ordinals = key_type.ordinals(native)
        low, high = int(ordinals.min()), int(ordinals.max())
        used_bits = int(np.bitwise_or.reduce(native))
        return cls(checksum, low, high, least_magnitude, used_bits, zero, missing)

    @classmethod
    def of_any(cls, key_type: KeyType) -> "Survey":
        """That of every key there can be, whose codec fits keys that nobody has looked at."""
        all_ones, sign = (1 << key_type.width) - 1, key_type.sign
        if key_type.is_float:
            low, high = sign - key_type.infinity, sign + key_type.infinity
            zeros, nans = Spellings(sign, all_ones), Spellings(all_ones, all_ones)
            return cls(0, low, high, 1, all_ones, zero=zeros, missing=nans)
        if key_type.is_time:
            return cls(0, 1, all_ones, used_bits=all_ones, missing=Spellings(sign, all_ones ^ sign))
        return cls(0, 0, all_ones, used_bits=all_ones)

    @property
    def has_unlike_ties(self) -> bool:
        """Whether equal keys differ in their bits, so that their words cannot restore them."""
        return self.zero.differ or self.missing.differ

    def joined(self, other: "Survey") -> "Survey":
        return Survey(
            (self.fingerprint + other.fingerprint) % MODULUS,
            min(self.low, other.low),
            max(self.high, other.high),
            min(self.least_magnitude, other.least_magnitude),
            self.used_bits | other.used_bits,
            self.zero.joined(other.zero),
            self.missing.joined(other.missing),
        )
