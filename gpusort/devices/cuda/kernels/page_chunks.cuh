// The leaves and column chunks that are being encoded. See pages/encoding.py.
#pragma once
#include "bloom.cuh"
#include "page_bounds.cuh"

struct Leaf {
  LeafType type;
  const u8* levels;            // null if no entry is absent
  const Index* level_offsets;  // of each row of a repeated leaf
  Lane values;                 // by entry

  __device__ Index first_entry(Index row) const {
    return type.max_repetition ? (level_offsets[row] - level_offsets[0]) / 2 : row;
  }
  __device__ u32 repetition(Index entry) const { return levels[2 * entry]; }
  __device__ u32 absence(Index entry) const {
    return !levels ? 0 : levels[type.max_repetition ? 2 * entry + 1 : entry];
  }
  __device__ Index plain_size(Bytes value) const {
    return type.width ? type.width : LENGTH_BYTES + value.size;
  }
  // Of all entries before this one, as if none were absent. It counts from anywhere.
  __device__ Index plain_offset(Index entry) const {
    return type.width ? type.width * entry : LENGTH_BYTES * entry + values.offsets[entry];
  }
};

// A chunk's distinct values. Places count from the chunk's first entry.
struct HashTable {
  u32* holders;  // for each slot: 0, or one more than the first place that has its value
  u32* codes;    // for each slot
  u32* slots;    // for each place that has a value
  Index capacity, most_distinct, most_size;
  u64 distinct, size;  // found here, unless they pass their limits
};

struct Chunk {
  Index leaf, first_row, rows;
  Index first_entry, entries, plain_size;  // found here
  Index first_thread, threads;             // that fill the table
  HashTable table;
  Index encoding, code_bits, first_page, pages;
  BloomFilter filter;
  Bounds bounds;  // found here
};
