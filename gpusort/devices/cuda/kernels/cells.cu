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
    if (date.short_year >= 0) seen.short_years[date.short_year / 64] |= 1ull << date.short_year % 64;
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

// How often each byte occurs in a text, which is aligned and has room for a whole last word.
extern "C" __global__ void count_bytes(const u64* text, Index size, u64* totals) {
  constexpr int WARPS = STREAM_THREADS / WARP;
  static_assert(STREAM_THREADS == 256, "each thread adds up the counts of one byte");
  __shared__ u32 counts[WARPS][256];  // apart for each warp, since few bytes make most of a text
  for (int warp = 0; warp < WARPS; warp++) counts[warp][threadIdx.x] = 0;
  __syncthreads();
  u32* own = counts[threadIdx.x / WARP];
  stream<4>((size + 7) / 8, [=](Index i) { return text[i]; }, [=](Index i, u64 bytes) {
    for (int q = 0; q < 8; q++)
      if (8 * i + q < size) atomicAdd(&own[u8(bytes >> 8 * q)], 1u);
  });
  __syncthreads();
  u64 total = 0;
  for (int warp = 0; warp < WARPS; warp++) total += counts[warp][threadIdx.x];
  if (total) atomicAdd(&totals[threadIdx.x], total);
}
