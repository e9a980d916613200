// Parquet's split-block bloom filter. Its format prescribes every constant here.
#pragma once
#include "xxh64.cuh"

struct BloomFilter {
  u32* words;  // cleared at first; null for no filter
  Index size;  // in bytes

  __device__ void add(Bytes value) const {
    if (!words) return;
    constexpr u32 SALTS[] = {0x47B6137B, 0x44974D91, 0x8824AD5B, 0xA2B7289D,
                             0x705495C7, 0x2DF1424B, 0x9EFC4947, 0x5C6BFB31};
    u64 hash = xxh64(value);
    u32* word = words + 8 * ((hash >> 32) * (size / 32) >> 32);
    for (u32 salt : SALTS) atomicOr(word++, 1u << (u32(hash) * salt >> 27));
  }
};
