// Parquet's encodings of one column chunk. resident/columns/encoding.py has the steps.
#include "common.cuh"

enum Kind { BYTES, UNSIGNED, SIGNED, FLOAT };

struct Value {
  const u8* bytes;
  Index size;

  __device__ bool operator==(Value other) const {
    Index q = 0;
    while (q < size && size == other.size && bytes[q] == other.bytes[q]) q++;
    return q == size && size == other.size;
  }

  __device__ u64 hash() const {
    u64 state = size;
    for (Index q = 0; q < size; q++) state = (state + bytes[q]) * 0x9E3779B97F4A7C15ull;
    return scramble(state);
  }

  __device__ double as_float() const { return size == 4 ? *(float*)bytes : *(double*)bytes; }
};

// Some rows of a column, whose values have one `width` or else `offsets`, and may lie behind codes.
struct Chunk {
  const Index* rows;
  Index size;
  const int* codes;
  const u8* data;
  const Index* offsets;
  Index width, kind;

  __device__ Value operator[](Index i) const {
    Index row = codes ? codes[rows[i]] : rows[i];
    if (!offsets) return {data + row * width, width};
    return {data + offsets[row], offsets[row + 1] - offsets[row]};
  }

  __device__ bool is_less(Value a, Value b) const {
    if (kind == FLOAT) return a.as_float() < b.as_float();
    for (Index q = 0; q < min(a.size, b.size); q++) {
      Index at = kind == BYTES ? q : width - 1 - q;
      u8 sign = kind == SIGNED && q == 0 ? 0x80 : 0;
      if (a.bytes[at] != b.bytes[at]) return (a.bytes[at] ^ sign) < (b.bytes[at] ^ sign);
    }
    return a.size < b.size;
  }
};

// Here and below, a place is stored plus one, so that cleared memory holds none.
// Each distinct value gets a slot of the table, which ends up with the first place that has it.
extern "C" __global__ void find_slots(Chunk chunk, u32* table, Index capacity, u32* slots) {
  u32 i = thread_id();
  if (i >= chunk.size) return;
  Value own = chunk[i];
  for (u32 slot = own.hash() % capacity;; slot = (slot + 1) % capacity) {
    u32 holder = __ldcg(table + slot);
    if (!holder) holder = atomicCAS(table + slot, 0u, i + 1);
    if (holder && !(chunk[holder - 1] == own)) continue;
    if (holder > i + 1) atomicMin(table + slot, i + 1);
    slots[i] = slot;
    return;
  }
}

extern "C" __global__ void mark_firsts(const u32* table, const u32* slots, Index size,
                                       Index* is_first) {
  if (Index i = thread_id(); i < size) is_first[i] = table[slots[i]] == i + 1;
}

// A value's code is the number of distinct ones before its first place. A thread packs eight.
extern "C" __global__ void pack_codes(Chunk chunk, const u32* table, const u32* slots,
                                      const Index* firsts_before, Index bits, u8* packed,
                                      Index* distinct_rows) {
  Index group = thread_id();
  if (8 * group >= chunk.size) return;
  u8* next = packed + group * bits;
  u64 waiting = 0;
  for (Index i = 8 * group, filled = 0; i < 8 * group + 8; i++) {
    if (i < chunk.size) {
      Index first = table[slots[i]] - 1, code = firsts_before[first];
      if (first == i) distinct_rows[code] = chunk.rows[i];
      waiting |= u64(code) << filled;
    }
    for (filled += bits; filled >= 8; filled -= 8, waiting >>= 8) *next++ = waiting;
  }
}

// The places of the least and the greatest value, NaN aside.
extern "C" __global__ void find_extremes(Chunk chunk, u32* extremes) {
  for (int side = 0; side < 2; side++) {
    auto beats = [&](u32 own, u32 other) {
      if (!own || !other) return own > 0;
      Value a = chunk[own - 1], b = chunk[other - 1];
      return side ? chunk.is_less(b, a) : chunk.is_less(a, b);
    };
    u32 best = 0;
    for (u32 i = thread_id(); i < chunk.size; i += gridDim.x * blockDim.x) {
      bool is_nan = chunk.kind == FLOAT && chunk[i].as_float() != chunk[i].as_float();
      if (!is_nan && beats(i + 1, best)) best = i + 1;
    }
    best = team_reduce(best, [&](u32 a, u32 b) { return beats(b, a) ? b : a; });
    for (u32 known = __ldcg(extremes + side); lane_id() == 0 && beats(best, known);)
      known = atomicCAS(extremes + side, known, best);
  }
}

extern "C" __global__ void measure_plain(Chunk chunk, Index* sizes) {
  if (Index i = thread_id(); i < chunk.size) sizes[i] = 4 + chunk[i].size;
}

// With `offsets`, each value follows its length. Else it is cut or extended to `width` bytes.
extern "C" __global__ void write_plain(Chunk chunk, const Index* offsets, Index width,
                                       Index is_big_endian, u8* plain) {
  Index i = thread_id();
  if (i >= chunk.size) return;
  auto [bytes, size] = chunk[i];
  if (offsets) {
    for (int q = 0; q < 4; q++) plain[offsets[i] + q] = size >> 8 * q;
    for (Index q = 0; q < size; q++) plain[offsets[i] + 4 + q] = bytes[q];
    return;
  }
  u8 extension = chunk.kind == SIGNED && bytes[size - 1] >= 0x80 ? 0xFF : 0;
  for (Index q = 0; q < width; q++)
    plain[i * width + (is_big_endian ? width - 1 - q : q)] = q < size ? bytes[q] : extension;
}
