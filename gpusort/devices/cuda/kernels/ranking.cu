// The rounds of words/ranking.py, all but their sorts. cpu/ties.py does the same.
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
  u8* differs;  // from the row before
};

// Reports the least ordinal, inverted, and the greatest.
extern "C" __global__ void find_bounds(Field field, Index size, u64* report) {
  u64 low = ~0ull, high = 0;
  stream<8>(size, [=](Index row) { return field.bits(row); }, [&](Index, u64 bits) {
    u64 ordinal = field.ordinal(bits);
    low = Lesser{}(low, ordinal), high = Greater{}(high, ordinal);
  });
  low = team_reduce(low, Lesser{}), high = team_reduce(high, Greater{});
  if (lane_id() == 0) atomicMax(report, ~low), atomicMax(report + 1, high);
}

// The Digits of devices/ties.py.
struct Digits {
  u64 low, step;
  Index shift, bits;
};

// `positions` are the values that travel with the words, and say afterwards how they have moved.
extern "C" __global__ void append_digits(Ties ties, Field field, Digits digits, const u64* so_far,
                                         u64* words, u32* positions) {
  Index i = thread_id();
  if (i >= ties.size) return;
  u64 number = field.ordinal(field.bits(ties.row(i))) - digits.low;
  if (digits.step > 1) number /= digits.step;
  number = number >> digits.shift & ~0ull >> (64 - digits.bits);
  words[i] = so_far && digits.bits < 64 ? so_far[i] << digits.bits | number : number;
  positions[i] = i;
}

extern "C" __global__ void string_words(Ties ties, Field field, Index count, u64* words,
                                        u32* positions) {
  Index i = thread_id();
  if (i >= ties.size) return;
  Bytes rest = field.bytes(ties.row(i)).from(ties.depth(i));
  Index bits = 8 * count + LENGTH_BITS;
  u64 word = reversed(rest.word()) >> (64 - 8 * count) << LENGTH_BITS | min(rest.size, count + 1);
  if (field.flip) word ^= (1ull << bits) - 1;
  words[i] = ties.group(i) << bits | word;
  positions[i] = i;
}

// Without the sorted `words`, no ties are noted.
extern "C" __global__ void move_rows(Ties ties, const u64* words, const u32* positions,
                                     Order order) {
  Index i = thread_id();
  if (i >= ties.size) return;
  order.rows[ties.place(i)] = ties.row(positions[i]);
  if (words) order.differs[ties.place(i)] = i == 0 || words[i] != words[i - 1];
}

__device__ inline bool ends_group(Ties ties, Order order, Index i) {
  return i + 1 == ties.size || order.differs[ties.place(i + 1)];
}

// Where bytes were `passed`, a group is also settled once its strings have ended.
extern "C" __global__ void mark_tied(Ties ties, Order order, Field field, Index passed,
                                     u64* is_tied) {
  Index i = thread_id();
  if (i >= ties.size) return;
  Index place = ties.place(i);
  bool is_alone = order.differs[place] && ends_group(ties, order, i);
  is_tied[i] =
      !is_alone && (!passed || field.bytes(order.rows[place]).size > ties.depth(i) + passed);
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
extern "C" __global__ void find_shared(Ties ties, Field field, Index* shared) {
  Index i = thread_id();
  if (i == 0 || i >= ties.size || ties.groups[i] != ties.groups[i - 1]) return;
  Bytes a = field.bytes(ties.rows[i]), b = field.bytes(ties.rows[i - 1]);
  Index depth = ties.depths[i], *known = shared + ties.groups[i];
  Index end = min(min(a.size, b.size), min(2 * depth + 32, *known));
  while (depth < end && a.at[depth] == b.at[depth]) depth++;
  if (depth < *known) atomicMin(known, depth);
}

extern "C" __global__ void skip_shared(Ties ties, const Index* shared) {
  if (Index i = thread_id(); i < ties.size) ties.depths[i] = shared[ties.groups[i]];
}
