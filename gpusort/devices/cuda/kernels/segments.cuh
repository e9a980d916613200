// The work lists of a partition. partition.py tells the whole story.
//
// A segment is a span too large for a tile. A pass deals each segment's rows into buckets, which
// become the tiles of this pass and the segments of the next. One block works on each stripe of a
// segment, and its thread b looks after bucket b.
#pragma once
#include "bins.cuh"

constexpr int BUCKET_BITS = 9, BUCKETS = 1 << BUCKET_BITS;
static_assert(BUCKETS == WideningBins::COUNT);
constexpr int WARPS = BUCKETS / WARP;

struct Segment {
  Span span;
  u32 first_stripe, stripes, counted_stripes;
  u32 is_clumped;
  u64 pivot;  // of a clumped segment

  // Buckets of a tenth of a tile are small enough to fill tiles. Smaller ones are slow to write.
  // If even the smallest would need another pass, they stay large enough to make that one quick.
  __device__ EvenBins even_buckets() const {
    Index bucket_rows = span.size > BUCKETS * TILE_ROWS ? 32 * TILE_ROWS : TILE_ROWS / 10;
    u32 count = min(32 + span.size / bucket_rows, Index(BUCKETS));
    return {Word(span.low), Word(span.high), count};
  }

  // Calls use(bucket_of). Each kind of buckets gets its own copy of the code, with no branch.
  template <class Use>
  __device__ void with_buckets(Use use) const {
    if (is_clumped) use(WideningBins{Word(pivot)});
    else use(even_buckets());
  }

  __device__ Index start_of(u32 stripe) const {
    return span.begin + span.size * (stripe - first_stripe) / stripes;
  }
};

// How much work one pass leaves, for the host to launch.
struct Tally {
  u64 segments, stripes, segment_rows, tiles, tile_rows;
  u64 fingerprint;  // of the words that it has counted, if the host asks for that
};

struct Striping {
  Index rows, most;  // a stripe's usual length, and the most stripes in one segment
};

// segment_of[s] is the segment of stripe s.
__device__ inline void add_segment(Segment* segments, Index* segment_of, Span span,
                                   Striping striping, Tally* tally) {
  u32 stripes = min((span.size + striping.rows - 1) / striping.rows, striping.most);
  u32 segment = atomicAdd(&tally->segments, 1), first = atomicAdd(&tally->stripes, stripes);
  atomicAdd(&tally->segment_rows, span.size);
  segments[segment] = {span, first, stripes};
  for (u32 i = 0; i < stripes; i++) segment_of[first + i] = segment;
}

// The sum of x over the threads before this one. Has one barrier, and needs one between calls.
template <class T>
__device__ T sum_before(T x) {
  __shared__ T warp_totals[WARPS];
  int warp = threadIdx.x / WARP;
  T through = warp_running_sum(x);
  if (lane_id() == WARP - 1) warp_totals[warp] = through;
  __syncthreads();
  return team_reduce(lane_id() < warp ? warp_totals[lane_id()] : T(0), Plus{}) + through - x;
}
