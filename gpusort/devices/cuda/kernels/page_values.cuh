// The values of one data page, whichever way they are encoded.
#pragma once
#include "hybrid.cuh"

struct Dictionary {
  Bytes data;
  Index entries;
  u32* starts;  // of each string's length, and the end of the last; null for other values
  Index has_failed;
};

class ValueReader {
 public:
  __device__ ValueReader(Input data, LeafType type, Index encoding, const Dictionary* dictionary)
      : input(data), numbers({}, 0), type(type), encoding(encoding), dictionary(dictionary) {
    if (encoding == RLE && type.is_boolean) {
      numbers = HybridReader(input.after_length(), 1);
    } else if (encoding == RLE_DICTIONARY && dictionary && !type.is_boolean) {
      int bits = input.rest.size ? input.byte() : 0;  // a page of nulls need not have it
      numbers = HybridReader(input.rest, bits);
    } else if (encoding != PLAIN) {
      input.fail();
    }
  }

  __device__ bool has_failed() const { return input.has_failed || numbers.input.has_failed; }

  // The whole team passes over the values before this place.
  __device__ void skip_to(Index place) {
    if (encoding != PLAIN && place) numbers.seek(place - 1);
    if (encoding != PLAIN || type.width) return;
    ReadAhead ahead;
    for (; strings_read < place && !input.has_failed; strings_read++)
      ahead.before(input.rest), input.after_length();
    if (ahead.has_overflowed()) input.fail();
  }

  // Places must rise from one call to the next. A value that is not there is empty.
  __device__ Bytes at(Index place) {
    if (input.has_failed) return {};
    if (encoding == RLE_DICTIONARY) return looked_up(numbers.at(place));
    if (type.width) return within(input.rest, place * type.width, type.width);
    for (; strings_read < place && !input.has_failed; strings_read++) input.after_length();
    strings_read++;
    return input.after_length();
  }

  __device__ bool boolean_at(Index place) {
    if (encoding == RLE) return numbers.at(place);
    return within(input.rest, place / 8, 1).word() >> place % 8 & 1;
  }

 private:
  Input input;
  HybridReader numbers;
  LeafType type;
  Index encoding, strings_read = 0;
  const Dictionary* dictionary;

  __device__ Bytes within(Bytes data, Index start, Index size) {
    if (start + size <= data.size) return {data.at + start, size};
    input.fail();
    return {};
  }

  __device__ Bytes looked_up(Index code) {
    if (code >= dictionary->entries) return input.fail(), Bytes{};
    if (type.width) return within(dictionary->data, code * type.width, type.width);
    Index start = dictionary->starts[code] + LENGTH_BYTES;
    return within(dictionary->data, start, dictionary->starts[code + 1] - start);
  }
};
