// One pass of a merge sort within each segment. A row finds its own place, by counting the rows
// that come before it in the other stretches of its group.
#include "equal_segments.cuh"

using Word = WORD;
using Value = VALUE;

// Each segment is made of sorted stretches of `length` rows, and each FAN_IN of them become one.
// A segment has under 2^32 / FAN_IN rows.
extern "C" __global__ void merge_neighbours(const Word* __restrict__ words,
                                            const Value* __restrict__ values, Index size,
                                            EqualSegments segments, Index stretch_rows,
                                            Word* merged_words, Value* merged_values) {
  constexpr int OTHERS = FAN_IN - 1;
  Index i = thread_id();
  if (i >= size) return;
  u32 row = segments.place_of(i).row, length = stretch_rows;
  u32 in_group = row % (FAN_IN * length), home = in_group / length;
  u32 group_rows = min(u32(segments.rows) - (row - in_group), FAN_IN * length);
  Index group = i - in_group;
  Word word = words[i];

  u32 found[OTHERS], end[OTHERS], place = in_group - home * length;
#pragma unroll
  for (int s = 0; s < OTHERS; s++) {
    found[s] = min((s + (s >= home)) * length, group_rows);
    end[s] = min(found[s] + length, group_rows);
    place -= found[s];
  }
  // The binary searches go in step, so that their loads are under way together.
  const Word* rivals = words + group - 1;
  for (u32 step = 1u << 31 - __clz(length); step; step /= 2) {
    Word rival[OTHERS];
#pragma unroll
    for (int s = 0; s < OTHERS; s++)
      if (found[s] + step <= end[s]) rival[s] = rivals[found[s] + step];
#pragma unroll
    for (int s = 0; s < OTHERS; s++)
      if (found[s] + step <= end[s] && (rival[s] < word || (s < home && rival[s] == word)))
        found[s] += step;
  }
#pragma unroll
  for (int s = 0; s < OTHERS; s++) place += found[s];

  merged_words[group + place] = word;
  if (HAS_VALUES) merged_values[group + place] = values[i];
}
