// Keys that are cut into segments of one length, each to be sorted on its own.
#pragma once
#include "common.cuh"

struct Place {
  u64 segment, row;  // the row counts from the segment's start
};

struct EqualSegments {
  u64 rows;        // in each, or 0 if all keys are sorted together
  u64 reciprocal;  // (2^64 - 1) / rows, since a GPU is slow to divide

  __device__ Place place_of(u64 i) const {
    u64 segment = __umul64hi(i, reciprocal), row = i - segment * rows;
    return row < rows ? Place{segment, row} : Place{segment + 1, row - rows};
  }

  // Calls use(place_of). Keys that are sorted together get a copy of the code that never divides.
  template <class Use>
  __device__ void with_places(Use use) const {
    if (rows) use([*this](u64 i) { return place_of(i); });
    else use([](u64 i) { return Place{0, i}; });
  }
};
