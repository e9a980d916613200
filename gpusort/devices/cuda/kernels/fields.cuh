// The two kinds of field. keys/fields.py explains them, and does the same.
#pragma once
#include "lanes.cuh"

struct Field {
  Lane lane;
  Index offset, trim;
  Index width;         // of a number; 0 for bytes
  u64 sign, infinity;  // a signed type's sign bit, and a float's largest magnitude; else 0
  u64 is_time, is_swapped;
  u64 flip, bias, missing;

  __device__ Bytes bytes(Index row) const {
    Bytes whole = lane[row];
    return {whole.at + offset, whole.size - offset - trim};
  }

  __device__ u64 bits(Index row) const {
    return Bytes{lane.data + row * lane.width + offset, width}.word();
  }

  __device__ u64 ordinal(u64 bits) const {
    u64 key = is_swapped ? reversed(bits) >> (64 - 8 * width) : bits, magnitude = key & (sign - 1);
    if (infinity ? magnitude > infinity : is_time && key == sign) return missing;
    return (flip ^ (infinity && key >= sign ? sign - magnitude : key ^ sign)) + bias;
  }
};
