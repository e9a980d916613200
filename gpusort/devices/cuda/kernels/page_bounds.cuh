// The least and the greatest of some values, for Parquet's statistics.
#pragma once
#include "parquet.cuh"

// Compares as a number's order does, or as that of the first eight bytes.
__device__ inline u64 leading_ordinal(LeafType type, Bytes value) {
  constexpr u64 TOP_BIT = 1ull << 63;
  if (type.order == BYTES) return reversed(value.word());
  if (type.order == SIGNED_BIG_ENDIAN) return reversed(value.word()) ^ TOP_BIT;
  u64 bits = value.word() << (64 - 8 * type.width);
  if (type.order == UNSIGNED) return bits;
  return type.order == FLOAT && bits >= TOP_BIT ? ~bits : bits ^ TOP_BIT;
}

// For two values with the same leading ordinal.
__device__ inline bool rest_is_less(Bytes a, Bytes b) {
  for (Index place = 8; place < min(a.size, b.size); place += 8) {
    u64 own = reversed(a.from(place).word()), other = reversed(b.from(place).word());
    if (own != other) return own < other;
  }
  return a.size < b.size;
}

struct Bounds {
  Bytes least{nullptr, -1}, greatest{nullptr, -1};  // a negative size stands for none
  u64 least_ordinal = 0, greatest_ordinal = 0;
  Index has_nan = false;

  __device__ void include(LeafType type, Bytes value) {
    if (type.order == UNORDERED || value.size < 0) return;
    has_nan |= type.order == FLOAT && type.is_nan(value.word());
    u64 ordinal = leading_ordinal(type, value);
    bool is_first = least.size < 0;
    if (is_first || ordinal < least_ordinal ||
        (ordinal == least_ordinal && rest_is_less(value, least)))
      least = value, least_ordinal = ordinal;
    if (is_first || ordinal > greatest_ordinal ||
        (ordinal == greatest_ordinal && rest_is_less(greatest, value)))
      greatest = value, greatest_ordinal = ordinal;
  }

  __device__ void include(LeafType type, const Bounds& other) {
    include(type, other.least), include(type, other.greatest);
    has_nan |= other.has_nan;
  }
};
