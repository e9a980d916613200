// The second half of a pass: move a stripe's rows to their buckets, a chunk at a time.
//
// Writing part of a memory sector costs many times more than writing all of it. So rows leave only
// in whole, aligned grains, and each bucket keeps its odd rows in shared memory for the next chunk.
#pragma once
#include "slots.cuh"

constexpr int CHUNK = BUCKETS * ITEMS;
constexpr int KEPT = CHUNK + BUCKETS * GRAIN;  // where the odd rows lie, after those that leave
constexpr int PLACES = KEPT + BUCKETS * GRAIN;

constexpr int ALL_BANKS_BYTES = 128;

// What one thread moves with one instruction.
constexpr int PACK = 16 / sizeof(Word);
template <class T>
__device__ void copy_pack(T* to, const T* from) {
  struct alignas(PACK * sizeof(T) < 16 ? PACK * sizeof(T) : 16) Pack { T rows[PACK]; };
  *reinterpret_cast<Pack*>(to) = *reinterpret_cast<const Pack*>(from);
}

struct Chunk {
  struct alignas(4) Route { u16 start, leaving; };

  Word words[PLACES];
  Value values[HAS_VALUES ? PLACES : 2];
  Index offsets[BUCKETS];  // from a place in the chunk to its row in the run
  Route routes[BUCKETS];
  Slots slots;
};
static_assert(sizeof(Chunk) <= SHARED_BYTES, "programs.py must reserve room for a Chunk");
static_assert(GRAIN % PACK == 0 && KEPT < 1 << 15);

// `cursor` is where the stripe's first row of this thread's bucket goes. Without `values`, the rows
// are numbered from `first_number`.
template <class BucketOf>
__device__ void scatter_stripe(const Word* words, const Value* values, Value first_number, u32 size,
                               BucketOf bucket_of, Index cursor, Word* moved_words,
                               Value* moved_values) {
  Chunk& chunk = shared_memory<Chunk>();
  u32 own_first = striped_place<ITEMS>(0);
  words += own_first;
  // A thread's q-th row of a chunk is there if q * WARP is less than this.
  auto own_left = [&] { return int(min(size, u32(CHUNK))) - striped_place<ITEMS>(0); };
  auto value_at = [=](u32 row) { return values ? values[row] : Value(first_number + row); };
  Word held[ITEMS];
  Value carried[ITEMS];
  auto load = [&](int left) {
#pragma unroll
    for (int q = 0; q < ITEMS; q++) held[q] = q * WARP < left ? words[q * WARP] : 0;
#pragma unroll
    for (int q = 0; q < ITEMS; q++)
      if (HAS_VALUES && q * WARP < left) carried[q] = value_at(own_first + q * WARP);
  };
  load(own_left());

  // Slot 0 is the next grain's first row. The rows before the first grain get negative slots.
  int kept = -int(-cursor & GRAIN - 1), own_kept = KEPT + threadIdx.x * GRAIN;
  cursor -= kept;
  chunk.slots.keep(kept);
  // Threads whose grains lie in the same banks of shared memory begin with different packs.
  u32 first_pack = threadIdx.x * GRAIN * sizeof(Word) / ALL_BANKS_BYTES * PACK;
  __syncthreads();

  while (size) {
    int left = own_left(), tickets[ITEMS];
    if (size >= 2 * CHUNK && lane_id() == 0) {  // the warp's rows of the next chunk
      prefetch(words + CHUNK, WARP * ITEMS);
      if (HAS_VALUES && values) prefetch(values + own_first + CHUNK, WARP * ITEMS);
    }
    chunk.slots.begin_chunk();
#pragma unroll
    for (int q = 0; q < ITEMS; q++) {
      int bucket = bucket_of(held[q]);
      tickets[q] = chunk.slots.take(bucket, q * WARP < left) * BUCKETS + bucket;
    }
    __syncthreads();

    // Make room for each bucket's whole grains, and start them with the rows that it kept.
    int end = chunk.slots.end_chunk(kept), leaving = max(end, 0) & -GRAIN;
    int start = sum_before(leaving);
#pragma unroll
    for (int step = 0; step < GRAIN; step += PACK) {
      int i = (step + first_pack) % GRAIN;
      if (!leaving || i >= kept) continue;
      copy_pack(&chunk.words[start + i], &chunk.words[own_kept + i]);
      if (HAS_VALUES) copy_pack(&chunk.values[start + i], &chunk.values[own_kept + i]);
    }
    chunk.routes[threadIdx.x] = {u16(start), u16(leaving)};
    chunk.offsets[threadIdx.x] = cursor - start;
    cursor += leaving, kept = end - leaving;
    chunk.slots.keep(kept);
    __syncthreads();

#pragma unroll
    for (int q = 0; q < ITEMS; q++) {
      if (q * WARP >= left) continue;
      int bucket = tickets[q] & BUCKETS - 1;
      int slot = chunk.slots.base_of(bucket) + (tickets[q] >> BUCKET_BITS);
      Chunk::Route route = chunk.routes[bucket];
      int place = slot < route.leaving ? route.start + slot
                                       : KEPT + bucket * GRAIN + slot - route.leaving;
      if (slot >= 0) {
        chunk.words[place] = held[q];
        if (HAS_VALUES) chunk.values[place] = carried[q];
      } else {
        moved_words[chunk.offsets[bucket] + place] = held[q];
        if (HAS_VALUES) moved_values[chunk.offsets[bucket] + place] = carried[q];
      }
    }
    words += CHUNK, own_first += CHUNK, size -= min(size, u32(CHUNK));
    load(own_left());  // arrives while this chunk leaves
    __syncthreads();

    Chunk::Route last = chunk.routes[BUCKETS - 1];
    int filled = last.start + last.leaving;
#pragma unroll 2
    for (int place = threadIdx.x * PACK; place < filled; place += BUCKETS * PACK) {
      alignas(16) Word pack[PACK];
      copy_pack(pack, &chunk.words[place]);
      Index row = chunk.offsets[bucket_of(pack[0])] + place;
      copy_pack(&moved_words[row], pack);
      if (HAS_VALUES) copy_pack(&moved_values[row], &chunk.values[place]);
    }
  }

  for (int i = 0; i < kept; i++) {
    moved_words[cursor + i] = chunk.words[own_kept + i];
    if (HAS_VALUES) moved_values[cursor + i] = chunk.values[own_kept + i];
  }
}
