// Gathering, joining, measuring and hashing whole rows. See cuda/rows.py.
#include "lanes.cuh"

extern "C" __global__ void locate_rows(Lane lane, const Index* rows, Index size, Index* addresses,
                                       Index* lengths) {
  Index i = thread_id();
  if (i >= size) return;
  Bytes row = lane[rows[i]];
  addresses[i] = Index(row.at), lengths[i] = row.size;
}

// Spans of bytes, and where each goes when they are laid end to end, with `between` after it.
struct Gather {
  Index origin;  // the address that the starts count from
  const Index *starts, *offsets;
  Index spans;
  Bytes between;
};

constexpr int GATHER_WORDS = 16;  // for each thread, as in cuda/arrays.py

// A thread makes whole words of the result, so long spans are shared out like short ones.
extern "C" __global__ void gather_spans(Gather from, Index size, u64* gathered) {
  auto span_at = [&](Index place, Index low, Index high) {
    return partition_point(low, high, [&](Index span) { return from.offsets[span + 1] <= place; });
  };
  // The block looks for its first and last span among all, and each thread only between those.
  __shared__ Index ends[2];
  Index block_bytes = 8 * GATHER_WORDS * blockDim.x, first = blockIdx.x * block_bytes;
  Index stop = min(first + block_bytes, size);
  if (threadIdx.x < 2) ends[threadIdx.x] = span_at(threadIdx.x ? stop - 1 : first, 0, from.spans);
  __syncthreads();

  Index span = ends[0];
  for (Index begin = first + 8 * threadIdx.x; begin < stop; begin += 8 * blockDim.x) {
    u64 word = 0;
    for (Index place = begin; place < min(begin + 8, stop);) {
      if (from.offsets[span + 1] <= place && from.offsets[++span + 1] <= place)
        span = span_at(place, span + 1, ends[1]);
      Index start = from.offsets[span], end = from.offsets[span + 1] - from.between.size;
      Bytes own{(const u8*)(from.origin + from.starts[span]), end - start};
      Bytes rest = place < end ? own.from(place - start) : from.between.from(place - end);
      word |= rest.word() << 8 * (place - begin);
      place += rest.size;
    }
    gathered[begin / 8] = word;
  }
}

// Piece p has the rows from first_rows[p] on, and its offsets move by shifts[p].
extern "C" __global__ void join_offsets(const Index* const* offsets, const Index* first_rows,
                                        const Index* shifts, Index pieces, Index size,
                                        Index* joined) {
  Index row = thread_id();
  if (row > size) return;
  Index piece = rank_of(first_rows, 0, pieces, row, true) - 1;
  joined[row] = offsets[piece][row - first_rows[piece]] + shifts[piece];
}

// Without `rows`, all rows are taken in their order.
extern "C" __global__ void measure_rows(const Lane* lanes, Index count, const Index* rows,
                                        Index size, Index extra, Index* sizes) {
  Index i = thread_id();
  if (i >= size) return;
  Index total = extra;
  for (Index lane = 0; lane < count; lane++) total += lanes[lane][rows ? rows[i] : i].size;
  sizes[i] = total;
}

// One word's part in its row's hash. That of a zero is zero, as for a lane that is not stored.
__device__ inline u64 hash_term(u64 word, Index lane, Index place) {
  u64 term = (word ^ word >> 32) * ((2 * ((lane << 40) + place) + 1) * 0x9E3779B97F4A7C15ull);
  return (term ^ term >> 32) * 0xD6E8FEB86659FD93ull;
}

// Reports the Fingerprint of devices/rows.py. A `team` of threads hashes each row.
extern "C" __global__ void fingerprint(const Lane* lanes, Index count, const Index* rows,
                                       Index size, Index team, u64* report) {
  Index teams = Index(gridDim.x) * blockDim.x / team, member = thread_id() % team;
  u64 total = 0;
  for (Index first = 0; first < size; first += teams) {
    Index i = first + thread_id() / team;
    u64 sum = 0;
    for (Index lane = 0; lane < count && i < size; lane++) {
      if (!lanes[lane].data) continue;
      Bytes row = lanes[lane][rows ? rows[i] : i];
      for (Index place = 8 * member; place < row.size; place += 8 * team)
        sum += hash_term(row.from(place).word(), lane, place);
      if (member == 0 && lanes[lane].offsets) sum += hash_term(row.size, lane, 1);
    }
    u64 hash = scramble(team_reduce(sum, Plus{}, team));
    if (member || i >= size) continue;
    total += hash;
    if (i == 0) report[1] = hash;
    if (i == size - 1) report[2] = hash;
  }
  total = team_reduce(total, Plus{});
  if (lane_id() == 0) atomicAdd(report, total);
}
