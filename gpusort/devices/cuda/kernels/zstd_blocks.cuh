// What the head of a compressed zstd block says, as RFC 8878 defines it. One thread reads it.
#pragma once
#include "zstd_tables.cuh"

constexpr int MOST_BLOCK_BYTES = 131072;

// The three numbers of a sequence, in the order of their tables.
enum Number { LITERALS, OFFSET, MATCH, NUMBERS };

// A length's symbol stands for a base, and for so many further bits.
struct LengthCode {
  u32 base : 24, bits : 8;
};

// The tables stay from one block to the next, which may use them again.
struct BlockHead {
  enum Storage { RAW, REPEATED, COMPRESSED, SAME_TABLE };
  static constexpr int MOST_STREAMS = 4;

  bool is_sound;
  int storage, literals, streams, sequences;
  Bytes literal_streams[MOST_STREAMS], sequence_stream;
  HuffmanTable huffman;
  StateTable<9> tables[NUMBERS];
  LengthCode literal_codes[36], match_codes[MOST_SYMBOLS];

  __device__ void begin_frame() {
    huffman.log = -1;
    for (auto& table : tables) table.log = -1;
    list_codes(literal_codes, 0, 16, "\1\1\1\1\2\2\3\3\4\6\7\10\11\12\13\14\15\16\17\20");
    list_codes(match_codes, 3, 32, "\1\1\1\1\2\2\3\3\4\4\5\7\10\11\12\13\14\15\16\17\20");
  }

  __device__ void read(Bytes block) {
    Input input{block};
    read_literals(input);
    int first = input.byte();
    if (first < 128) sequences = first;
    else if (first < 255) sequences = (first - 128 << 8) + input.byte();
    else sequences = 0x7F00 + input.take(2).word();
    if (sequences) {
      int modes = input.byte();
      if (modes & 3) input.fail();
      for (int number = 0; number < NUMBERS; number++)
        read_table(input, number, modes >> (6 - 2 * number) & 3);
    }
    sequence_stream = input.rest;
    is_sound = !input.has_failed && (sequences || !input.rest.size);
  }

 private:
  Distribution distribution;

  // The first `exact` symbols have no further bits, and each later one has a character of `bits`.
  __device__ static void list_codes(LengthCode* codes, u32 base, int exact, const char* bits) {
    for (int q = 0; q < exact; q++) *codes++ = {base++, 0};
    for (; *bits; base += 1 << *bits++) *codes++ = {base, u32(*bits)};
  }

  __device__ void read_literals(Input& input) {
    u64 head = input.rest.word();
    int format = head >> 2 & 3;
    storage = head & 3, streams = 1;
    if (storage == RAW || storage == REPEATED) {
      head = input.take(format % 2 ? format / 2 + 2 : 1).word();
      literals = head >> (format % 2 ? 4 : 3);
      literal_streams[0] = input.take(storage == RAW ? literals : 1);
      return;
    }
    int bits = format < 2 ? 10 : 4 * format + 6;
    head = input.take((4 + 2 * bits) / 8).word() >> 4;
    literals = head & ((1 << bits) - 1);
    Input own{input.take(head >> bits)};
    if (storage == COMPRESSED) huffman.read(own, distribution);
    if (format) {
      streams = MOST_STREAMS;
      u64 sizes = own.take(6).word();
      for (int q = 0; q + 1 < streams; q++) literal_streams[q] = own.take(u16(sizes >> 16 * q));
    }
    literal_streams[streams - 1] = own.rest;
    bool has_too_few = (streams - 1) * ((literals + streams - 1) / streams) > literals;
    if (own.has_failed || huffman.log < 0 || has_too_few) input.fail();
  }

  __device__ void read_table(Input& input, int number, int mode) {
    enum Mode { PREDEFINED, ONE_SYMBOL, DESCRIBED, SAME };
    auto& table = tables[number];
    int most_symbols = number == LITERALS ? 36 : number == OFFSET ? 32 : MOST_SYMBOLS;
    if (mode == ONE_SYMBOL) {
      table.build_for(input.byte());
      if (table.states[0].symbol >= most_symbols) input.fail();
    } else if (mode != SAME) {
      if (mode == PREDEFINED) predefine(number);
      else distribution.read(input, number == OFFSET ? 8 : 9, most_symbols);
      if (!input.has_failed) table.build(distribution);
    }
    if (table.log < 0) input.fail();
  }

  // Each digit is a symbol's count, and a minus stands for -1.
  __device__ void predefine(int number) {
    const char* counts = "43222222222221112222222223211111----";
    if (number == OFFSET) counts = "111111222111111111111111-----";
    if (number == MATCH) counts = "1432222221111111111111111111111111111111111111-------";
    distribution.log = number == OFFSET ? 5 : 6, distribution.symbols = 0;
    for (; *counts; counts++)
      distribution.counts[distribution.symbols++] = *counts == '-' ? -1 : *counts - '0';
  }
};
