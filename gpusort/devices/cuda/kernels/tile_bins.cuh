// Sorting a tile by interpolation. A tile's words lie close together, where almost any
// distribution is even. So a word's value says where it belongs to within a place or two:
// count the words into bins by value, and compare each only with those in its own bin.
#pragma once
#include "tile.cuh"

// Must be followed by a barrier before sort_by_bins.
__device__ inline void clear_bins(Tile& tile) {
#pragma unroll
  for (int q = 0; q < ITEMS; q++) tile.bin_pairs[q * THREADS + threadIdx.x] = 0;
}

// Turns the bins' counts into their starts. Gives up if `limited` and a bin is crowded.
__device__ inline bool scan_bins(Tile& tile, bool limited) {
  static_assert((CROWDED_BIN & (CROWDED_BIN - 1)) == 0, "a mask finds the crowded bins");
  u32* mine = tile.bin_pairs + threadIdx.x * ITEMS;
  u32 sums = 0, seen = 0;
#pragma unroll
  for (int q = 0; q < ITEMS; q++) sums += mine[q], seen |= mine[q];
  int total = (sums & 0xFFFF) + (sums >> 16), through = warp_running_sum(total);
  int warp = threadIdx.x / WARP;
  if (lane_id() == WARP - 1) tile.warp_totals[warp] = through;
  if (__syncthreads_or(limited && (seen & ~((CROWDED_BIN - 1) * 0x10001u)))) return false;

  int earlier = team_reduce(lane_id() < warp ? tile.warp_totals[lane_id()] : 0, Plus{});
  u32 start = earlier + through - total;
#pragma unroll
  for (int q = 0; q < ITEMS; q++) {
    u32 counts = mine[q];
    mine[q] = start * 0x10001 + (counts << 16);
    start += counts * 0x10001 >> 16;
  }
  if (threadIdx.x == THREADS - 1) mine[ITEMS] = start;
  __syncthreads();
  return true;
}

// Sorts the `held` words, all in [low, high], into `output`, stably.
// Returns false, with nothing written, if they are too uneven for it.
__device__ inline bool sort_by_bins(Tile& tile, const Word (&held)[ITEMS], int size, Word low,
                                    Word high, Output output) {
  EvenBins bin_of(low, high, BINS);
  bool needs_ranking = HAS_VALUES || !bin_of.is_exact;

  // Count, and note each word's bin and its slot in there.
  u32 tickets[ITEMS];
#pragma unroll
  for (int q = 0; q < ITEMS; q++) {
    if (origin_of(q) >= size) continue;
    u32 bin = bin_of(held[q]), half = bin % 2 * 16;
    tickets[q] = bin << 16 | (atomicAdd(&tile.bin_pairs[bin / 2], 1u << half) >> half & 0xFFFF);
  }
  __syncthreads();
  if (!scan_bins(tile, needs_ranking)) return false;

  // Group the words by bin.
#pragma unroll
  for (int q = 0; q < ITEMS; q++) {
    if (origin_of(q) >= size) continue;
    int place = tile.bin_starts[tickets[q] >> 16] + (tickets[q] & 0xFFFF);
    tile.words[place] = held[q];
    if (HAS_VALUES) tile.origins[place] = origin_of(q);
  }
  __syncthreads();
  if (!needs_ranking) {
    output.put_all(tile, size);
    return true;
  }

  // Rank each word within its bin. It moves so little that the writes still coalesce.
  auto tie_breaker = [&](int i) { return HAS_VALUES ? int(tile.origins[i]) : i; };
  for (int i = threadIdx.x; i < size; i += THREADS) {
    Word word = tile.words[i];
    int bin = bin_of(word), origin = tie_breaker(i);
    int start = tile.bin_starts[bin], last = tile.bin_starts[bin + 1] - 1, place = start;
#pragma unroll 1
    for (int n = start; n < last; n++) {
      int other = n + (n >= i);  // every place in the bin but its own
      Word rival = tile.words[other];
      place += tie_breaker(other) < origin ? rival <= word : rival < word;
    }
    output.put(tile, place, word, origin);
  }
  return true;
}
