// What the readers of text share. Each of their threads takes one record, or one cell.
#pragma once
#include "common.cuh"

struct Spans {
  u8* data;
  Index *starts, *lengths;
  Index size;

  __device__ void set(Index i, const u8* begin, const u8* end) const {
    starts[i] = begin - data, lengths[i] = end - begin;
  }
};

__device__ inline bool is_digit(u8 byte) { return u8(byte - '0') < 10; }
__device__ inline bool is_ascii_space(u8 byte) { return byte == ' ' || u8(byte - '\t') < 5; }

constexpr int PLACES = 18;

struct Fraction {
  Index value;  // in units of 1e-18
  u64 places;   // that were written
};

// Reads a span from its beginning. Past its end come zeros.
struct Cursor {
  const u8 *at, *end;

  __device__ Cursor(const u8* begin, Index size) : at(begin), end(begin + size) {}
  __device__ Cursor(Spans spans, Index i)
      : Cursor(spans.data + spans.starts[i], spans.lengths[i]) {}

  __device__ bool is_done() const { return at == end; }
  __device__ u8 peek() const { return at < end ? *at : 0; }

  __device__ bool take(u8 byte) {
    bool is_there = at < end && *at == byte;
    at += is_there;
    return is_there;
  }

  // With `fold` set to 32, in any letter case.
  __device__ bool take(const char* word, u8 fold = 0) {
    const u8* after = at;
    for (; *word; word++, after++)
      if (after == end || (*after | (*word >= 'a' ? fold : 0)) != *word) return false;
    at = after;
    return true;
  }

  // One of these bytes.
  __device__ bool take_any(const char* bytes) {
    for (; *bytes; bytes++)
      if (take(u8(*bytes))) return true;
    return false;
  }

  // From `least` to `most` digits, or else -1.
  __device__ Index take_digits(int least, int most) {
    Index number = 0, count = 0;
    for (; count < most && is_digit(peek()); count++) number = 10 * number + *at++ - '0';
    return count < least ? -1 : number;
  }

  // Up to `most` digits after a decimal mark.
  __device__ bool take_fraction(int most, Fraction& fraction) {
    const u8* begin = at;
    fraction.value = take_digits(1, most);
    fraction.places = at - begin;
    for (int place = fraction.places; place < PLACES; place++) fraction.value *= 10;
    return fraction.places > 0;
  }

  template <class IsWanted>
  __device__ Index skip(IsWanted is_wanted) {
    const u8* begin = at;
    while (at < end && is_wanted(*at)) at++;
    return at - begin;
  }

  template <class IsSpace>
  __device__ void trim(IsSpace is_space) {
    skip(is_space);
    while (at < end && is_space(end[-1])) end--;
  }
};

// Sets bits in a report that most threads find set already.
__device__ inline void note(u64* report, u64 bits) {
  if (bits & ~*report) atomicOr(report, bits);
}
