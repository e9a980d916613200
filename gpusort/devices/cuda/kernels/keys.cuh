// A key's bits, its word and its hash. The gpusort.keys package explains each, and does the same.
#pragma once
#include "fingerprint.cuh"

using Bits = BITS;
using Word = WORD;
using Value = VALUE;

enum Carry { NOTHING, ROW, OWN_BITS, ROW_IN_WORD };
constexpr Carry CARRIED = Carry(CARRY);
constexpr bool IS_ARGSORT = CARRIED == ROW || CARRIED == ROW_IN_WORD;

struct KeyType {
  u64 sign, infinity, is_time, is_swapped;

  // Bits in the machine's byte order, or back again.
  __device__ Bits native(Bits bits) const {
    if (!is_swapped) return bits;
    auto reversed = [](u32 half) { return u64(__byte_perm(half, 0, 0x0123)); };
    return (reversed(bits) << 32 | reversed(u64(bits) >> 32)) >> (64 - 8 * sizeof(Bits));
  }

  __device__ Bits magnitude(Bits key) const { return key & Bits(sign - 1); }

  __device__ bool is_missing(Bits key) const {
    return IS_FLOAT ? magnitude(key) > Bits(infinity) : is_time && key == Bits(sign);
  }

  __device__ Bits ordinal(Bits key, Bits gap = 0) const {
    if (!IS_FLOAT) return key ^ Bits(sign);
    Bits distance = Greater{}(magnitude(key), gap) - gap;
    return key >= Bits(sign) ? Bits(sign) - distance : Bits(sign) + distance;
  }

  __device__ u64 hash(Bits key, u64 segment, u64 row) const {
    if (IS_ARGSORT) key = is_missing(key) ? 0 : ordinal(key);
    return fingerprint_term<IS_ARGSORT>(key, segment, row);
  }
};

struct Codec {
  KeyType type;
  u64 flip, first, shift, gap, has_missing, missing_word, missing_bits, zero_bits;
  u64 row_bits, greatest_word;

  // Where words hold rows, the callers shift those in after this, and out before `decode`.
  __device__ Word encode(Bits key) const {
    if (type.is_missing(key)) return missing_word;
    return Bits((type.ordinal(key, gap) ^ Bits(flip)) - Bits(first)) >> int(shift);
  }

  __device__ Bits decode(Word word) const {
    if (has_missing && word == Word(missing_word)) return missing_bits;
    Bits sign = type.sign, ordinal = ((Bits(word) << int(shift)) + Bits(first)) ^ Bits(flip);
    if (!IS_FLOAT) return ordinal ^ sign;
    if (ordinal == sign) return zero_bits;
    return (ordinal > sign ? ordinal ^ sign : -ordinal) + Bits(gap);
  }
};
