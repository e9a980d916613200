// Sorting tiles, each on its own.
#include "tile_bins.cuh"
#include "tile_merge.cuh"

// Loads a tile, with each thread's words in `held`. A barrier must follow.
__device__ void load_tile(Tile& tile, Word (&held)[ITEMS], const Word* words, const Value* values,
                          int size) {
  Value carried[ITEMS];
#pragma unroll
  for (int q = 0; q < ITEMS; q++) {
    if (origin_of(q) >= size) continue;
    held[q] = words[origin_of(q)];
    if (HAS_VALUES) carried[q] = values[origin_of(q)];
  }
  clear_bins(tile);
#pragma unroll
  for (int q = 0; q < ITEMS; q++)
    if (HAS_VALUES && origin_of(q) < size) tile.values[origin_of(q)] = carried[q];
}

// May sort in place, since a tile is read whole before any of it is written.
__device__ __forceinline__ void sort_tile(Tile& tile, const Word (&held)[ITEMS], int size,
                                          Word low, Word high, Output output) {
  if (sort_by_bins(tile, held, size, low, high, output)) return;
  lay_out(tile, held, size);
  sort_by_merging(tile, size);
  output.put_all(tile, size);
}

// Finishes a run, with the tiles that the partition has left.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
sort_tiles(const Word* words, const Value* values, const Span* __restrict__ tiles,
           Word* sorted_words, Value* sorted_values) {
  Tile& tile = shared_memory<Tile>();
  Span span = tiles[blockIdx.x];
  Word held[ITEMS];
  load_tile(tile, held, words + span.begin, values + span.begin, span.size);
  __syncthreads();
  Output output{sorted_words + span.begin, sorted_values + span.begin};
  sort_tile(tile, held, span.size, span.low, span.high, output);
}

// Begins a merge sort: cuts each segment into `tiles` stretches, full but for the last.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
sort_stretches(const Word* words, const Value* values, Index segment_rows, Index tiles,
               Word* sorted_words, Value* sorted_values) {
  constexpr int WARPS = THREADS / WARP;
  __shared__ Word lows[WARPS], highs[WARPS];
  Tile& tile = shared_memory<Tile>();
  Index row = Index(blockIdx.x % u32(tiles)) * CAPACITY;
  Index begin = blockIdx.x / u32(tiles) * segment_rows + row;
  int size = min(segment_rows - row, Index(CAPACITY));
  Word held[ITEMS], low = ~Word(0), high = 0;
  load_tile(tile, held, words + begin, values + begin, size);

#pragma unroll
  for (int q = 0; q < ITEMS; q++)
    if (origin_of(q) < size) low = Lesser{}(low, held[q]), high = Greater{}(high, held[q]);
  low = team_reduce(low, Lesser{}), high = team_reduce(high, Greater{});
  if (lane_id() == 0) lows[threadIdx.x / WARP] = low, highs[threadIdx.x / WARP] = high;
  __syncthreads();
  low = team_reduce(lows[lane_id() % WARPS], Lesser{});
  high = team_reduce(highs[lane_id() % WARPS], Greater{});
  sort_tile(tile, held, size, low, high, {sorted_words + begin, sorted_values + begin});
}
