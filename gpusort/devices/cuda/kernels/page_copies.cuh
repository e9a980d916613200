// The copies that both Snappy and zstd come down to. Their callers have checked every bound.
#pragma once
#include "page_teams.cuh"

constexpr u32 SHORT_COPY = 32;  // bytes, that one member copies alone

// Some literals, and then a match with the bytes that lie `offset` before it.
struct Sequence {
  u32 start, first_literal, literals, match, offset;
};

__device__ void copy_alone(u8* to, const u8* from, u32 size) {
  for (u32 done = 0; done < size; done += 8) {
    u64 word = Bytes{from + done, size - done}.word();
    for (u32 q = done; q < min(done + 8, size); q++, word >>= 8) to[q] = word;
  }
}

// A copy that is longer than its `period` repeats those bytes, so it reads none that it writes.
__device__ inline void team_copy(u8* __restrict__ to, const u8* from, u32 size, u32 period) {
#pragma unroll 4
  for (u32 q = team_member(); q < size; q += TEAM) to[q] = from[q < period ? q : q % period];
}

// Each member has one, in order. All before the place `settled` is written. Short copies from
// there go at once. The others go one by one, since a match may repeat what was just written.
__device__ void carry_out(Sequence own, u8* target, const u8* literals, u32 settled) {
  u32 match_start = own.start + own.literals;
  bool are_short = own.literals <= SHORT_COPY;
  bool is_easy =
      own.match <= SHORT_COPY && (!own.match || match_start - own.offset + own.match <= settled);
  team_sync();
  if (are_short) copy_alone(target + own.start, literals + own.first_literal, own.literals);
  if (is_easy) copy_alone(target + match_start, target + match_start - own.offset, own.match);
  for (u32 left = team_votes(!are_short); left; left &= left - 1) {
    int member = __ffs(left) - 1;
    u32 size = team_share(own.literals, member);
    team_copy(target + team_share(own.start, member),
              literals + team_share(own.first_literal, member), size, size);
  }
  for (u32 left = team_votes(!is_easy); left; left &= left - 1) {
    int member = __ffs(left) - 1;
    u8* to = target + team_share(match_start, member);
    u32 offset = team_share(own.offset, member);
    team_sync();
    team_copy(to, to - offset, team_share(own.match, member), offset);
  }
}
