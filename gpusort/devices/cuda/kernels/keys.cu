// The passes at both ends of a sort: survey and encode the keys; verify and decode the result.
#include "equal_segments.cuh"
#include "keys.cuh"

constexpr int DEPTH = 8;

// Folds every thread's x into *total, which starts at zero. `commit` is the atomic form of `op`.
template <class Op, class Commit>
__device__ void fold_into(u64* total, u64 x, Op op, Commit commit) {
  __shared__ u64 of_warp[STREAM_THREADS / WARP];
  x = team_reduce(x, op);
  __syncthreads();
  if (lane_id() == 0) of_warp[threadIdx.x / WARP] = x;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int warp = 1; warp < STREAM_THREADS / WARP; warp++) x = op(x, of_warp[warp]);
  if (x) commit(total, x);
}

__device__ void add_into(u64* total, u64 x) {
  fold_into(total, x, Plus{}, [](u64* to, u64 y) { atomicAdd(to, y); });
}
__device__ void max_into(u64* total, u64 x) {
  fold_into(total, x, Greater{}, [](u64* to, u64 y) { atomicMax(to, y); });
}
__device__ void or_into(u64* total, u64 x) {
  fold_into(total, x, Union{}, [](u64* to, u64 y) { atomicOr(to, y); });
}

// Minima are kept inverted, so that all zeros means that no key was seen.
struct Survey {
  u64 fingerprint, inverted_low, high, inverted_least_magnitude, used_bits;
  u64 zero_ones, zero_zeros, missing_ones, missing_zeros;
};

// Calls use(i, bits[i], place) for every key.
template <class Use>
__device__ void each_key(const Bits* bits, Index size, EqualSegments segments, Use use) {
  segments.with_places([&](auto place_of) {
    stream<DEPTH>(size, [=](Index i) { return bits[i]; },
                  [&](Index i, Bits stored) { use(i, stored, place_of(i)); });
  });
}

// Surveys the keys, and hands each on to `also`, as each_key would.
template <class Also>
__device__ void survey_keys(const Bits* bits, Index size, KeyType type, Index first_row,
                            EqualSegments segments, Survey* total, Also also) {
  u64 fingerprint = 0;
  Bits low = ~Bits(0), high = 0, below_least_magnitude = ~Bits(0), used_bits = 0;
  Bits zero_ones = 0, zero_zeros = 0, missing_ones = 0, missing_zeros = 0;
  each_key(bits, size, segments, [&](Index i, Bits stored, Place place) {
    also(i, stored, place);
    Bits key = type.native(stored);
    fingerprint += type.hash(key, place.segment, first_row + place.row);
    if (type.is_missing(key)) {
      missing_ones |= key, missing_zeros |= ~key;
      return;
    }
    low = Lesser{}(low, type.ordinal(key));
    high = Greater{}(high, type.ordinal(key));
    used_bits |= key;
    if (IS_FLOAT) {
      // A zero wraps round to the top, out of the way.
      below_least_magnitude = Lesser{}(below_least_magnitude, Bits(type.magnitude(key) - 1));
      if (type.magnitude(key) == 0) zero_ones |= key, zero_zeros |= ~key;
    }
  });

  add_into(&total->fingerprint, fingerprint);
  max_into(&total->inverted_low, low <= high ? ~u64(low) : 0);
  max_into(&total->high, high);
  or_into(&total->used_bits, used_bits);
  or_into(&total->missing_ones, missing_ones);
  or_into(&total->missing_zeros, missing_zeros);
  if (IS_FLOAT) {
    Bits least_magnitude = below_least_magnitude + 1;
    max_into(&total->inverted_least_magnitude, least_magnitude ? ~u64(least_magnitude) : 0);
    or_into(&total->zero_ones, zero_ones);
    or_into(&total->zero_zeros, zero_zeros);
  }
}

