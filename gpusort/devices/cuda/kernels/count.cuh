// The first half of a pass: count each stripe's buckets, and plan where they go.
#pragma once
#include "segments.cuh"

// The pairs among the warp's words that differ, but that these buckets would not tell apart.
template <class BucketOf>
__device__ int confused_pairs(Word word, BucketOf bucket_of) {
  u32 in_bucket = __match_any_sync(ALL_LANES, bucket_of(word));
  return team_reduce(__popc(in_bucket & ~__match_any_sync(ALL_LANES, u64(word))), Plus{}) / 2;
}

// Even buckets, unless the rows clump round their median or at the segment's low end. Every warp
// that looks at a segment draws the same 32 words, and so decides the same. A wrong guess costs a
// pass, and nothing else.
__device__ inline void choose_buckets(Segment& segment, const Word* words) {
  Span span = segment.span;
  Word word = words[span.begin + __umul64hi(scramble(span.begin + lane_id()), span.size)];
  int rank = 0;
  for (int lane = 0; lane < WARP; lane++) {
    Word other = __shfl_sync(ALL_LANES, word, lane);
    rank += other < word || (other == word && lane < lane_id());
  }
  Word median = team_reduce(rank == WARP / 2 ? word : Word(0), Union{});
  EvenBins even = segment.even_buckets();
  int alike = __popc(__ballot_sync(ALL_LANES, even(word) == even(median)));
  segment.is_clumped = alike >= WARP / 2 && !even.is_exact;
  segment.pivot = median;
  if (even.is_exact || __popc(__ballot_sync(ALL_LANES, word == median)) >= WARP / 2) return;

  // Words with few bits set clump at the low end, and again in each bucket that they go to.
  int chosen = segment.is_clumped ? confused_pairs(word, WideningBins{median})
                                  : confused_pairs(word, even) - WARP / 2;
  if (confused_pairs(word, WideningBins{Word(span.low)}) < chosen)
    segment.is_clumped = true, segment.pivot = span.low;
}

// Also calls also(i, words[i]) for each word.
template <class BucketOf, class Also>
__device__ u32 count_stripe(const Word* words, Index size, BucketOf bucket_of, u32* counts,
                            Also also) {
  auto count = [=](Index i, Word word) {
    atomicAdd(&counts[bucket_of(word)], 1);
    also(i, word);
  };
  counts[threadIdx.x] = 0;
  __syncthreads();
  stream_block<BUCKETS, 16>(size, 0, 1, [=](Index i) { return words[i]; }, count);
  __syncthreads();
  return counts[threadIdx.x];
}

// Turns this bucket's count in each stripe into the rows in the stripes before, and returns all.
__device__ inline Index scan_stripes(Index* column, int stripes) {
  constexpr int DEPTH = 16;
  Index total = 0;
  for (int first = 0; first < stripes; first += DEPTH, column += DEPTH * BUCKETS) {
    u32 counts[DEPTH];
#pragma unroll
    for (int q = 0; q < DEPTH; q++)  // other blocks wrote these, so go past this block's cache
      if (first + q < stripes) counts[q] = __ldcg(&column[q * BUCKETS]);
#pragma unroll
    for (int q = 0; q < DEPTH; q++)
      if (first + q < stripes) column[q * BUCKETS] = total, total += counts[q];
  }
  return total;
}

// Joins neighbouring buckets for as long as they fit in a tile. Bucket b begins at starts[b].
// Returns the rows and bounds of the group that begins with this thread's bucket, if one does.
template <class BucketOf>
__device__ Span group_buckets(Span whole, const Index* starts, BucketOf bucket_of) {
  __shared__ u16 ends[BUCKETS];
  __shared__ bool is_first[BUCKETS];
  int own = threadIdx.x;
  auto bucket_at = [=](Index row) {
    return partition_point(own, BUCKETS, [=](int b) { return starts[b + 1] <= row; });
  };
  int end = ends[own] = max(own + 1, bucket_at(starts[own] + TILE_ROWS));
  is_first[own] = false;
  __syncthreads();
  // Only a walk from group to group finds them all. One starts wherever a group must begin.
  auto must_begin = [=](int b) {
    return b == 0 || b == BUCKETS || starts[b + 1] - starts[b - 1] > TILE_ROWS;
  };
  if (must_begin(own)) {
    int b = own;
    do is_first[b] = true, b = ends[b];
    while (!must_begin(b));
  }
  __syncthreads();
  if (!is_first[own] || starts[own] == starts[end]) return {};

  u32 first = bucket_at(starts[own]), last = bucket_at(starts[end] - 1);
  u64 low = first <= bucket_of(whole.low) ? whole.low : bucket_of.first_in(first);
  u64 high = last >= bucket_of(whole.high) ? whole.high : bucket_of.first_in(last + 1) - 1;
  return {starts[own], starts[end] - starts[own], low, high};
}
