"""The narrowest words that keep the keys' order, and the way back.

A word is a key's distance from the first key of the result. That drops whatever all keys share:
a sign, an epoch, trailing zeros, and the exponents that no float uses. A month of millisecond
timestamps becomes 32-bit words. kernels/keys.cuh does the same on a GPU.
"""

import enum
from typing import NamedTuple

import numpy as np

from gpusort.keys.key_type import Array, DType, KeyType, unsigned
from gpusort.keys.survey import Survey

# Keys that already are words are left alone, unless encoding them saves this many bits.
_WORTHWHILE_BITS = 4


class Carry(enum.IntEnum):
    """The value that travels with each word."""

    NOTHING = 0
    ROW = 1  # the key's row in the input, for an argsort
    BITS = 2  # the key's own bits, where equal keys differ: both zeros, or unlike NaNs
    ROW_IN_WORD = 3  # no value: the row is in the word's low bits


class Codec(NamedTuple):
    key_type: KeyType
    carry: Carry
    word: DType
    value: DType | None
    width: int  # every word is below 2**width
    is_identity: bool = False  # the words are the keys' bits
    flip: int = 0  # all ones to sort descending
    first: int = 0  # the flipped ordinal of word 0
    shift: int = 0
    gap: int = 0  # the unused float magnitudes next to zero
    missing_word: int | None = None
    missing_bits: int = 0
    zero_bits: int = 0
    row_bits: int = 0  # of a word, if it holds the row

    @classmethod
    def fit(
        cls, key_type: KeyType, survey: Survey, rows: int, *, descending: bool, indices: bool
    ) -> "Codec":
        """The codec for `rows` keys whose survey is given."""
        sign, carry, value = key_type.sign, Carry.NOTHING, None
        if indices:
            carry, value = Carry.ROW, row_dtype(rows)
        elif survey.has_unlike_ties:
            carry, value = Carry.BITS, unsigned(max(4, key_type.bits.itemsize))

        used = survey.used_bits | 1 << (key_type.width - 1)
        shift = (used & -used).bit_length() - 1
        low, high = (survey.low, survey.high) if survey.low <= survey.high else (sign, sign)
        gap = survey.least_magnitude - (1 << shift) if survey.least_magnitude < sign else 0
        low, high = (end - gap * ((end > sign) - (end < sign)) for end in (low, high))
        last_word = ((high - low) >> shift) + survey.missing.seen
        width = max(1, last_word.bit_length())
        word = unsigned(1 << ((width - 1) // 8).bit_length())

        needs_encoding = (
            descending or key_type.is_float or key_type.is_swapped or survey.missing.seen
        )
        if not needs_encoding and low >= sign and word == key_type.bits:
            own_width = max(1, (high - sign).bit_length())
            if own_width - width < _WORTHWHILE_BITS:
                return cls(key_type, carry, word, value, own_width, is_identity=True, first=sign)

        flip = (1 << key_type.width) - 1 if descending else 0
        return cls(
            key_type,
            carry,
            word,
            value,
            width,
            flip=flip,
            first=(high if descending else low) ^ flip,
            shift=shift,
            gap=gap,
            missing_word=last_word if survey.missing.seen else None,
            missing_bits=survey.missing.ones,
            zero_bits=survey.zero.ones,
        )

    def with_rows_in_words(self, rows: int) -> "Codec":
        """For an argsort, if 64 bits have room. Then no two words tie, so the sort need not be
        stable and has only one array to move, which makes it much quicker."""
        row_bits = max(0, rows - 1).bit_length()
        if self.width + row_bits > 64:
            return self
        return self._replace(
            carry=Carry.ROW_IN_WORD,
            word=unsigned(8),
            value=None,
            width=self.width + row_bits,
            is_identity=False,
            row_bits=row_bits,
        )

    @property
    def greatest_word(self) -> int:
        """Decoding may drop a word's bits above these, and so give a right key in a wrong place."""
        return (1 << self.width) - 1

    @property
    def is_for_indices(self) -> bool:
        return self.carry in (Carry.ROW, Carry.ROW_IN_WORD)

    @property
    def result(self) -> DType:
        """The result's elements: row numbers, or the keys' bits."""
        return unsigned(8) if self.is_for_indices else self.key_type.bits

    @property
    def words_are_result(self) -> bool:
        return self.is_identity and self.carry is Carry.NOTHING

    def encode(self, native: Array, rows: Array | None = None) -> Array:
        """Give `rows` if the words hold them."""
        ordinals = self.key_type.ordinals(native, self.gap) ^ self.flip
        words: Array = ((ordinals - self.first) >> self.shift).astype(self.word)
        if self.missing_word is not None:
            words[self.key_type.missing(native)] = self.missing_word
        if rows is not None:
            words <<= self.row_bits
            words |= rows
        return words

    def rows_in(self, words: Array) -> Array:
        return words & (1 << self.row_bits) - 1

    def decode(self, words: Array) -> Array:
        """Native bits: the keys' own, unless equal keys had several spellings."""
        if self.is_identity:
            return words
        if self.row_bits:
            words = words >> self.row_bits
        sign = self.key_type.sign
        ordinals = ((words.astype(self.key_type.bits) << self.shift) + self.first) ^ self.flip
        native: Array = ordinals ^ sign
        if self.key_type.is_float:
            native = np.where(ordinals > sign, native, -ordinals) + self.gap
            native[ordinals == sign] = self.zero_bits
        if self.missing_word is not None:
            native[words == self.missing_word] = self.missing_bits
        return native


def widest_codec(key_type: KeyType, rows: int, *, descending: bool, indices: bool) -> Codec:
    """The one that fits keys which nobody has looked at."""
    survey = Survey.of_any(key_type)
    return Codec.fit(key_type, survey, rows, descending=descending, indices=indices)


def row_dtype(rows: int) -> DType:
    """The narrowest dtype that numbers `rows` rows."""
    return unsigned(4 if rows <= 2**32 else 8)
