// Small jobs on one buffer: what the host asks of a run that no other device can read, and the
// numbers of its rows.
#include "equal_segments.cuh"

using Word = WORD;

extern "C" __global__ void words_at(const Word* words, const Index* positions, Index count,
                                    Word* found) {
  Index i = thread_id();
  if (i < count) found[i] = words[positions[i]];
}

// The first `count` ranks are those before each pivot's ties, and the next those after them.
extern "C" __global__ void rank_pivots(const Word* words, Index size, const Word* pivots,
                                       Index count, Index* ranks) {
  Index i = thread_id();
  if (i < 2 * count) ranks[i] = rank_of(words, 0, size, pivots[i % count], i >= count);
}

extern "C" __global__ void __launch_bounds__(STREAM_THREADS)
number_rows(Word* numbers, Index size, Index first_row, EqualSegments segments) {
  segments.with_places([=](auto place_of) {
    stream<8>(size, [=](Index i) { return Word(first_row + place_of(i).row); },
              [=](Index i, Word number) { numbers[i] = number; });
  });
}
