// The two kinds of field, read where their values lie. See resident/fields.py.
#pragma once
#include "common.cuh"

// A number for each row, whose ordinals are made to start at 0 and to count in `step`s.
struct Numbers {
  const u8* values;
  Index stride, width;
  u64 sign, infinity;  // a signed type's sign bit, and a float's largest magnitude; else 0
  const u8* absent;    // rows that all tie
  u64 flip, first, step;

  __device__ u64 bits(Index row) const {
    const u8* at = values + row * stride;
    return width == 8 ? *(u64*)at : width == 4 ? *(u32*)at : width == 2 ? *(u16*)at : *at;
  }

  __device__ bool is_absent(Index row) const { return absent && absent[row]; }

  // A float's NaN, or a time's NaT.
  __device__ bool is_missing(u64 key) const {
    return infinity ? (key & (sign - 1)) > infinity : key == sign;
  }

  __device__ u64 ordinal(u64 key) const {
    return flip ^ (infinity && key >= sign ? sign - (key & (sign - 1)) : key ^ sign);
  }

  __device__ u64 digits(Index row, u64 key) const {
    if (is_absent(row)) return 0;
    return step == 1 ? ordinal(key) - first : (ordinal(key) - first) / step;
  }

  __device__ u64 digits(Index row) const { return digits(row, bits(row)); }
};

struct Strings {
  const u8* data;
  const Index *starts, *lengths;
  const u8* flips;  // for each row, or else
  Index is_descending;

  __device__ bool descends(Index row) const { return flips ? flips[row] : is_descending; }
};
