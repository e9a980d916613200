// One key's term of a fingerprint. keys/fingerprint.py explains it, and does the same.
#pragma once
#include "common.cuh"

// `row` counts only WITH_ROW.
template <bool WITH_ROW>
__device__ u64 fingerprint_term(u64 key, u64 segment, u64 row) {
  constexpr u64 SEED = 0x243F6A8885A308D3, MULTIPLIER = 0x9E3779B97F4A7C15;
  auto stir = [](u64 state, u64 addend) {
    state = (state + addend) * MULTIPLIER;
    return state ^ state >> 32;
  };
  u64 state = stir(key, SEED * (segment + 1));
  if (WITH_ROW) state = stir(state, row);
  return state + u64(u32(state)) * u32(state >> 32);
}
