// Decompressing Snappy. See pages/decompressing.py.
#include "page_copies.cuh"

constexpr u32 BLOCK_BYTES = 65536;  // as in pages/decompressing.py

struct Stream {
  Bytes source, target;
  Index first_block, has_failed;
};

// A stretch that copies nothing from before its start. It is empty if its `size` is 0.
struct Block {
  Bytes source;  // to the end of its stream
  u8* target;
  Index size;
};

// A literal, whose bytes follow its head, or a copy of those that lie `distance` back.
struct Element {
  u32 head_size, size, distance;
  bool is_literal;

  // From the element's first five bytes or more. No page is as large as a size that is cut here.
  __device__ Element(u64 word) {
    u32 kind = word & 3, upper = u8(word) >> 2, next = word >> 8;
    is_literal = kind == 0;
    u32 extra = kind == 3 ? 4 : kind ? kind : upper < 60 ? 0 : upper - 59;
    u32 number = next & u32((1ull << 8 * extra) - 1);
    head_size = 1 + extra;
    size = kind == 1 ? 4 + (upper & 7) : 1 + (is_literal && extra ? min(number, 1u << 31) : upper);
    distance = is_literal ? 0 : kind == 1 ? upper >> 3 << 8 | number : number;
  }

  __device__ u32 stored_size() const { return head_size + (is_literal ? size : 0); }
};

// The next few elements. Each member reads one as if it began at that member's byte, so the walk
// from one to the next needs no memory.
struct Window {
  Element own;
  bool is_real = false;    // whether an element does begin there
  u32 start;               // of what it writes, from that of the first
  u32 stored_size, size;  // of them all

  // It leaves out those that would start writing at `room` or later, which must not be 0.
  __device__ Window(Bytes rest, u32 room) : own(rest.from(team_member()).word()) {
    u32 bytes = min(rest.size, Index(TEAM));
    for (u32 next = 0; next < bytes; next += team_share(own.stored_size(), next))
      is_real |= next == team_member();
    start = team_running_sum(is_real ? own.size : 0) - own.size;
    is_real &= start < room;
    int last = bit_width(team_votes(is_real)) - 1;
    stored_size = last + team_share(own.stored_size(), last);
    size = team_share(start + own.size, last);
  }
};

// A team checks every element of a stream, without copying any, and cuts the stream into blocks.
// The blocks must be cleared. Sizes are below 2^31.
extern "C" __global__ void cut_blocks(Stream* streams, Index count, Block* all_blocks) {
  if (team_number() >= count) return;
  const Stream stream = streams[team_number()];
  Input input{stream.source};
  bool is_sound = input.varint() == u64(stream.target.size) && !input.has_failed;
  u8* target = const_cast<u8*>(stream.target.at);
  u32 size = stream.target.size, written = 0, block_start = 0, next_cut = BLOCK_BYTES;

  // One member writes the blocks, which all may read back.
  bool writes = team_member() == 0;
  Block* block = all_blocks + stream.first_block;
  if (writes) *block = {input.rest, target, 0};
  ReadAhead ahead;
  for (Bytes rest = input.rest; is_sound && rest.size;) {
    if (written >= next_cut) {
      team_sync();
      if (writes) block->size = written - block_start, block[1] = {rest, target + written, 0};
      block++, block_start = written, next_cut = written + BLOCK_BYTES;
    }
    ahead.before(rest);
    Window window(rest, next_cut - written);
    auto reaches_before = [&](u32 place) {
      bool is_copy = window.is_real && !window.own.is_literal;
      return team_votes(is_copy && window.own.distance - 1 >= written + window.start - place);
    };
    is_sound = window.size <= size - written && window.stored_size <= rest.size;
    while (is_sound && reaches_before(block_start)) {
      if (!block_start) {
        is_sound = false;
        break;
      }
      team_sync();
      if (writes) block->size = 0;  // it joins the block before
      block--, block_start = block->target - target;
    }
    rest = rest.from(window.stored_size), written += window.size;
  }
  if (writes) block->size = written - block_start;
  if (!is_sound || written < size || ahead.has_overflowed())
    streams[team_number()].has_failed = true;
}

// A team to a block, of streams that have all been found sound.
extern "C" __global__ void copy_blocks(const Block* blocks, Index count) {
  if (team_number() >= count) return;
  const Block block = blocks[team_number()];
  for (u32 read = 0, written = 0; written < block.size;) {
    Window window(block.source.from(read), block.size - written);
    Element own = window.own;
    Sequence sequence{};
    if (window.is_real) {
      sequence = {written + window.start, read + team_member() + own.head_size, 0, 0, own.distance};
      (own.is_literal ? sequence.literals : sequence.match) = own.size;
    }
    carry_out(sequence, block.target, block.source.at, written);
    read += window.stored_size, written += window.size;
  }
}
