// Runs a small automaton over a text, with a thread for each chunk. See cuda/automaton.py.
//
// A step maps each of up to 8 states to the next, in 4 bits each. Steps compose, so a scan of the
// chunks' whole steps tells every thread the state in which its chunk begins.
#include "scan.cuh"

constexpr int CHUNK = 256;
constexpr u32 NO_STEP = 0x76543210;

struct Walk {
  const u8* data;
  Index size;
  const u32* steps;  // for each byte
};

__device__ inline u32 next_state(u32 step, u32 state) { return step >> 4 * state & 7; }

struct Then {
  __device__ u64 operator()(u32 first, u32 second) const {
    u32 both = 0;
#pragma unroll
    for (int state = 0; state < 8; state++)
      both |= next_state(second, next_state(first, state)) << 4 * state;
    return both;
  }
};

// Chunks are aligned, so that they load as vectors. The text has room for a whole last one.
template <class Visit>
__device__ void walk_chunk(Walk walk, Visit visit) {
  Index base = thread_id() * CHUNK;
  for (Index at = base; at < min(base + CHUNK, walk.size); at += 8) {
    u64 bytes = *(const u64*)(walk.data + at);
#pragma unroll
    for (int q = 0; q < 8; q++)
      if (at + q < walk.size) visit(at + q, walk.steps[u8(bytes >> 8 * q)]);
  }
}

extern "C" __global__ void step_chunks(Walk walk, Index chunks, u64* steps) {
  if (thread_id() >= chunks) return;
  u32 whole = NO_STEP;
  walk_chunk(walk, [&](Index, u32 step) { whole = Then{}(whole, step); });
  steps[thread_id()] = whole;
}

extern "C" __global__ void compose(u64* steps, Index size, u64* carries, Index writes) {
  scan_stretch(steps, size, carries, writes, NO_STEP, Then{});
}

// Counts the places after which the state is 0 or, given the counts' sums, lists them.
extern "C" __global__ void find_stops(Walk walk, Index chunks, const u64* steps_before,
                                      Index* counts, Index* stops) {
  Index chunk = thread_id();
  if (chunk >= chunks) return;
  u32 state = next_state(steps_before[chunk], 0);
  Index count = stops ? counts[chunk] : 0;
  walk_chunk(walk, [&](Index at, u32 step) {
    state = next_state(step, state);
    if (state == 0 && stops) stops[count] = at + 1;
    count += state == 0;
  });
  if (!stops) counts[chunk] = count;
}
