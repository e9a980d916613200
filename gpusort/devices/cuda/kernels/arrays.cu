// Sums, selections and gathers of flat arrays. See cuda/arrays.py.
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
