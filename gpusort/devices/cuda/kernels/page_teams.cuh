// A team of threads that walks through a page together: a warp on a GPU, and one thread under g++.
#pragma once
#include "parquet.cuh"

#ifdef __CUDA_ARCH__
constexpr int TEAM = WARP;
__device__ inline u32 team_votes(bool vote) { return __ballot_sync(ALL_LANES, vote); }
__device__ inline Index team_sum(Index own) { return team_reduce(own, Plus{}); }
__device__ inline u32 team_running_sum(u32 own) { return warp_running_sum(own); }
__device__ inline u32 team_share(u32 own, int member) {
  return __shfl_sync(ALL_LANES, own, member);
}
__device__ inline void team_sync() { __syncwarp(); }
#else
constexpr int TEAM = 1;
inline u32 team_votes(bool vote) { return vote; }
inline Index team_sum(Index own) { return own; }
inline u32 team_running_sum(u32 own) { return own; }
inline u32 team_share(u32 own, int) { return own; }
inline void team_sync() {}
#endif

__device__ inline Index team_number() { return thread_id() / TEAM; }
__device__ inline int team_member() { return threadIdx.x % TEAM; }

// Numbers the entries that have some property. The whole team calls `next` together.
struct Tally {
  Index total = 0;

  __device__ Index next(bool counts) {
    u32 votes = team_votes(counts), earlier = (1u << team_member()) - 1;
    Index own = total + __popc(votes & earlier);
    total += __popc(votes);
    return own;
  }
};

// In a walk from one length or tag to the next, each step would wait for the memory. So whenever
// the walk reaches new bytes, the members each touch some of those ahead, which the cache then has.
struct ReadAhead {
  const u8* end = nullptr;
  u64 sum = 0;  // of those bytes; the compiler drops the reads unless it is used

  __device__ void before(Bytes rest) {
    if (rest.at < end) return;
    constexpr int SECTOR = 32, DEPTH = 4;
    for (int q = 0; q < DEPTH; q++)
      if (Index place = SECTOR * (q * TEAM + team_member()); place < rest.size)
        sum += rest.at[place];
    end = rest.at + min(rest.size, Index(SECTOR * DEPTH * TEAM));
  }

  // Always false.
  __device__ bool has_overflowed() const { return sum == ~0ull; }
};
