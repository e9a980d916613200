// What the Parquet kernels use of CUDA, for g++. `run` plays their threads one after another.
#pragma once
#include <algorithm>
#include <cstring>

#define __device__
#define __global__
#define __shared__

using std::min;

struct uint4 {};
struct Dimension { unsigned x; };
inline thread_local Dimension blockIdx;
inline const Dimension threadIdx{0}, blockDim{1}, gridDim{1};

inline int __clz(unsigned word) { return word ? __builtin_clz(word) : 32; }
inline int __ffs(unsigned word) { return __builtin_ffs(word); }
inline int __popc(unsigned word) { return __builtin_popcount(word); }
inline unsigned __byte_perm(unsigned word, int, int) { return __builtin_bswap32(word); }

template <class T> T changed(T* place, T value) { return std::swap(*place, value), value; }
template <class T> T atomicAdd(T* place, T value) { return changed(place, *place + value); }
template <class T> T atomicOr(T* place, T value) { return changed(place, *place | value); }
template <class T> T atomicMin(T* place, T value) { return changed(place, min(*place, value)); }
template <class T> T atomicCAS(T* place, T expected, T value) {
  return changed(place, *place == expected ? value : *place);
}

// Every argument of a kernel is 64 bits wide. The last thread goes first, so that nothing can rely
// on the order in which a GPU's threads mostly run.
extern "C" __attribute__((weak)) void run(void (*kernel)(...), unsigned threads, const long* given) {
  for (blockIdx.x = threads; blockIdx.x--;) kernel(given[0], given[1], given[2], given[3], given[4]);
}

extern "C" __attribute__((weak)) void gather(const char* const* addresses, const long* offsets,
                                             long spans, char* gathered) {
  for (long span = 0; span < spans; span++)
    if (long size = offsets[span + 1] - offsets[span])
      std::memcpy(gathered + offsets[span], addresses[span], size);
}
