// Picking some rows of an array: the first few, or the first of each key. See cuda/picks.py.
// Rows are ordered by (word, row).
#include "keys.cuh"

constexpr int DEPTH = 8;

struct Pair {
  Word word;
  Value row;

  __device__ bool operator<=(Pair other) const {
    return word < other.word || (word == other.word && row <= other.row);
  }
};

struct Run {
  Word* words;
  Value* rows;
  Index size;

  __device__ Pair operator[](Index i) const { return {words[i], rows[i]}; }
  __device__ void put(Index i, Pair pair) const { words[i] = pair.word, rows[i] = pair.row; }
};

__device__ Pair pair_of(const Codec& codec, Bits stored, Index row) {
  return {codec.encode(codec.type.native(stored)), Value(row)};
}

extern "C" __global__ void sample(const Bits* bits, Codec codec, Index step, Run drawn) {
  if (Index i = thread_id(); i < drawn.size) drawn.put(i, pair_of(codec, bits[i * step], i * step));
}

// A bit for each row. Each warp looks after one stretch of the rows, and counts its ones.
struct Marks {
  u32* bits;
  Index* counts;
  Index size, stretch;  // a stretch is a multiple of WARP * DEPTH

  __device__ Index warp() const { return thread_id() / WARP; }
  __device__ Index begin() const { return warp() * stretch; }
  __device__ Index end() const { return min(begin() + stretch, size); }

  // Marks each row i for which is_kept(i, load(i)), and adds them to *total.
  template <class Load, class IsKept>
  __device__ void mark(u64* total, Load load, IsKept is_kept) const {
    Index count = 0;
    for (Index base = begin(); base < end(); base += WARP * DEPTH) {
      Index first = base + lane_id();
      decltype(load(0)) loaded[DEPTH];
#pragma unroll
      for (int q = 0; q < DEPTH; q++) loaded[q] = load(min(first + q * WARP, size - 1));
      u32 own = 0;
#pragma unroll
      for (int q = 0; q < DEPTH; q++) {
        Index i = first + q * WARP;
        u32 votes = __ballot_sync(ALL_LANES, i < size && is_kept(i, loaded[q]));
        count += __popc(votes);
        if (lane_id() == q) own = votes;
      }
      if (lane_id() < DEPTH) bits[base / WARP + lane_id()] = own;
    }
    if (lane_id() != 0) return;
    counts[warp()] = count;
    if (count) atomicAdd(total, count);
  }

  // Calls put(place, i) for each marked row i, where `place` counts the marked rows before it.
  template <class Put>
  __device__ void list(Put put) const {
    Index before = 0;
    for (Index earlier = lane_id(); earlier < warp(); earlier += WARP) before += counts[earlier];
    before = team_reduce(before, Plus{});
    for (Index base = begin(); base < end(); base += WARP * WARP) {
      Index first = base + lane_id() * WARP;
      u32 left = first < end() ? bits[first / WARP] : 0;
      int through = warp_running_sum(__popc(left));
      for (Index place = before + through - __popc(left); left; left &= left - 1)
        put(place++, first + __ffs(left) - 1);
      before += __shfl_sync(ALL_LANES, through, WARP - 1);
    }
  }
};

// Marks the keys that do not come after the last row of `bound`.
extern "C" __global__ void mark_until(const Bits* __restrict__ bits, Codec codec, Run bound,
                                      Marks marks, u64* total) {
  Pair last = bound[bound.size - 1];
  marks.mark(total, [=](Index i) { return bits[i]; },
             [&](Index i, Bits stored) { return pair_of(codec, stored, i) <= last; });
}

extern "C" __global__ void list_keys(const Bits* bits, Codec codec, Marks marks, Run kept) {
  marks.list([&](Index place, Index i) { kept.put(place, pair_of(codec, bits[i], i)); });
}

// Marks the first row of each word in a sorted run.
extern "C" __global__ void mark_distinct(Run run, Marks marks, u64* total) {
  marks.mark(total, [=](Index i) { return i == 0 || run.words[i] != run.words[i - 1]; },
             [](Index, bool is_first) { return is_first; });
}

extern "C" __global__ void list_rows(Run run, Marks marks, Run kept) {
  marks.list([&](Index place, Index i) { kept.put(place, run[i]); });
}

// Holds the picks against the input, as PickPrimitives.gather says, and writes their keys or rows.
extern "C" __global__ void __launch_bounds__(STREAM_THREADS)
gather_picks(const Bits* __restrict__ bits, Index size, Codec codec, Run picks, Index is_unique,
             Index is_cut, Bits* keys, u64* rows, u64* total_faults) {
  u32 faults = 0;
  stream<1>(picks.size, [=](Index j) { return picks[j]; }, [&](Index j, Pair pick) {
    Bits stored = bits[min(Index(pick.row), size - 1)];
    faults += pick.row >= size || pair_of(codec, stored, pick.row).word != pick.word;
    if (j) faults += is_unique ? pick.word <= picks.words[j - 1] : pick <= picks[j - 1];
    if (keys) keys[j] = stored;
    else rows[j] = pick.row;
  });

  Pair last = picks[picks.size - 1];
  stream<DEPTH>(size, [=](Index i) { return bits[i]; }, [&](Index i, Bits stored) {
    Pair own = pair_of(codec, stored, i);
    if (is_cut && !(own <= last)) return;
    Index j = partition_point(Index(0), picks.size, [&](Index k) { return picks[k] <= own; }) - 1;
    faults += j < 0 || picks.words[j] != own.word || (!is_unique && picks.rows[j] != own.row);
  });
  if (faults) atomicAdd(total_faults, faults);
}
