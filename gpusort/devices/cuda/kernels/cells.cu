// Reads cells as plain numbers and ISO dates. text/plain.py says how, and does the same.
#include "lanes.cuh"
#include "text.cuh"

constexpr int PLACES = 18;
constexpr Index ONE = 1'000'000'000'000'000'000, DAY = 86'400;

enum Kind { NOTHING, NUMBER, DATE, OTHER };
enum Mark { POINT = 1, COMMA = 2, NO_THOUSANDS = 4, TIME = 8 };

struct Value {
  Index whole, fraction;
  u64 places, marks;
};

// From `least` to `most` digits, or else -1.
__device__ Index take_digits(Cursor& cell, int least, int most) {
  Index number = 0, count = 0;
  for (; count < most && is_digit(cell.peek()); count++) number = 10 * number + *cell.at++ - '0';
  return count < least ? -1 : number;
}

__device__ bool take_fraction(Cursor& cell, int most, Value& value) {
  const u8* begin = cell.at;
  value.fraction = take_digits(cell, 1, most);
  value.places = cell.at - begin;
  for (int place = value.places; place < PLACES; place++) value.fraction *= 10;
  return value.places > 0;
}

__device__ bool read_number(Cursor cell, Value& value) {
  bool is_negative = !cell.take('+') && cell.take('-');
  if ((value.whole = take_digits(cell, 1, PLACES)) < 0) return false;
  if ((value.marks = cell.take('.') ? POINT : cell.take(',') ? COMMA : 0)) {
    if (!take_fraction(cell, PLACES, value)) return false;
    if (value.places != 3) value.marks |= NO_THOUSANDS;
  }
  if (is_negative) value.whole = -value.whole - (value.fraction > 0);
  if (is_negative && value.fraction) value.fraction = ONE - value.fraction;
  return cell.is_done();
}

// Two digits below `limit`.
__device__ bool take_pair(Cursor& cell, int limit, Index& number) {
  number = take_digits(cell, 2, 2);
  return number >= 0 && number < limit;
}

// Counted in years that begin in March, from long before year 0.
__device__ Index day_number(Index year, Index month, Index day) {
  year += 400 - (month < 3);
  return 365 * year + year / 4 - year / 100 + year / 400 + (153 * ((month + 9) % 12) + 2) / 5 + day;
}

__device__ bool read_date(Cursor cell, Value& value) {
  Index year = take_digits(cell, 4, 4), month, day, hour, minute, second = 0;
  if (year < 0 || !cell.take('-') || !take_pair(cell, 13, month)) return false;
  if (!cell.take('-') || !take_pair(cell, 32, day) || !month || !day) return false;
  Index days = day_number(year, month, day);
  if (days >= day_number(year + month / 12, month % 12 + 1, 1)) return false;
  value.whole = (days - day_number(1970, 1, 1)) * DAY;
  if (!cell.take('T') && !cell.take(' ')) return cell.is_done();

  value.marks = TIME;
  if (!take_pair(cell, 24, hour) || !cell.take(':') || !take_pair(cell, 60, minute)) return false;
  if (cell.take(':')) {
    if (!take_pair(cell, 60, second)) return false;
    if (cell.take('.') && !take_fraction(cell, 9, value)) return false;
  }
  value.whole += 60 * (60 * hour + minute) + second;
  if (int east = cell.take('+') ? 1 : cell.take('-') ? -1 : 0) {
    if (!take_pair(cell, 24, hour)) return false;
    minute = 0;
    if ((cell.take(':') || !cell.is_done()) && !take_pair(cell, 60, minute)) return false;
    value.whole -= east * 60 * (60 * hour + minute);
  } else {
    cell.take('Z');
  }
  return cell.is_done();
}

__device__ Kind read_cell(Cursor cell, Value& value) {
  cell.trim([](u8 c) { return is_ascii_space(c); });
  Cursor word = cell;
  word.take("null", 32) || word.take("na", 32) || word.take("n/a", 32);
  if (word.is_done()) return NOTHING;
  if (read_number(cell, value)) return NUMBER;
  if (read_date(cell, value = {})) return DATE;
  value = {};
  return OTHER;
}

// Reports how many cells are of each Kind, their Marks, and the most places in a fraction.
extern "C" __global__ void read_cells(Lane cells, Index size, u8* nulls, Index* wholes,
                                      Index* fractions, u64* report) {
  u64 counts[OTHER + 1] = {}, marks = 0, places = 0;
  for (Index i = thread_id(); i < size; i += Index(gridDim.x) * blockDim.x) {
    Value value = {};
    Kind kind = read_cell(Cursor(cells[i].at, cells[i].size), value);
    wholes[i] = value.whole, fractions[i] = value.fraction, nulls[i] = kind == NOTHING;
    counts[kind]++, marks |= value.marks, places = Greater{}(places, value.places);
  }
  for (u64& count : counts) count = team_reduce(count, Plus{});
  marks = team_reduce(marks, Union{}), places = team_reduce(places, Greater{});
  if (lane_id()) return;
  for (int kind = 0; kind <= OTHER; kind++) atomicAdd(report + kind, counts[kind]);
  atomicOr(report + OTHER + 1, marks), atomicMax(report + OTHER + 2, places);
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
