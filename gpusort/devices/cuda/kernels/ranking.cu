// The rounds of engine/ranking.py, all but their argsorts. engine/host_ties.py does the same.
#include "fields.cuh"

constexpr int LENGTH_BITS = 4;

// All rows, before the first round, need no arrays.
struct Ties {
  Index size;
  Index *places, *rows;
  u64* groups;
  Index* depths;

  __device__ Index place(Index i) const { return places ? places[i] : i; }
  __device__ Index row(Index i) const { return rows ? rows[i] : i; }
  __device__ u64 group(Index i) const { return groups ? groups[i] : 0; }
  __device__ Index depth(Index i) const { return depths ? depths[i] : 0; }
};

struct Order {
  Index* rows;
  u64* differs;  // from the row before
};

// Reports the least ordinal, inverted, and the greatest.
extern "C" __global__ void find_bounds(Numbers numbers, Index size, u64* report) {
  u64 low = ~0ull, high = 0;
  stream<8>(size, [=](Index row) { return numbers.bits(row); }, [&](Index row, u64 key) {
    if (numbers.is_absent(row)) return;
    low = Lesser{}(low, numbers.ordinal(key));
    high = Greater{}(high, numbers.ordinal(key));
  });
  low = team_reduce(low, Lesser{}), high = team_reduce(high, Greater{});
  if (lane_id() == 0) atomicMax(report, ~low), atomicMax(report + 1, high);
}

// Values, NaN or NaT, and nulls.
extern "C" __global__ void rank_absences(Numbers numbers, Index size, u8* ranks) {
  if (Index row = thread_id(); row < size)
    ranks[row] = numbers.is_absent(row) ? 2 : numbers.is_missing(numbers.bits(row));
}

extern "C" __global__ void append_digits(Ties ties, Numbers numbers, Index shift, Index bits,
                                         const u64* so_far, u64* words) {
  Index i = thread_id();
  if (i >= ties.size) return;
  u64 own = numbers.digits(ties.row(i)) >> shift & ~0ull >> (64 - bits);
  words[i] = so_far && bits < 64 ? so_far[i] << bits | own : own;
}

extern "C" __global__ void string_words(Ties ties, Strings strings, Index count, u64* words) {
  Index i = thread_id();
  if (i >= ties.size) return;
  Index row = ties.row(i), depth = ties.depth(i), bits = 8 * count + LENGTH_BITS;
  Index left = min(strings.lengths[row] - depth, count + 1);
  const u8* bytes = strings.data + strings.starts[row] + depth;
  u64 word = 0;
  for (int q = 0; q < count; q++) word = word << 8 | (q < left ? bytes[q] : 0);
  word = word << LENGTH_BITS | left;
  if (strings.descends(row)) word ^= (1ull << bits) - 1;
  words[i] = ties.group(i) << bits | word;
}

// Without `words`, no ties are noted.
extern "C" __global__ void move_rows(Ties ties, const Index* moves, const u64* words, Order order) {
  Index i = thread_id();
  if (i >= ties.size) return;
  order.rows[ties.place(i)] = ties.row(moves[i]);
  if (words) order.differs[ties.place(i)] = i == 0 || words[moves[i]] != words[moves[i - 1]];
}

__device__ inline bool ends_group(Ties ties, Order order, Index i) {
  return i + 1 == ties.size || order.differs[ties.place(i + 1)];
}

// With `lengths`, a group is settled once its strings have ended.
extern "C" __global__ void mark_tied(Ties ties, Order order, const Index* lengths, Index passed,
                                     u64* is_tied) {
  Index i = thread_id();
  if (i >= ties.size) return;
  Index place = ties.place(i);
  bool is_alone = order.differs[place] && ends_group(ties, order, i);
  is_tied[i] = !is_alone && (!lengths || lengths[order.rows[place]] > ties.depth(i) + passed);
}

// The groups' numbers are then the sums of their ends.
extern "C" __global__ void keep_tied(Ties ties, Order order, const Index* kept, Index passed,
                                     Ties tied) {
  Index j = thread_id();
  if (j >= tied.size) return;
  Index i = kept[j], place = ties.place(i);
  tied.places[j] = place;
  tied.rows[j] = order.rows[place];
  tied.groups[j] = ends_group(ties, order, i);
  tied.depths[j] = ties.depth(i) + passed;
}

// Lowers each group's `shared` to the depth at which two neighbours in it part.
extern "C" __global__ void find_shared(Ties ties, Strings strings, Index* shared) {
  Index i = thread_id();
  if (i == 0 || i >= ties.size || ties.groups[i] != ties.groups[i - 1]) return;
  Index own = ties.rows[i], other = ties.rows[i - 1], depth = ties.depths[i];
  Index* known = shared + ties.groups[i];
  Index end = min(min(strings.lengths[own], strings.lengths[other]), min(2 * depth + 32, *known));
  const u8 *a = strings.data + strings.starts[own], *b = strings.data + strings.starts[other];
  while (depth < end && a[depth] == b[depth]) depth++;
  if (depth < *known) atomicMin(known, depth);
}

extern "C" __global__ void skip_shared(Ties ties, const Index* shared) {
  if (Index i = thread_id(); i < ties.size) ties.depths[i] = shared[ties.groups[i]];
}
