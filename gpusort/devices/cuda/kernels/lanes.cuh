// Rows of bytes, read where they lie. batches/lane.py says what a lane is.
#pragma once
#include "common.cuh"

struct Bytes {
  const u8* at;
  Index size;

  __device__ Bytes from(Index start) const { return {at + start, size - start}; }

  // The first eight as a little-endian word, with zeros past the end. They may lie anywhere, since
  // buffers begin and end with whole words.
  __device__ u64 word() const {
    if (size <= 0) return 0;
    int skew = u64(at) % 8, count = min(size, Index(8));
    const u64* aligned = (const u64*)(at - skew);
    u64 word = aligned[0] >> 8 * skew;
    if (skew + count > 8) word |= aligned[1] << (64 - 8 * skew);
    return word & ~0ull >> (64 - 8 * count);
  }
};

struct Lane {
  const u8* data;  // where offset 0 would lie; null for a lane of zeros
  const Index* offsets;
  Index width;

  __device__ Bytes operator[](Index row) const {
    if (!offsets) return {data + row * width, width};
    return {data + offsets[row], offsets[row + 1] - offsets[row]};
  }
};

// The same bytes in the other order.
__device__ inline u64 reversed(u64 word) {
  return u64(__byte_perm(u32(word), 0, 0x0123)) << 32 | __byte_perm(u32(word >> 32), 0, 0x0123);
}
