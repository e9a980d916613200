// Sums, selections and gathers: what moves whole rows about. See resident/arrays.py.
#include "scan.cuh"

extern "C" __global__ void add_up(u64* values, Index size, u64* carries, Index writes) {
  scan_stretch(values, size, carries, writes, 0, Plus{});
}

extern "C" __global__ void sequence(Index* values, Index size, Index first, Index step) {
  if (Index i = thread_id(); i < size) values[i] = first + i * step;
}

// `sums` are those of zeros and ones.
extern "C" __global__ void list_ones(const Index* sums, Index size, Index* places) {
  if (Index i = thread_id(); i < size && sums[i + 1] != sums[i]) places[sums[i]] = i;
}

extern "C" __global__ void subtract(const Index* stops, const Index* starts, Index size,
                                    Index less, Index* lengths) {
  if (Index i = thread_id(); i < size) lengths[i] = stops[i] - (starts ? starts[i] : 0) - less;
}

extern "C" __global__ void overwrite(Index* values, Index size, Index value, const u8* where) {
  if (Index i = thread_id(); i < size && where[i]) values[i] = value;
}

extern "C" __global__ void widen(const int* codes, Index size, Index* rows) {
  if (Index i = thread_id(); i < size) rows[i] = codes[i];
}

// A thread copies one `unit` of a row's `units`.
extern "C" __global__ void take(const void* values, Index unit, Index units, const Index* rows,
                                Index size, void* taken) {
  Index i = thread_id();
  if (i >= size * units) return;
  Index source = units == 1 ? rows[i] : rows[i / units] * units + i % units;
  auto copy = [=](auto word) { ((decltype(word)*)taken)[i] = ((decltype(word)*)values)[source]; };
  if (unit == 8) copy(u64());
  else if (unit == 4) copy(u32());
  else if (unit == 2) copy(u16());
  else copy(u8());
}

// Rows of bytes, and where each goes when they are laid end to end, with `between` after it.
struct Packing {
  const u8* data;
  const Index *starts, *offsets;
  Index rows;
  const u8* between;
  Index between_size;
};

// A thread makes 16 bytes of the result, so long rows are shared like short ones. `packed` begins
// at byte `first`, and has room for a whole last vector.
extern "C" __global__ void pack(Packing from, Index first, Index size, uint4* packed) {
  Index begin = first + 16 * thread_id(), end = min(begin + 16, first + size);
  if (begin >= end) return;
  Index row = -1, row_end = 0, bytes_end = 0;
  const u8* shifted = nullptr;
  u32 words[4] = {};
#pragma unroll
  for (int q = 0; q < 16; q++) {
    Index at = begin + q;
    if (at >= end) break;
    if (at >= row_end) {
      auto ends_before = [&](Index r) { return from.offsets[r + 1] <= at; };
      if (ends_before(++row)) row = partition_point(row + 1, from.rows, ends_before);
      row_end = from.offsets[row + 1];
      bytes_end = row_end - from.between_size;
      shifted = from.data + from.starts[row] - from.offsets[row];
    }
    words[q / 4] |= u32(at < bytes_end ? shifted[at] : from.between[at - bytes_end]) << q % 4 * 8;
  }
  packed[thread_id()] = {words[0], words[1], words[2], words[3]};
}

// Codes into each chunk's own dictionary become codes into the joined one. Chunk c begins at row
// first_rows[c], and its new codes at new_codes[first_codes[c]].
extern "C" __global__ void recode(int* codes, Index size, Index chunks, const Index* first_rows,
                                  const Index* first_codes, const int* new_codes) {
  Index i = thread_id();
  if (i >= size) return;
  codes[i] = new_codes[first_codes[rank_of(first_rows, 0, chunks, i, true) - 1] + codes[i]];
}
