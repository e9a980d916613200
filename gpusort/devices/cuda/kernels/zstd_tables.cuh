// zstd's bit streams and decoding tables, as RFC 8878 defines them. One thread builds a table.
#pragma once
#include "parquet.cuh"

// A stream that is read from its last bit to its first. Past that it has zeros.
class BackwardBits {
 public:
  int left;  // bits; negative once too many are read, or if the stream lacks its closing one

  __device__ BackwardBits(Bytes data) : data(data.at) {
    u8 last = data.size ? data.at[data.size - 1] : 0;
    left = last ? 8 * int(data.size - 1) + bit_width(last) - 1 : -1;
  }

  // Makes sure that the next reads can take so many bits together, up to 57.
  __device__ void need(int bits) {
    if (held_bits >= bits) return;
    int size = left > 0 ? (left + 7) / 8 : 0, taken = min(size, 8);
    held =
        size ? Bytes{data + size - taken, taken}.word() << (64 - 8 * taken + 8 * size - left) : 0;
    held_bits = 57;
  }

  __device__ u32 peek(int bits) const { return held >> 1 >> (63 - bits); }
  __device__ void skip(int bits) { held <<= bits, held_bits -= bits, left -= bits; }
  __device__ u32 read(int bits) {
    u32 number = peek(bits);
    return skip(bits), number;
  }

 private:
  const u8* data;
  u64 held = 0;  // the next bit is its highest
  int held_bits = 0;
};

constexpr int MOST_SYMBOLS = 53;

// How many of a table's states stand for each symbol. -1 is one state, for a very rare symbol.
struct Distribution {
  int log, symbols;
  short counts[MOST_SYMBOLS];

  __device__ void read(Input& input, int most_log, int most_symbols) {
    Index position = 0;
    auto peek = [&](int bits) {
      return int(input.rest.from(position / 8).word() >> position % 8) & ((1 << bits) - 1);
    };
    log = peek(4) + 5, position += 4, symbols = 0;
    if (log > most_log) return input.fail();
    for (int left = 1 << log; left > 0;) {
      if (symbols >= most_symbols) return input.fail();
      // The smallest numbers take one bit less.
      int bits = bit_width(left + 1), half = 1 << (bits - 1), short_ones = 2 * half - 2 - left;
      int number = peek(bits), is_short = number % half < short_ones;
      if (is_short) number %= half;
      else if (number >= half) number -= short_ones;
      position += bits - is_short;
      counts[symbols++] = number - 1;
      left -= number ? number - 1 : 1;
      for (int zeros = number == 1 ? 3 : 0; zeros == 3; position += 2) {
        zeros = peek(2);
        if (symbols + zeros > most_symbols) return input.fail();
        for (int q = 0; q < zeros; q++) counts[symbols++] = 0;
      }
    }
    input.take((position + 7) / 8);
  }
};

// Of finite state entropy.
struct State {
  u16 next;  // to which so many further bits are added
  u8 bits, symbol;
};

template <int MOST_LOG>
struct StateTable {
  int log;  // -1 until it is built
  alignas(4) State states[1 << MOST_LOG];

  __device__ void build_for(u8 only_symbol) { log = 0, states[0] = {0, 0, only_symbol}; }

  // It spoils the distribution.
  __device__ void build(Distribution& own) {
    log = own.log;
    int size = 1 << log, common = size, place = 0;
    for (int symbol = 0; symbol < own.symbols; symbol++)
      if (own.counts[symbol] < 0) states[--common].symbol = symbol;
    for (int symbol = 0; symbol < own.symbols; symbol++) {
      for (int q = 0; q < own.counts[symbol]; q++) {
        states[place].symbol = symbol;
        do place = (place + size / 2 + size / 8 + 3) & (size - 1);
        while (place >= common);
      }
      if (own.counts[symbol] < 0) own.counts[symbol] = 1;
    }
    for (int number = 0; number < size; number++) {
      State& state = states[number];
      int count = own.counts[state.symbol]++;
      state.bits = log + 1 - bit_width(count);
      state.next = (count << state.bits) - size;
    }
  }
};

class HuffmanTable {
 public:
  int log;  // -1 until it is built

  __device__ void read(Input& input, Distribution& spare) {
    int head = input.byte(), count = head - 127;
    if (count > 0) {
      Bytes packed = input.take((count + 1) / 2);
      for (int q = 0; q < count && packed.size; q++)
        weights[q] = packed.at[q / 2] >> (q % 2 ? 0 : 4) & 15;
    } else {
      count = read_weights(Input{input.take(head)}, spare);
    }
    if (input.has_failed || count <= 0 || !build(count)) input.fail();
  }

  // Returns whether the stream holds exactly so many symbols.
  __device__ bool decode(Bytes stream, u8* symbols, int count) const {
    BackwardBits bits(stream);
    for (int q = 0, own_log = log; q < count; q++) {
      bits.need(own_log);
      Code code = codes[bits.peek(own_log)];
      symbols[q] = code.symbol, bits.skip(code.bits);
    }
    return bits.left == 0;
  }

 private:
  static constexpr int MOST_LOG = 11, MOST_WEIGHTS = 255;
  struct alignas(2) Code { u8 symbol, bits; };

  u8 weights[MOST_WEIGHTS + 1];
  Code codes[1 << MOST_LOG];
  StateTable<6> of_weights;

  // Two states take turns until the bits run out. Returns the number of weights, or 0.
  __device__ int read_weights(Input input, Distribution& spare) {
    spare.read(input, 6, MOST_LOG + 1);
    if (input.has_failed) return 0;
    of_weights.build(spare);
    BackwardBits bits(input.rest);
    bits.need(2 * of_weights.log);
    State own = of_weights.states[bits.read(of_weights.log)];
    State other = of_weights.states[bits.read(of_weights.log)];
    for (int count = 0; bits.left >= 0 && count + 2 <= MOST_WEIGHTS;) {
      weights[count++] = own.symbol;
      bits.need(own.bits);
      State next = of_weights.states[own.next + bits.read(own.bits)];
      own = other, other = next;
      if (bits.left < 0) return weights[count] = own.symbol, count + 1;
    }
    return 0;
  }

  // A symbol of weight w takes 2^(w - 1) codes. One more symbol takes those that are left.
  __device__ bool build(int count) {
    int total = 0;
    for (int q = 0; q < count; q++) total += 1 << weights[q] >> 1;
    log = bit_width(total);
    int left = (1 << log) - total, place = 0;
    if (!total || log > MOST_LOG || left & (left - 1)) return false;
    weights[count++] = bit_width(left);
    for (int weight = 1; weight <= log; weight++)
      for (int symbol = 0; symbol < count; symbol++)
        for (int q = 0; weights[symbol] == weight && q < 1 << (weight - 1); q++)
          codes[place++] = {u8(symbol), u8(log + 1 - weight)};
    return true;
  }
};
