// The hash XXH64 with the seed 0, which bloom filters and zstd's checksums use.
#pragma once
#include "lanes.cuh"

__device__ inline u64 xxh64(Bytes data) {
  constexpr u64 P1 = 0x9E3779B185EBCA87, P2 = 0xC2B2AE3D27D4EB4F, P3 = 0x165667B19E3779F9;
  constexpr u64 P4 = 0x85EBCA77C2B2AE63, P5 = 0x27D4EB2F165667C5;
  auto rotated = [](u64 word, int bits) { return word << bits | word >> (64 - bits); };
  auto mixed = [=](u64 state, u64 word) { return rotated(state + word * P2, 31) * P1; };
  u64 hash = P5, size = data.size;
  if (size >= 32) {
    u64 states[] = {P1 + P2, P2, 0, -P1};
    while (data.size >= 32)
      for (u64& state : states) state = mixed(state, data.word()), data = data.from(8);
    hash = rotated(states[0], 1) + rotated(states[1], 7);
    hash += rotated(states[2], 12) + rotated(states[3], 18);
    for (u64 state : states) hash = (hash ^ mixed(0, state)) * P1 + P4;
  }
  hash += size;
  for (; data.size >= 8; data = data.from(8))
    hash = rotated(hash ^ mixed(0, data.word()), 27) * P1 + P4;
  for (; data.size >= 4; data = data.from(4))
    hash = rotated(hash ^ u32(data.word()) * P1, 23) * P2 + P3;
  for (; data.size; data = data.from(1)) hash = rotated(hash ^ *data.at * P5, 11) * P1;
  hash = (hash ^ hash >> 33) * P2;
  hash = (hash ^ hash >> 29) * P3;
  return hash ^ hash >> 32;
}
