// The key of `cluster`: coordinates from ranks in a sample, and places on the Hilbert curve.
#include "common.cuh"

constexpr int MOST_AXES = 8;

// The sample is the first `count` rows. It was in order already, so its places rise.
extern "C" __global__ void find_sample(const Index* order, Index size, Index count, Index* places) {
  if (Index i = thread_id(); i < size && order[i] < count) places[order[i]] = i;
}

extern "C" __global__ void label_rows(const Index* order, Index size, Index count,
                                      const Index* places, const u16* labels, u16* labelled) {
  Index i = thread_id();
  if (i >= size || order[i] < count) return;
  labelled[order[i] - count] = labels[rank_of(places, 0, count, i, false)];
}

// keys/hilbert.py explains the steps, and does the same. The loops over the axes have a fixed
// length, so that the point stays in registers.
__device__ u64 hilbert_index(u32 (&point)[MOST_AXES], int axes, int bits) {
  for (int level = bits - 1; level > 0; level--) {
    u32 finer = (1u << level) - 1;
#pragma unroll
    for (int axis = 0; axis < MOST_AXES; axis++) {
      if (axis >= axes) continue;
      u32 mirrored = (point[axis] >> level & 1) * finer;
      u32 swapped = (point[0] ^ point[axis]) & (mirrored ^ finer);
      point[0] ^= mirrored | swapped;
      point[axis] ^= swapped;
    }
  }
  u64 index = 0;
  for (int level = bits - 1; level >= 0; level--) {
#pragma unroll
    for (int axis = 0; axis < MOST_AXES; axis++)
      if (axis < axes) index = index << 1 | (point[axis] >> level & 1);
  }
  for (int shift = 1; shift < 64; shift *= 2) index ^= index >> shift;
  return index;
}

extern "C" __global__ void hilbert_places(const u16* const* coordinates, Index axes, Index bits,
                                          Index size, u64* places) {
  Index row = thread_id();
  if (row >= size) return;
  u32 point[MOST_AXES];
#pragma unroll
  for (int axis = 0; axis < MOST_AXES; axis++)
    point[axis] = axis < axes ? coordinates[axis][row] : 0;
  places[row] = hilbert_index(point, axes, bits);
}
