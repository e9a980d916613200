// One pass of the partition that breaks a run into tiles.
//
// table[s * BUCKETS + b] ends up as the rows of bucket b in the segment's stripes before s. For a
// segment's first stripe that would be 0, so it holds the bucket's first row instead.
#include "count.cuh"
#include "fingerprint.cuh"
#include "scatter.cuh"

// Lists the first pass's work: `count` segments like `first`, end to end, of `stripes` each.
extern "C" __global__ void plant(Segment* segments, Index* segment_of, Span first, Index count,
                                 Index stripes) {
  Index stripe = thread_id(), segment = stripe / stripes;
  if (segment >= count) return;
  segment_of[stripe] = segment;
  first.begin = segment * first.size;
  if (stripe % stripes == 0) segments[segment] = {first, u32(stripe), u32(stripes)};
}

// With `is_home`, this pass writes to the result's buffer, where a span of equal words may stay.
// With `takes_fingerprint`, the words are the keys themselves, of the rows from `first_row` on.
extern "C" __global__ void __launch_bounds__(BUCKETS, 2)
count_buckets(const Word* __restrict__ words, Segment* segments, const Index* segment_of,
              Index* table, Index is_home, Span* tiles, Segment* next_segments,
              Index* next_segment_of, Striping striping, Index takes_fingerprint, Index first_row,
              Tally* tally) {
  __shared__ u32 counts[BUCKETS];
  __shared__ Index starts[BUCKETS + 1];
  __shared__ Segment chosen;
  Segment& listed = segments[segment_of[blockIdx.x]];
  if (threadIdx.x < WARP) {
    Segment own{listed.span, listed.first_stripe, listed.stripes};
    choose_buckets(own, words);
    if (threadIdx.x == 0) chosen = own;
  }
  __syncthreads();
  Segment segment = chosen;
  segment.with_buckets([&](auto bucket_of) {
    Index begin = segment.start_of(blockIdx.x), size = segment.start_of(blockIdx.x + 1) - begin;
    if (takes_fingerprint) {
      u64 sum = 0;
      auto add_term = [&](Index i, Word word) {
        sum += fingerprint_term<HAS_VALUES>(word, 0, first_row + begin + i);
      };
      table[thread_id()] = count_stripe(words + begin, size, bucket_of, counts, add_term);
      sum = team_reduce(sum, Plus{});
      if (lane_id() == 0) atomicAdd(&tally->fingerprint, sum);
    } else {
      table[thread_id()] = count_stripe(words + begin, size, bucket_of, counts, [](Index, Word) {});
    }

    // The last block to finish with a segment plans it.
    __threadfence();
    __syncthreads();
    bool is_last = threadIdx.x == 0 && atomicAdd(&listed.counted_stripes, 1) == segment.stripes - 1;
    if (!__syncthreads_or(is_last)) return;
    __threadfence();
    if (is_last) listed.is_clumped = segment.is_clumped, listed.pivot = segment.pivot;

    Index* column = table + Index(segment.first_stripe) * BUCKETS + threadIdx.x;
    Index rows = scan_stripes(column, segment.stripes);
    *column = starts[threadIdx.x] = segment.span.begin + sum_before(rows);
    if (is_last) starts[BUCKETS] = segment.span.begin + segment.span.size;
    __syncthreads();

    Span group = group_buckets(segment.span, starts, bucket_of);
    if (!group.size || (is_home && group.low >= group.high)) return;
    if (group.size > TILE_ROWS)
      return add_segment(next_segments, next_segment_of, group, striping, tally);
    tiles[atomicAdd(&tally->tiles, 1)] = group;
    atomicAdd(&tally->tile_rows, group.size);
  });
}

// Without `values`, each row gets its number: that in its segment, counted from `first_row`.
extern "C" __global__ void __launch_bounds__(BUCKETS, 1)
scatter(const Word* __restrict__ words, const Value* __restrict__ values, Index first_row,
        const Segment* segments, const Index* segment_of, const Index* table,
        Word* __restrict__ moved_words, Value* __restrict__ moved_values) {
  Segment segment = segments[segment_of[blockIdx.x]];
  Index begin = segment.start_of(blockIdx.x), size = segment.start_of(blockIdx.x + 1) - begin;
  Index cursor = table[Index(segment.first_stripe) * BUCKETS + threadIdx.x];
  if (blockIdx.x != segment.first_stripe) cursor += table[thread_id()];
  Value number = first_row + begin - segment.span.begin;
  segment.with_buckets([&](auto bucket_of) {
    scatter_stripe(words + begin, values ? values + begin : nullptr, number, size, bucket_of,
                   cursor, moved_words, moved_values);
  });
}
