// Exclusive scans in place. A warp takes one stretch, and their totals are scanned in turn.
#pragma once
#include "common.cuh"

constexpr int SCAN_STRETCH = 2048;  // as in cuda/arrays.py

// Either writes each stretch's total to `carries`, or scans the stretch from the carry that it has
// there. Without `carries` there is one stretch.
template <class Op>
__device__ void scan_stretch(u64* values, Index size, u64* carries, bool writes, u64 identity,
                             Op op) {
  Index stretch = thread_id() / WARP, first = stretch * SCAN_STRETCH;
  if (first >= size) return;
  u64 carry = writes && carries ? carries[stretch] : identity;
  for (Index base = first; base < min(first + SCAN_STRETCH, size); base += WARP) {
    Index i = base + lane_id();
    u64 through = i < size ? values[i] : identity;
    for (int step = 1; step < WARP; step *= 2) {
      u64 earlier = __shfl_up_sync(ALL_LANES, through, step);
      if (lane_id() >= step) through = op(earlier, through);
    }
    through = op(carry, through);
    u64 before = __shfl_up_sync(ALL_LANES, through, 1);
    if (writes && i < size) values[i] = lane_id() ? before : carry;
    carry = __shfl_sync(ALL_LANES, through, WARP - 1);
  }
  if (!writes && lane_id() == 0) carries[stretch] = carry;
}
