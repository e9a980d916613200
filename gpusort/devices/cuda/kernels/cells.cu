// Reads cells as plain numbers and dates. text/plain.py says how, and does the same.
#include "dates.cuh"
#include "lanes.cuh"
#include "text.cuh"

constexpr Index ONE = 1'000'000'000'000'000'000;

enum Kind { NOTHING, NUMBER, DATE, OTHER };
enum Mark { POINT = 1, COMMA = 2, NO_THOUSANDS = 4 };

struct Number {
  Index whole;
  Fraction fraction;
  u64 marks;
};

// As in text/plain.py, but that the years of two digits take two words.
struct Evidence {
  u64 counts[OTHER + 1], marks, places, date_marks, short_years[2];
};

__device__ bool read_number(Cursor cell, Number& number) {
  bool is_negative = !cell.take('+') && cell.take('-');
  Fraction& fraction = number.fraction;
  if ((number.whole = cell.take_digits(1, PLACES)) < 0) return false;
  if ((number.marks = cell.take('.') ? POINT : cell.take(',') ? COMMA : 0)) {
    if (!cell.take_fraction(PLACES, fraction)) return false;
    if (fraction.places != 3) number.marks |= NO_THOUSANDS;
  }
  if (is_negative) number.whole = -number.whole - (fraction.value > 0);
  if (is_negative && fraction.value) fraction.value = ONE - fraction.value;
  return cell.is_done();
}

// Only a number or a date sets `whole` and `fraction`, and leaves its marks.
__device__ Kind read_cell(Cursor cell, DateRules rules, Index& whole, Fraction& fraction,
                          Evidence& seen) {
  cell.trim([](u8 c) { return is_ascii_space(c); });
  Cursor word = cell;
  word.take("null", 32) || word.take("na", 32) || word.take("n/a", 32);
  if (word.is_done()) return NOTHING;
  if (Number number = {}; read_number(cell, number)) {
    whole = number.whole, fraction = number.fraction, seen.marks |= number.marks;
    return NUMBER;
  }
  if (Date date; read_date(cell, rules, date)) {
    whole = date.seconds, fraction = date.fraction, seen.date_marks |= date.marks;
    if (date.short_year >= 0)
      seen.short_years[date.short_year / 64] |= 1ull << date.short_year % 64;
    return DATE;
  }
  return OTHER;
}

extern "C" __global__ void read_cells(Lane cells, Index size, DateRules rules, u8* nulls,
                                      Index* wholes, Index* fractions, Evidence* report) {
  Evidence seen = {};
  for (Index i = thread_id(); i < size; i += Index(gridDim.x) * blockDim.x) {
    Index whole = 0;
    Fraction fraction = {};
    Kind kind = read_cell(Cursor(cells[i].at, cells[i].size), rules, whole, fraction, seen);
    wholes[i] = whole, fractions[i] = fraction.value, nulls[i] = kind == NOTHING;
    seen.counts[kind]++, seen.places = Greater{}(seen.places, fraction.places);
  }
  for (u64& count : seen.counts) count = team_reduce(count, Plus{});
  for (u64& years : seen.short_years) years = team_reduce(years, Union{});
  seen.marks = team_reduce(seen.marks, Union{});
  seen.date_marks = team_reduce(seen.date_marks, Union{});
  seen.places = team_reduce(seen.places, Greater{});
  if (lane_id()) return;
  for (int kind = 0; kind <= OTHER; kind++) atomicAdd(&report->counts[kind], seen.counts[kind]);
  for (int half = 0; half < 2; half++) note(&report->short_years[half], seen.short_years[half]);
  note(&report->marks, seen.marks), note(&report->date_marks, seen.date_marks);
  atomicMax(&report->places, seen.places);
}

// How often each wanted byte occurs between each two borders of a text, which is aligned and has
// room for a whole last word. A block takes one tile, and in turn each span that reaches into it.
extern "C" __global__ void count_bytes(const u64* text, const Index* borders, Index spans,
                                       const u8* wanted, Index wanted_count, u64* totals) {
  constexpr int WARPS = STREAM_THREADS / WARP;
  constexpr Index TILE = 1 << 18;
  static_assert(STREAM_THREADS == 256, "each thread clears the counts of one byte");
  __shared__ u32 counts[WARPS][256];  // apart for each warp, since few bytes make most of a text
  u32* own = counts[threadIdx.x / WARP];
  Index tile = blockIdx.x * TILE;
  Index span = partition_point(Index(0), spans, [=](Index i) { return borders[i + 1] <= tile; });
  for (; span < spans && borders[span] < tile + TILE; span++) {
    Index start = Greater{}(borders[span], tile), stop = Lesser{}(borders[span + 1], tile + TILE);
    Index first = start / 8;
    for (int warp = 0; warp < WARPS; warp++) counts[warp][threadIdx.x] = 0;
    __syncthreads();
    auto load = [=](Index i) { return text[first + i]; };
    stream_block<STREAM_THREADS, 4>((stop + 7) / 8 - first, 0, 1, load, [=](Index i, u64 bytes) {
      for (int q = 0; q < 8; q++)
        if (Index at = 8 * (first + i) + q; at >= start && at < stop)
          atomicAdd(&own[u8(bytes >> 8 * q)], 1u);
    });
    __syncthreads();
    for (Index k = threadIdx.x; k < wanted_count; k += STREAM_THREADS) {
      u64 total = 0;
      for (int warp = 0; warp < WARPS; warp++) total += counts[warp][wanted[k]];
      if (total) atomicAdd(&totals[span * wanted_count + k], total);
    }
    __syncthreads();
  }
}
