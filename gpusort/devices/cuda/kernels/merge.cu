// Merging up to 16 sorted pieces in one pass, reading each where it lies.
// Rows are ordered by (word, piece, position).
#include "pieces.cuh"
#include "tile_bins.cuh"
#include "tile_merge.cuh"

// As rank_of, but quick if the rank is close to `guess`, which is in [low - 1, high].
__device__ Index rank_near(const Word* words, Index low, Index high, Index guess, Word pivot,
                           bool after_ties) {
  // Among alike pieces, a guess is off by about the root of its way from the window's nearer end.
  for (Index reach = 4 + 4 * sqrtf(max(0ll, min(guess - low, high - guess)));; reach *= 8) {
    Index from = max(low, guess - reach), to = min(high, guess + reach);
    Index rank = rank_of(words, from, to, pivot, after_ties);
    if ((from < rank || from == low) && (rank < to || to == high)) return rank;
  }
}

constexpr int MEAN_ROUNDS = 3;

// The rows of the merge that a device wants, in `parts` equal parts.
struct Share {
  Index first_row, rows, parts;
};

// Finds the last border of the parts and every `stride`-th, each to within `slack` rows.
// cuts[i * count + j] becomes the number of rows of piece j that come before part i. If an earlier
// launch has found exact borders, at `known_stride`, the search starts from those.
//
// A team of `lanes` lanes finds one border, each lane minding a window [low, high) of one piece.
// A pivot is ranked in all of them, and one side of each is dropped. At first it is the mean of
// the words that the lanes aim at, which comes closer than any one of them. Later, or where those
// tie, it is that of the widest window, which gets to the end whatever the words.
extern "C" __global__ void find_cuts(const __grid_constant__ Pieces pieces, Index count,
                                     Index lanes, Share share, Index stride, Index known_stride,
                                     Index slack, Index* cuts) {
  auto team_sum = [=](Index x) { return team_reduce(x, Plus{}, lanes); };
  Index team = thread_id() / lanes, border = min(team * stride, share.parts);
  Index rank = share.first_row + share.rows * border / share.parts;
  int piece = threadIdx.x % int(lanes);
  const Word* words = pieces.words[piece];
  Index low = 0, high = pieces.sizes[piece];
  bool is_wanted = piece < count && team * stride < share.parts + stride;
  if (known_stride && piece < count) {
    Index known = border - border % known_stride;
    Index from = cuts[known * count + piece];
    Index to = cuts[min(known + known_stride, share.parts) * count + piece];
    low = min(from, to), high = max(from, to);  // in order, unless a piece is not sorted
    is_wanted = known < border && border < share.parts;
  }

  for (int round = 0;; round++) {
    Index short_by = rank - team_sum(low), over_by = team_sum(high) - rank;
    bool found = min(short_by, over_by) <= slack;
    if (__all_sync(ALL_LANES, found)) {
      if (is_wanted) cuts[border * count + piece] = short_by <= over_by ? low : high;
      return;
    }
    // Pieces are usually alike, and then aiming takes two rounds. Halving bounds the rest.
    bool halves = found || (round > 3 && round % 2);
    double aim = halves ? 0.5 : double(short_by) / double(short_by + over_by);
    int home = team_reduce((high - low) * MAX_PIECES + piece, Greater{}, lanes) % MAX_PIECES;
    Index before = min(low + Index(aim * (high - low)), high - 1);
    bool is_open = !found && low < high;
    u64 aimed = is_open ? words[before] : 0, pivot = __shfl_sync(ALL_LANES, aimed, home, lanes);
    if (round < MEAN_ROUNDS) {
      u64 least = team_reduce(is_open ? aimed : ~0ull, Lesser{}, lanes);
      int open = team_reduce(int(is_open), Plus{}, lanes);
      u64 above = team_reduce(is_open ? (aimed - least) / open : 0, Plus{}, lanes);
      if (above) pivot = least + above, home = MAX_PIECES;
    }
    if (!found && piece != home) before = rank_near(words, low, high, before, pivot, piece < home);
    bool is_left = team_sum(before) < rank;
    if (found) continue;
    if (is_left) low = before + (piece == home);
    else high = before;
  }
}

// Merges the rows between two neighbouring cuts.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
merge_tiles(const __grid_constant__ Pieces pieces, Index count, const Index* __restrict__ cuts,
            Index first_row, Word* merged_words, Value* merged_values) {
  // Piece j fills the tile from starts[j] on, and the tile's place i comes from words[j][i].
  __shared__ int starts[MAX_PIECES + 1];
  __shared__ const Word* words[MAX_PIECES];
  __shared__ const Value* values[MAX_PIECES];
  __shared__ Index rows_before;
  Tile& tile = shared_memory<Tile>();
  int lane = lane_id();
  if (threadIdx.x < WARP) {
    Index from = lane < count ? cuts[blockIdx.x * count + lane] : 0;
    Index to = lane < count ? cuts[(blockIdx.x + 1) * count + lane] : 0;
    // Cuts cross only if a piece is not sorted. Leave that to verification, and stay in bounds.
    int length = __any_sync(ALL_LANES, to < from) ? 0 : to - from;
    int start = warp_running_sum(length) - length;
    Index before = team_reduce(from, Plus{});
    if (lane == 0) rows_before = before - first_row;
    if (lane <= MAX_PIECES) starts[lane] = start;
    if (lane < MAX_PIECES) {
      words[lane] = pieces.words[lane] + from - start;
      values[lane] = pieces.values[lane] + from - start;
    }
  }
  clear_bins(tile);
  __syncthreads();
  int size = starts[MAX_PIECES];
  Output output{merged_words + rows_before, merged_values + rows_before};
  auto piece_at = [&](int place) {
    return partition_point(0, MAX_PIECES, [&](int j) { return starts[j + 1] <= place; });
  };

  Word low = ~Word(0), high = 0;
  if (lane < MAX_PIECES && starts[lane] < starts[lane + 1])
    low = words[lane][starts[lane]], high = words[lane][starts[lane + 1] - 1];
  Word held[ITEMS];
  Value carried[ITEMS];
  int piece = piece_at(origin_of(0));
#pragma unroll
  for (int q = 0; q < ITEMS; q++) {
    if (origin_of(q) >= size) continue;
    while (starts[piece + 1] <= origin_of(q)) piece++;
    held[q] = words[piece][origin_of(q)];
    if (HAS_VALUES) carried[q] = values[piece][origin_of(q)];
  }
#pragma unroll
  for (int q = 0; q < ITEMS; q++)
    if (HAS_VALUES && origin_of(q) < size) tile.values[origin_of(q)] = carried[q];
  low = team_reduce(low, Lesser{}), high = team_reduce(high, Greater{});
  if (low < high && sort_by_bins(tile, held, size, low, high, output)) return;

  lay_out(tile, held, size);
  if (low < high)
    merge_pieces(tile, size, count, piece_at(threadIdx.x * ITEMS),
                 [&](int j) { return starts[min(j, MAX_PIECES)]; });
  output.put_all(tile, size);
}