// What each_key calls to write a key's word, and its bits if they are carried.
__device__ auto encoder(Codec codec, Index first_row, Word* words, Value* values) {
  return [=](Index i, Bits stored, Place place) {
    Word word = codec.encode(codec.type.native(stored));
    if (CARRIED == ROW_IN_WORD) word = word << int(codec.row_bits) | first_row + place.row;
    words[i] = word;
    if (CARRIED == OWN_BITS) values[i] = stored;
  };
}

extern "C" __global__ void __launch_bounds__(STREAM_THREADS)
survey(const Bits* __restrict__ bits, Index size, KeyType type, Index first_row,
       EqualSegments segments, Survey* total) {
  survey_keys(bits, size, type, first_row, segments, total, [](Index, Bits, Place) {});
}

extern "C" __global__ void __launch_bounds__(STREAM_THREADS)
encode(const Bits* __restrict__ bits, Index size, Codec codec, Index first_row,
       EqualSegments segments, Word* __restrict__ words, Value* __restrict__ values) {
  each_key(bits, size, segments, encoder(codec, first_row, words, values));
}

extern "C" __global__ void __launch_bounds__(STREAM_THREADS)
survey_and_encode(const Bits* __restrict__ bits, Index size, Codec codec, Index first_row,
                  EqualSegments segments, Word* __restrict__ words, Value* __restrict__ values,
                  Survey* total) {
  auto encode_key = encoder(codec, first_row, words, values);
  survey_keys(bits, size, codec.type, first_row, segments, total, encode_key);
}

struct Audit {
  u64 fingerprint, faults, first_word, first_row, last_word, last_row;
};

// Checks a sorted run, and writes its keys or its rows to `result` unless that is null.
// The fingerprint is taken after decoding, so it vouches for the codec too.
extern "C" __global__ void __launch_bounds__(STREAM_THREADS)
decode(const Word* __restrict__ words, const Value* __restrict__ values, Index size, Codec codec,
       EqualSegments segments, void* __restrict__ result, Audit* audit) {
  constexpr bool HAS_VALUES = CARRIED == ROW || CARRIED == OWN_BITS;
  struct Row { Word word, previous; Value value; };
  auto load = [=](Index i) {
    return Row{words[i], i ? words[i - 1] : Word(0), HAS_VALUES ? values[i] : Value(0)};
  };
  int row_bits = CARRIED == ROW_IN_WORD ? codec.row_bits : 0;
  auto number_of = [=](Row row) -> u64 {
    return CARRIED == ROW ? row.value : row.word & (1ull << row_bits) - 1;
  };
  u64 fingerprint = 0;
  u32 faults = 0;
  auto check = [&](Index i, Row row, Place place) {
    Bits key =
        CARRIED == OWN_BITS ? codec.type.native(row.value) : codec.decode(row.word >> row_bits);
    fingerprint += codec.type.hash(key, place.segment, number_of(row));
    faults += row.word > Word(codec.greatest_word);
    if (place.row) {
      faults += row.word < row.previous;
      if (CARRIED == ROW) faults += row.word == row.previous && row.value <= values[i - 1];
      if (CARRIED == ROW_IN_WORD) faults += row.word == row.previous;
    }
    if (CARRIED == OWN_BITS) faults += codec.encode(key) != row.word;
    if (!result) return;
    if (IS_ARGSORT) static_cast<u64*>(result)[i] = number_of(row);
    else static_cast<Bits*>(result)[i] = codec.type.native(key);
  };
  segments.with_places([&](auto place_of) {
    stream<(sizeof(Word) < 8 ? DEPTH : DEPTH / 2)>(
        size, load, [&](Index i, Row row) { check(i, row, place_of(i)); });
  });

  add_into(&audit->fingerprint, fingerprint);
  add_into(&audit->faults, faults);
  if (thread_id() == 0) {
    audit->first_word = words[0], audit->last_word = words[size - 1];
    audit->first_row = number_of(load(0)), audit->last_row = number_of(load(size - 1));
  }
}
