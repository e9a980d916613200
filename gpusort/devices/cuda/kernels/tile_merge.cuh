// Sorting a tile by merging: slower than by bins, but as fast on any words.
// Here each thread looks after ITEMS neighbouring places.
#pragma once
#include "tile.cuh"

// Lays the held words out as they were loaded.
__device__ inline void lay_out(Tile& tile, const Word (&held)[ITEMS], int size) {
#pragma unroll
  for (int q = 0; q < ITEMS; q++) {
    if (origin_of(q) >= size) continue;
    tile.words[origin_of(q)] = held[q];
    if (HAS_VALUES) tile.origins[origin_of(q)] = origin_of(q);
  }
  __syncthreads();
}

// Of the first `count` words in the merge of [left, right) and [right, end), how many are left's.
__device__ inline int merge_path(const Word* words, int left, int right, int end, int count) {
  return partition_point(max(0, count - (end - right)), min(count, right - left), [=](int taken) {
    return words[left + taken] <= words[right + count - 1 - taken];
  });
}

// Merges `count` sorted pieces in pairs until one is left. Piece j begins at start_of(j), which
// is `size` for every j past the last. `home` is the piece that holds the thread's first place.
template <class StartOf>
__device__ void merge_pieces(Tile& tile, int size, int count, int home, StartOf start_of) {
  int first = threadIdx.x * ITEMS;
  for (int width = 1; width < count; width *= 2) {
    Word words[ITEMS];
    u16 origins[ITEMS];
    if (first < size) {
      int pair = home & -(2 * width);
      int begin = start_of(pair), middle = start_of(pair + width), end = start_of(pair + 2 * width);
      int left = begin + merge_path(tile.words, begin, middle, end, first - begin);
      int right = middle + first - left;
      Word left_word = tile.words[left], right_word = tile.words[right];
#pragma unroll
      for (int q = 0; q < ITEMS; q++) {
        if (first + q >= size) continue;
        while (first + q == end) {  // on into the next pair
          pair += 2 * width;
          left = end, right = middle = start_of(pair + width), end = start_of(pair + 2 * width);
          left_word = tile.words[left], right_word = tile.words[right];
        }
        bool takes_left = right == end || (left < middle && left_word <= right_word);
        int taken = takes_left ? left++ : right++;
        words[q] = takes_left ? left_word : right_word;
        if (HAS_VALUES) origins[q] = tile.origins[taken];
        Word next = tile.words[taken + 1];
        if (takes_left) left_word = next;
        else right_word = next;
      }
    }
    __syncthreads();
#pragma unroll
    for (int q = 0; q < ITEMS; q++) {
      if (first + q >= size) continue;
      tile.words[first + q] = words[q];
      if (HAS_VALUES) tile.origins[first + q] = origins[q];
    }
    __syncthreads();
  }
}

// Sorts a tile that is laid out. Its pieces are whole threads' places, so no thread meets two
// pairs. Words of all ones fill it up, and stay behind all others since the sort is stable.
__device__ inline void sort_by_merging(Tile& tile, int size) {
  int first = threadIdx.x * ITEMS, filled = (size + ITEMS - 1) / ITEMS * ITEMS;
  Word words[ITEMS];
  u16 origins[ITEMS];
#pragma unroll
  for (int q = 0; q < ITEMS; q++) {
    words[q] = first + q < size ? tile.words[first + q] : Word(~Word(0));
    origins[q] = first + q;
  }
  // An odd-even transposition sort, which only ever swaps neighbours.
#pragma unroll
  for (int round = 0; round < ITEMS; round++) {
#pragma unroll
    for (int q = round % 2; q + 1 < ITEMS; q += 2) {
      Word left = words[q], right = words[q + 1];
      u16 left_origin = origins[q], right_origin = origins[q + 1];
      bool swaps = right < left;
      words[q] = swaps ? right : left, words[q + 1] = swaps ? left : right;
      origins[q] = swaps ? right_origin : left_origin;
      origins[q + 1] = swaps ? left_origin : right_origin;
    }
  }

  for (int threads = 1;; threads *= 2) {  // whose places make one sorted piece
#pragma unroll
    for (int q = 0; q < ITEMS; q++) {
      tile.words[first + q] = words[q];
      if (HAS_VALUES) tile.origins[first + q] = origins[q];
    }
    int length = threads * ITEMS;
    if (length >= filled) break;
    auto wait_for_pair = [=] { threads < WARP ? __syncwarp() : __syncthreads(); };
    wait_for_pair();
    if (first < filled) {
      int begin = (threadIdx.x & -(2 * threads)) * ITEMS;
      int middle = min(begin + length, filled), end = min(middle + length, filled);
      int left = begin + merge_path(tile.words, begin, middle, end, first - begin);
      int right = middle + first - left;
      Word left_word = tile.words[min(left, end - 1)], right_word = tile.words[min(right, end - 1)];
#pragma unroll
      for (int q = 0; q < ITEMS; q++) {
        bool takes_left = right == end || (left < middle && left_word <= right_word);
        int taken = takes_left ? left++ : right++;
        words[q] = takes_left ? left_word : right_word;
        if (HAS_VALUES) origins[q] = tile.origins[taken];
        // The word after a piece is never compared. It is not read, as another warp may write it.
        if (taken + 1 == (takes_left ? middle : end)) continue;
        Word next = tile.words[taken + 1];
        if (takes_left) left_word = next;
        else right_word = next;
      }
    }
    wait_for_pair();
  }
  __syncthreads();
}
