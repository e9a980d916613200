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
  __device__ bool is_nan(Index row) const { return (bits(row) & (sign - 1)) > infinity; }

  __device__ u64 ordinal(Index row) const {
    u64 key = bits(row), magnitude = key & (sign - 1);
    return flip ^ (infinity && key >= sign ? sign - magnitude : key ^ sign);
  }

  __device__ u64 digits(Index row) const {
    if (is_absent(row)) return 0;
    return step == 1 ? ordinal(row) - first : (ordinal(row) - first) / step;
  }
};

struct Strings {
  const u8* data;
  const Index *starts, *lengths;
  const u8* flips;  // for each row, or else
  Index is_descending;
};
