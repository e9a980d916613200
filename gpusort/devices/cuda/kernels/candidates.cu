// The rows that do not come after a given one. See resident/candidates.py.
#include "fields.cuh"

// One of the two. A list of fields ends with one that is neither.
struct Field {
  Numbers numbers;
  Strings strings;
};

template <class T>
__device__ int compare(T a, T b) {
  return (a > b) - (a < b);
}

__device__ int compare_strings(const Strings& strings, Index row, Index other) {
  const u8 *a = strings.data + strings.starts[row], *b = strings.data + strings.starts[other];
  Index length = strings.lengths[row], other_length = strings.lengths[other], shared = 0;
  Index shorter = min(length, other_length);
  while (shared < shorter && a[shared] == b[shared]) shared++;
  int order = shared < shorter ? compare(a[shared], b[shared]) : compare(length, other_length);
  return strings.descends(row) ? -order : order;
}

__device__ __noinline__ bool follows(const Field* field, Index row, Index pivot) {
  for (; field->numbers.values || field->strings.starts; field++) {
    int order = field->numbers.values
                    ? compare(field->numbers.digits(row), field->numbers.digits(pivot))
                    : compare_strings(field->strings, row, pivot);
    if (order) return order > 0;
  }
  return row > pivot;
}

// Thread i offers a row to kept[i % groups], which ends as the first of its offers, or the last.
// Each begins as one of them. Without `rows`, the offers are every `step`-th row.
extern "C" __global__ void keep_extremes(const Field* fields, const Index* rows, Index size,
                                         Index step, Index keeps_last, Index groups, u64* kept) {
  Index i = thread_id();
  if (i >= size) return;
  u64 row = rows ? rows[i] : i * step, *place = kept + i % groups;
  for (u64 held = __ldcg(place); held != row && follows(fields, row, held) == keeps_last;) {
    u64 found = atomicCAS(place, held, row);
    held = found == held ? row : found;
  }
}

// Sets a bit for each such row, and counts those of each word. Both begin as zeros.
extern "C" __global__ void __launch_bounds__(STREAM_THREADS)
mark_up_to(Field first, const Field* fields, Index size, const Index* pivot_at, u64* marks,
           u64* counts) {
  // Leading digits settle nearly every row, at the speed at which they can be read.
  Numbers lead = first.numbers;
  Index pivot = *pivot_at;
  u64 bound = lead.values ? lead.digits(pivot) : 0;
  auto load = [=](Index row) { return lead.values ? lead.bits(row) : 0; };
  stream<8>(size, load, [&](Index row, u64 key) {
    if ((lead.values && lead.digits(row, key) > bound) || follows(fields, row, pivot)) return;
    atomicOr(marks + row / 64, 1ull << row % 64);
    atomicAdd(counts + row / 64, 1);
  });
}

extern "C" __global__ void list_marks(const u64* marks, Index size, const Index* offsets,
                                      Index* rows, Index room) {
  Index i = thread_id();
  if (i >= size || offsets[i + 1] > room) return;
  for (u64 left = marks[i], done = 0; left; left &= left - 1)
    rows[offsets[i] + done++] = 64 * i + __ffsll(left) - 1;
}
