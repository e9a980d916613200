// Parquet's hybrid of run lengths and packed bits, in which levels and dictionary codes are stored.
#pragma once
#include "page_teams.cuh"

constexpr int PACKED_GROUP = 8;  // a packed run has whole groups of so many numbers

class HybridReader {
 public:
  Input input;

  __device__ HybridReader(Bytes data, int bits) : input{data}, bits(bits) {
    if (bits > 32) input.fail();
  }

  // Moves on to the run that has this place. Places must not fall from one call to the next.
  __device__ bool seek(Index place) {
    while (place >= stop && !input.has_failed) next_run();
    return !input.has_failed;
  }

  // A number that is not there is 0.
  __device__ u32 at(Index place) {
    if (!seek(place)) return 0;
    if (!is_packed) return repeated;
    Index bit = (place - start) * bits;
    return packed.from(bit / 8).word() >> bit % 8 & ((1ull << bits) - 1);
  }

  // How many levels from `first` up to `last` are the wanted one: this member's share, in a
  // team that counts them together.
  __device__ Index count(u32 wanted, Index first, Index last) {
    Index found = 0;
    for (Index end; first < last && seek(first); first = end) {
      end = min(last, stop);
      if (!is_packed) found += team_member() == 0 && repeated == wanted ? end - first : 0;
      else found += count_packed(wanted, first - start, end - start);
    }
    return found;
  }

 private:
  int bits;
  Index start = 0, stop = 0;  // the places of the current run
  bool is_packed = false;
  Bytes packed{};
  u32 repeated = 0;

  // Levels have at most 8 bits, so a word has room for 7 wherever they begin.
  __device__ int count_packed(u32 wanted, Index first, Index last) const {
    int found = 0, step = bits < 8 ? 8 : 7;
    for (first += step * team_member(); first < last; first += step * TEAM) {
      u64 word = packed.from(first * bits / 8).word() >> first * bits % 8;
      for (int q = 0, own = min(Index(step), last - first); q < own; q++, word >>= bits)
        found += (word & ((1 << bits) - 1)) == wanted;
    }
    return found;
  }

  __device__ void next_run() {
    u64 head = input.varint();
    if (head >> 32) return input.fail();
    Index count = head >> 1;
    is_packed = head & 1;
    if (is_packed) {
      // Some writers end their last group where the numbers do.
      bool is_cut = count * bits > input.rest.size;
      packed = input.take(is_cut ? input.rest.size : count * bits);
      count = is_cut ? 8 * packed.size / bits : PACKED_GROUP * count;
    } else {
      repeated = input.take((bits + 7) / 8).word();
    }
    start = stop, stop += count;
  }
};

// It writes only whole runs, so what several of them write can be joined end to end.
class HybridWriter {
 public:
  Index size = 0;

  // For exactly `count` numbers. Without an `output` it only measures them, and they may be any
  // others that are equal in the same places.
  __device__ HybridWriter(u8* output, int bits, Index count)
      : output(output), bits(bits), left(count) {}

  __device__ void add(u32 number) {
    if (number != repeated) end_repeats();
    repeated = number, repeats++;
  }

  __device__ void finish() { end_repeats(), end_packed_run(); }

 private:
  static constexpr int MOST_PACKED = 63 * PACKED_GROUP;  // so that the run's head is one byte
  static constexpr int LEAST_REPEATED_BITS = 32;         // fewer cost less when they are packed

  u8* output;
  int bits;
  Index left, repeats = 0, head = 0;
  u32 repeated = 0;
  int packed = 0, held_bits = 0;
  u64 held = 0;

  __device__ void put(u8 byte) {
    if (output) output[size] = byte;
    size++;
  }

  __device__ void end_repeats() {
    for (; repeats; repeats--, left--) {
      bool is_long = repeats >= PACKED_GROUP && repeats * bits >= LEAST_REPEATED_BITS;
      if (packed % PACKED_GROUP == 0 && (is_long || left < PACKED_GROUP)) return write_repeats();
      pack(repeated);
    }
  }

  __device__ void write_repeats() {
    end_packed_run();
    u64 rest = repeats << 1;
    for (; rest > 127; rest >>= 7) put(rest | 128);
    put(rest);
    for (int shift = 0; shift < bits; shift += 8) put(repeated >> shift);
    left -= repeats, repeats = 0;
  }

  __device__ void pack(u32 number) {
    if (!packed) head = size++;
    held |= u64(number) << held_bits;
    for (held_bits += bits; held_bits >= 8; held_bits -= 8) put(held), held >>= 8;
    if (++packed == MOST_PACKED) end_packed_run();
  }

  __device__ void end_packed_run() {
    if (packed && output) output[head] = packed / PACKED_GROUP << 1 | 1;
    packed = 0;
  }
};
