// Parquet's encodings of a row group, a thread to a cell. See cuda/parquet.py.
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

// Its values have one `width` or else `offsets`, and may lie behind codes.
struct Column {
  Index kind;
  const u8* data;
  const Index* offsets;
  const int* codes;
  const u8* nulls;
  Index width, plain_width, is_big_endian, tries_dictionary;

  __device__ Value operator[](Index row) const {
    if (codes) row = codes[row];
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

// Each column has `stride` cells, which fill whole blocks, and twice as many slots in the table.
// A place in a column is stored plus one, so that cleared memory holds none.
struct Group {
  const Column* columns;
  Index size, stride;
  u32 *table, *slots;
  u64* counts;  // of values, and in the upper half of those that come for the first time
};

struct Cell {
  Group group;
  u32 index, place;
  Column column;
  bool is_present;

  __device__ Cell(Group group)
      : group(group), index(thread_id() / group.stride), place(thread_id() % group.stride),
        column(group.columns[index]),
        is_present(place < group.size && !(column.nulls && column.nulls[place])) {}

  __device__ Value value_at(u32 other) const { return column[other]; }
  __device__ Value value() const { return value_at(place); }
  __device__ u32* table() const { return group.table + 2 * index * group.stride; }
  __device__ bool is_hashed() const { return is_present && column.tries_dictionary; }
  __device__ u32 first_place() const { return table()[group.slots[thread_id()]] - 1; }

  __device__ u64 counts_before(u32 other) const {
    return group.counts[index * group.stride + other] - group.counts[index * group.stride];
  }
};

// What the host has chosen for a column. Without `code_bits`, its values are plain.
struct Choice {
  Index code_bits;
  u32 *codes, *levels;
};

// Each distinct value gets a slot, which ends up with the first place that has it.
extern "C" __global__ void find_slots(Group group) {
  Cell cell(group);
  if (!cell.is_hashed()) return;
  Value own = cell.value();
  u32 *table = cell.table(), capacity = 2 * group.stride;
  for (u32 slot = u32(own.hash()) % capacity;; slot = (slot + 1) % capacity) {
    u32 holder = __ldcg(table + slot);
    if (!holder) holder = atomicCAS(table + slot, 0u, cell.place + 1);
    if (holder && !(cell.value_at(holder - 1) == own)) continue;
    if (holder > cell.place + 1) atomicMin(table + slot, cell.place + 1);
    group.slots[thread_id()] = slot;
    return;
  }
}

extern "C" __global__ void count_values(Group group) {
  Cell cell(group);
  bool is_first = cell.is_hashed() && cell.first_place() == cell.place;
  group.counts[thread_id()] = u64(is_first) << 32 | cell.is_present;
}

// The plain bytes of all values, or of a dictionary's.
extern "C" __global__ void measure_plain(Group group, const Choice* choices, Index* sizes) {
  Cell cell(group);
  bool is_listed = cell.is_present;
  if (is_listed && choices[cell.index].code_bits) is_listed = cell.first_place() == cell.place;
  Index width = cell.column.plain_width;
  sizes[thread_id()] = !is_listed ? 0 : width ? width : 4 + cell.value().size;
}

// A value follows its length, or else is cut or extended to its width.
__device__ void write_plain(Column column, Value value, u8* plain) {
  auto [bytes, size] = value;
  if (Index width = column.plain_width) {
    u8 extension = column.kind == SIGNED && bytes[size - 1] >= 0x80 ? 0xFF : 0;
    for (Index q = 0; q < width; q++)
      plain[column.is_big_endian ? width - 1 - q : q] = q < size ? bytes[q] : extension;
  } else {
    for (int q = 0; q < 4; q++) plain[q] = size >> 8 * q;
    for (Index q = 0; q < size; q++) plain[4 + q] = bytes[q];
  }
}

// Has `known` hold the place of the least value, or of the greatest. Whole warps call this.
__device__ void compete(const Cell& cell, bool takes_part, bool for_greatest, u32* known) {
  auto beats = [&](u32 own, u32 other) {
    if (!own || !other) return own > 0;
    Value a = cell.value_at(own - 1), b = cell.value_at(other - 1);
    return for_greatest ? cell.column.is_less(b, a) : cell.column.is_less(a, b);
  };
  u32 holder = __ldcg(known), best = takes_part ? cell.place + 1 : 0;
  if (!beats(best, holder)) best = 0;
  best = team_reduce(best, [&](u32 a, u32 b) { return beats(b, a) ? b : a; });
  while (lane_id() == 0 && beats(best, holder)) holder = atomicCAS(known, holder, best);
}

// A value's code is the number of distinct ones before its first place.
extern "C" __global__ void write_cells(Group group, const Choice* choices, const Index* offsets,
                                       u8* plain, u32* extremes) {
  Cell cell(group);
  Choice choice = choices[cell.index];
  u32 levels = __ballot_sync(ALL_LANES, cell.is_present);
  if (cell.column.nulls && lane_id() == 0) choice.levels[cell.place / WARP] = levels;

  if (cell.is_present && choice.code_bits) {
    Index bit = u32(cell.counts_before(cell.place)) * choice.code_bits;
    u64 code = cell.counts_before(cell.first_place()) >> 32 << bit % 32;
    if (u32(code)) atomicOr(choice.codes + bit / 32, u32(code));
    if (code >> 32) atomicOr(choice.codes + bit / 32 + 1, u32(code >> 32));
  }

  bool is_listed = offsets[thread_id() + 1] > offsets[thread_id()];
  if (is_listed) write_plain(cell.column, cell.value(), plain + offsets[thread_id()]);
  if (is_listed && cell.column.kind == FLOAT)  // NaN is no bound
    is_listed = cell.value().as_float() == cell.value().as_float();
  for (int side = 0; side < 2; side++)
    compete(cell, is_listed, side, extremes + 2 * cell.index + side);
}
