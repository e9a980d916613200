// Decompressing Snappy. See pages/decompressing.py.
#include "page_teams.cuh"

constexpr u32 BLOCK_BYTES = 65536;  // as in pages/decompressing.py

struct Stream {
  Bytes source, target;
  Index first_block, has_failed;
};

// A stretch that copies nothing from before its start. It is empty if its `size` is 0.
struct Block {
  const u8* source;
  u8* target;
  Index size;
};

// A literal, whose bytes follow its head, or a copy of those that lie `distance` back.
struct Element {
  u32 head_size, size, distance;
  bool is_literal;

  // From the element's first five bytes or more. Only the size of a literal can overflow, to 0.
  __device__ Element(u64 word) {
    u32 kind = word & 3, upper = u8(word) >> 2, next = word >> 8;
    is_literal = kind == 0;
    u32 extra = kind == 3 ? 4 : kind ? kind : upper < 60 ? 0 : upper - 59;
    u32 number = next & u32((1ull << 8 * extra) - 1);
    head_size = 1 + extra;
    size = kind == 1 ? 4 + (upper & 7) : 1 + (is_literal && extra ? number : upper);
    distance = is_literal ? 0 : kind == 1 ? upper >> 3 << 8 | number : number;
  }

  __device__ u32 stored_size() const { return head_size + (is_literal ? size : 0); }
};

// A team checks every element of a stream, without copying any, and cuts the stream into blocks.
// The blocks must be cleared. Sizes are below 2^31.
extern "C" __global__ void cut_blocks(Stream* streams, Index count, Block* all_blocks) {
  if (team_number() >= count) return;
  const Stream stream = streams[team_number()];
  Input input{stream.source};
  bool is_sound = input.varint() == u64(stream.target.size) && !input.has_failed;
  const u8* source = input.rest.at;
  u8* target = const_cast<u8*>(stream.target.at);
  u32 stored = input.rest.size, size = stream.target.size, read = 0, written = 0;

  // All members keep step, since one of them writes the blocks that all may read back.
  bool writes = team_member() == 0;
  Block* block = all_blocks + stream.first_block;
  if (writes) *block = {source, target, 0};
  u32 block_start = 0, next_cut = BLOCK_BYTES;
  ReadAhead ahead;
  while (is_sound && read < stored) {
    if (written >= next_cut) {
      team_sync();
      if (writes) block->size = written - block_start, block[1] = {source + read, target + written, 0};
      block++, block_start = written, next_cut = written + BLOCK_BYTES;
    }
    Bytes rest{source + read, stored - read};
    ahead.before(rest);
    Element own(rest.word());
    is_sound = own.size - 1 < size - written && own.stored_size() <= stored - read;
    is_sound &= own.is_literal || own.distance - 1 < written;
    while (is_sound && own.distance > written - block_start) {
      team_sync();
      if (writes) block->size = 0;  // it joins the block before
      block--, block_start = block->target - target;
    }
    read += own.stored_size(), written += own.size;
  }
  if (writes) block->size = written - block_start;
  streams[team_number()].has_failed = !is_sound || written < size || ahead.has_overflowed();
}

// A team to a block, of streams that have all been found sound.
extern "C" __global__ void copy_blocks(const Block* blocks, Index count) {
  if (team_number() >= count) return;
  auto [source, target, size] = blocks[team_number()];
  for (const u8* end = target + size; target < end;) {
    u64 word = *source;
    u32 head_size = Element(word).head_size;
    for (u32 q = 1; q < head_size; q++) word |= u64(source[q]) << 8 * q;
    Element own(word);
    if (own.is_literal) {
      team_copy(target, source + head_size, own.size, own.size);
    } else {
      team_sync();
      team_copy(target, target - own.distance, own.size, own.distance);
    }
    source += own.stored_size(), target += own.size;
  }
}
