// Decompressing zstd, a team to a page. See pages/decompressing.py.
#include "page_copies.cuh"
#include "xxh64.cuh"
#include "zstd_blocks.cuh"

constexpr int TEAMS = 2;  // in a block of threads, as in cuda/programs.py

struct Stream {
  Bytes source, target;
  u8* literals;  // room for those of one block, or for as many as the target has bytes
  Index has_failed;
};

// Every member has the same state. The methods return false for anything that is not sound.
class Frame {
 public:
  u32 written = 0;

  __device__ Frame(u8* target, u32 room, u8* literal_room, BlockHead& head)
      : target(target), room(room), literal_room(literal_room), head(head) {}

  __device__ bool decode(Input& input) {
    if (input.take(4).word() != 0xFD2FB528) return false;
    int flags = input.byte(), is_one_segment = flags >> 5 & 1;
    if (flags & 0b1011) return false;  // a reserved bit, or a dictionary
    input.take(!is_one_segment);       // the window, which is the whole page here
    Bytes claimed = input.take(flags >> 6 ? 1 << (flags >> 6) : is_one_segment);
    team_sync();
    if (team_member() == 0) head.begin_frame();
    for (bool is_last = false; !is_last;) {
      u32 block = input.take(3).word();
      is_last = block & 1;
      if (input.has_failed || !decode_block(input, block >> 1 & 3, block >> 3)) return false;
    }
    team_sync();
    if (claimed.size && claimed.word() + (claimed.size == 2 ? 256 : 0) != written) return false;
    if (flags & 4 && input.take(4).word() != u32(xxh64({target, written}))) return false;
    return !input.has_failed;
  }

 private:
  u8* target;
  u32 room;
  u8* literal_room;
  BlockHead& head;
  const u8* literals = nullptr;
  u32 latest = 1, second_latest = 4, third_latest = 8;  // offsets

  __device__ bool decode_block(Input& input, int kind, u32 size) {
    enum Kind { RAW, REPEATED, COMPRESSED };
    Bytes data = input.take(kind == REPEATED ? 1 : size);
    if (input.has_failed || kind > COMPRESSED || size > MOST_BLOCK_BYTES) return false;
    if (kind != COMPRESSED) {
      if (size > room - written) return false;
      team_copy(target + written, data.at, size, data.size);
      return written += size, true;
    }
    team_sync();
    if (team_member() == 0) head.read(data);
    team_sync();
    if (!head.is_sound || u32(head.literals) > min(room - written, u32(MOST_BLOCK_BYTES)))
      return false;
    return decode_literals() && decode_sequences();
  }

  __device__ bool decode_literals() {
    literals = head.storage == BlockHead::RAW ? head.literal_streams[0].at : literal_room;
    bool has_failed = false;
    if (head.storage == BlockHead::REPEATED) {
      team_copy(literal_room, head.literal_streams[0].at, head.literals, 1);
    } else if (head.storage != BlockHead::RAW) {
      int share = (head.literals + head.streams - 1) / head.streams;
      for (int q = team_member(); q < head.streams; q += TEAM) {
        int count = min(share, head.literals - q * share);
        has_failed |=
            !head.huffman.decode(head.literal_streams[q], literal_room + q * share, count);
      }
    }
    team_sync();
    return !team_votes(has_failed);
  }

  // Each member keeps one of the sequences that all decode, and then they carry those out together.
  __device__ bool decode_sequences() {
    u32 used = 0, all_literals = head.literals;
    int count = head.sequences;
    BackwardBits bits(head.sequence_stream);
    u32 states[NUMBERS] = {};
    bits.need(57);
    for (int number = 0; number < NUMBERS && count; number++)
      states[number] = bits.read(head.tables[number].log);

    for (int first = 0; first < count; first += TEAM) {
      Sequence own{};
      u32 settled = written;
      for (int q = 0; q < min(TEAM, count - first); q++) {
        Sequence next = next_sequence(bits, states, first + q + 1 == count);
        next.start = written, next.first_literal = used;
        used += next.literals, written += next.literals + next.match;
        if (used > all_literals || written > room || next.offset - 1 >= written - next.match)
          return false;
        if (q == team_member()) own = next;
      }
      carry_out(own, target, literals, settled);
    }
    u32 rest = all_literals - used;
    if ((count && bits.left) || rest > room - written) return false;
    team_copy(target + written, literals + used, rest, rest);
    return written += rest, true;
  }

  __device__ Sequence next_sequence(BackwardBits& bits, u32* states, bool is_last) {
    State of_literals = head.tables[LITERALS].states[states[LITERALS]];
    State of_offset = head.tables[OFFSET].states[states[OFFSET]];
    State of_match = head.tables[MATCH].states[states[MATCH]];
    LengthCode literal_code = head.literal_codes[of_literals.symbol];
    LengthCode match_code = head.match_codes[of_match.symbol];
    Sequence own{};
    bits.need(of_offset.symbol + match_code.bits);
    u32 offset = (1u << of_offset.symbol) + bits.read(of_offset.symbol);
    own.match = match_code.base + bits.read(match_code.bits);
    bits.need(literal_code.bits + of_literals.bits + of_match.bits + of_offset.bits);
    own.literals = literal_code.base + bits.read(literal_code.bits);
    if (!is_last) {
      states[LITERALS] = of_literals.next + bits.read(of_literals.bits);
      states[MATCH] = of_match.next + bits.read(of_match.bits);
      states[OFFSET] = of_offset.next + bits.read(of_offset.bits);
    }

    // The numbers up to 3 stand for recent offsets, and for the next one after no literals.
    u32 recent = offset > 3 ? 4 : offset - 1 + !own.literals;
    own.offset = recent == 0 ? latest : recent == 1 ? second_latest : recent == 2 ? third_latest
                 : recent == 3 ? latest - 1 : offset - 3;
    if (recent > 1) third_latest = second_latest;
    if (recent > 0) second_latest = latest, latest = own.offset;
    return own;
  }
};

// Sizes are below 2^31.
extern "C" __global__ void decompress_zstd(Stream* streams, Index count) {
  __shared__ BlockHead heads[TEAMS];
  if (team_number() >= count) return;
  const Stream stream = streams[team_number()];
  Input input{stream.source};
  Bytes rest = stream.target;
  bool is_sound = true;
  while (is_sound && input.rest.size) {
    Frame frame(const_cast<u8*>(rest.at), rest.size, stream.literals, heads[threadIdx.x / TEAM]);
    is_sound = frame.decode(input);
    rest = rest.from(frame.written);
  }
  if (!is_sound || rest.size) streams[team_number()].has_failed = true;
}
