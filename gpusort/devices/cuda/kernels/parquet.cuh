// What the Parquet kernels share. They are plain functions, which g++ compiles too, so that tests
// can run them without a GPU. devices/pages/ launches them, and has the same structs.
#pragma once
#include "lanes.cuh"

// From parquet.thrift.
enum PageKind { DATA_PAGE = 0, DICTIONARY_PAGE = 2, DATA_PAGE_V2 = 3 };
enum Encoding { PLAIN = 0, PLAIN_DICTIONARY = 2, RLE = 3, RLE_DICTIONARY = 8 };

// See devices/pages/leaves.py for these two, and for how a leaf's entries lie in lanes.
enum SortOrder { UNORDERED, BYTES, UNSIGNED, SIGNED, FLOAT, SIGNED_BIG_ENDIAN };

struct LeafType {
  Index width, is_boolean, order, max_repetition, max_definition;

  __device__ bool is_nan(u64 bits) const {
    if (order != FLOAT) return false;
    return width == 4 ? u32(bits << 1) > 0xFF000000u : bits << 1 > 0xFFE0000000000000ull;
  }
};

constexpr int LENGTH_BYTES = 4;  // before a plain string, or a first-version page's levels

__device__ inline int bit_width(u32 greatest) { return 32 - __clz(greatest); }

// Bytes that may be damaged. No read passes their end: it fails instead, as do all later ones.
struct Input {
  Bytes rest;
  bool has_failed = false;

  __device__ void fail() { rest.size = 0, has_failed = true; }

  __device__ Bytes take(Index size) {
    if (size < 0 || size > rest.size) fail(), size = 0;
    Bytes taken{rest.at, size};
    rest = rest.from(size);
    return taken;
  }

  __device__ u8 byte() {
    Bytes one = take(1);
    return one.size ? *one.at : 0;
  }

  __device__ Bytes after_length() { return take(take(LENGTH_BYTES).word()); }

  __device__ u64 varint() {
    u64 number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      u8 next = byte();
      number |= u64(next & 127) << shift;
      if (next < 128) return number;
    }
    fail();
    return 0;
  }
};
