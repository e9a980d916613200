// Gives each row of a chunk its slot among the rows of its bucket. Slots go on from the rows that
// the bucket has `kept` from earlier chunks. A row's slot is take() plus base_of().
#pragma once
#include "segments.cuh"

#if HAS_VALUES
// The lanes whose x has the same `bit`. The compiler takes twice the instructions to say this.
__device__ inline u32 lanes_alike(u32 x, u32 bit) {
  u32 lanes;
  asm volatile("{ .reg .pred set; and.b32 %0, %1, %2; setp.ne.u32 set, %0, 0;"
               "  vote.sync.ballot.b32 %0, set, -1; @!set not.b32 %0, %0; }"
               : "=r"(lanes) : "r"(x), "r"(bit));
  return lanes;
}

// In order, for a stable sort: lanes vote to find their peers, and each warp counts on its own.
struct Slots {
  alignas(uint4) short counts[WARPS][BUCKETS];

  __device__ void keep(int kept) {}

  __device__ void begin_chunk() {
    __syncwarp();
    uint4* own = reinterpret_cast<uint4*>(counts[threadIdx.x / WARP]);
    for (int i = lane_id(); i < sizeof(counts[0]) / sizeof(uint4); i += WARP) own[i] = {};
    __syncwarp();
  }

  __device__ int take(u32 bucket, bool is_row) {
    u32 peers = __ballot_sync(ALL_LANES, is_row);
#pragma unroll
    for (u32 bit = 1; bit < BUCKETS; bit *= 2) peers &= lanes_alike(bucket, bit);
    short& count = counts[threadIdx.x / WARP][bucket];
    int earlier = count, ahead = __popc(peers & (1u << lane_id()) - 1);
    __syncwarp();
    if (is_row && !ahead) count = earlier + __popc(peers);
    __syncwarp();
    return earlier + ahead;
  }

  // The slot after the last of this thread's bucket.
  __device__ int end_chunk(int kept) {
    for (auto& of_warp : counts) {
      int count = of_warp[threadIdx.x];
      of_warp[threadIdx.x] = kept, kept += count;
    }
    return kept;
  }

  __device__ int base_of(u32 bucket) const { return counts[threadIdx.x / WARP][bucket]; }
};
#else
// In any order, which is cheaper: without values, equal words cannot be told apart.
struct Slots {
  int next[BUCKETS];

  __device__ void keep(int kept) { next[threadIdx.x] = kept; }
  __device__ void begin_chunk() {}
  __device__ int take(u32 bucket, bool is_row) { return is_row ? atomicAdd(&next[bucket], 1) : 0; }
  __device__ int end_chunk(int kept) const { return next[threadIdx.x]; }
  __device__ int base_of(u32 bucket) const { return 0; }
};
#endif
