// Finding the first few rows by comparisons alone. See resident/candidates.py.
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

// A list of rows, or else every `step`-th row. With a `count`, only so many of `room` are there.
struct Rows {
  Index* listed;
  Index step, room;
  u64* count;

  __device__ Index size() const { return count ? min(Index(*count), room) : room; }
  __device__ Index operator[](Index i) const { return listed ? listed[i] : i * step; }

  __device__ void append(Index row) const {
    if (Index place = atomicAdd(count, 1); place < room) listed[place] = row;
  }
};

constexpr u64 NO_ROW = ~0ull;

// Deals the rows into groups, and keeps the first of each, or the last. Each round of the deal
// begins at another group, so that a period in the data does not fill a group with late rows.
extern "C" __global__ void keep_extremes(const Field* fields, Rows rows, Index groups,
                                         Index keeps_last, u64* kept) {
  Index i = thread_id();
  if (i >= rows.size()) return;
  u64 row = rows[i], *place = kept + (i + scramble(i / groups) % groups) % groups;
  u64 held = __ldcg(place);
  while (held != row && (held == NO_ROW || follows(fields, row, held) == keeps_last)) {
    u64 found = atomicCAS(place, held, row);
    held = found == held ? row : found;
  }
}

// Chooses the rows that do not come after the pivot, in no order.
extern "C" __global__ void __launch_bounds__(STREAM_THREADS)
choose_up_to(Field first, const Field* fields, Index size, const Index* pivot_at, Rows chosen) {
  // Leading digits settle nearly every row, at the speed at which they can be read.
  Numbers lead = first.numbers;
  Index pivot = *pivot_at;
  u64 bound = lead.values ? lead.digits(pivot) : 0;
  auto load = [=](Index row) { return lead.values ? lead.bits(row) : 0; };
  stream<8>(size, load, [&](Index row, u64 key) {
    if (lead.values && lead.digits(row, key) > bound) return;
    if (!follows(fields, row, pivot)) chosen.append(row);
  });
}

// The same among some rows.
extern "C" __global__ void narrow(const Field* fields, Rows rows, const Index* pivot, Rows chosen) {
  if (Index i = thread_id(); i < rows.size() && !follows(fields, rows[i], *pivot))
    chosen.append(rows[i]);
}

// A warp counts the rows before one row, which is that row's place.
extern "C" __global__ void place_first(const Field* fields, Rows rows, Index limit, Index* first) {
  Index i = thread_id() / WARP, size = rows.size(), place = 0;
  if (i >= size) return;
  for (Index other = lane_id(); other - lane_id() < size && place < limit; other += WARP)
    place += __popc(__ballot_sync(ALL_LANES, other < size && follows(fields, rows[i], rows[other])));
  if (lane_id() == 0 && place < limit) first[place] = rows[i];
}

extern "C" __global__ void count_disorder(const Field* fields, Rows rows, u64* faults) {
  if (Index i = thread_id() + 1; i < rows.size() && !follows(fields, rows[i], rows[i - 1]))
    atomicAdd(faults, 1);
}
