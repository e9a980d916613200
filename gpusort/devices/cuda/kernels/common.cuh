// What every kernel shares. programs.py defines the macros in capitals, once per variant.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using Index = long long;  // counts and offsets: right past 2^32 rows

constexpr u32 ALL_LANES = ~0u;
constexpr int WARP = 32;

// Function objects rather than functions, so that reductions can take them.
struct Plus {
  template <class T> __device__ T operator()(T a, T b) const { return a + b; }
};
struct Union {
  template <class T> __device__ T operator()(T a, T b) const { return a | b; }
};
struct Lesser {
  template <class T> __device__ T operator()(T a, T b) const { return b < a ? b : a; }
};
struct Greater {
  template <class T> __device__ T operator()(T a, T b) const { return a < b ? b : a; }
};

__device__ inline int lane_id() { return threadIdx.x % WARP; }
__device__ inline Index thread_id() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }

// Where a thread's q-th of COUNT rows lies in its block's. Each warp takes one stretch of them.
template <int COUNT>
__device__ int striped_place(int q) {
  return threadIdx.x / WARP * (WARP * COUNT) + q * WARP + lane_id();
}

// The block's dynamic shared memory.
template <class T>
__device__ T& shared_memory() {
  extern __shared__ uint4 dynamic_shared[];
  return *reinterpret_cast<T*>(dynamic_shared);
}

// Has the cache fetch about `count` elements, on GPUs that can do so without the threads' help.
template <class T>
__device__ void prefetch(const T* first, u32 count) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;"
               :: "l"(u64(first) & ~15ull), "r"(u32(count * sizeof(T)) & ~15u));
#endif
}

// A pseudo-random number for each i.
__device__ inline u64 scramble(u64 i) {
  u64 random = (i + 1) * 0x9E3779B97F4A7C15ull;
  for (int round = 0; round < 2; round++) random = (random ^ random >> 32) * 0xD6E8FEB86659FD93ull;
  return random;
}

// Combines x over each aligned team of `lanes` lanes, a power of two. Every lane gets the result.
template <class T, class Op>
__device__ T team_reduce(T x, Op op, int lanes = WARP) {
  for (int step = 1; step < lanes; step *= 2) x = op(x, T(__shfl_xor_sync(ALL_LANES, x, step)));
  return x;
}

// The sum of x over this lane and those before it.
template <class T>
__device__ T warp_running_sum(T x) {
  for (int step = 1; step < WARP; step *= 2) {
    T before = __shfl_up_sync(ALL_LANES, x, step);
    if (lane_id() >= step) x += before;
  }
  return x;
}

// The first i in [low, high) for which is_left(i) is false, or high.
template <class I, class IsLeft>
__device__ I partition_point(I low, I high, IsLeft is_left) {
  while (low < high) {
    I middle = low + ((high - low) >> 1);
    if (is_left(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

// How many of the sorted words[low, high) come before `pivot`, plus low.
template <class Word>
__device__ Index rank_of(const Word* words, Index low, Index high, Word pivot, bool after_ties) {
  return partition_point(low, high, [=](Index i) {
    return after_ties ? words[i] <= pivot : words[i] < pivot;
  });
}

// Calls use(i, load(i)) for each i in this block's batches: the `first`, and every `stride`-th on.
// Each thread has DEPTH loads in flight before it uses one, which is what saturates the memory.
template <int BLOCK, int DEPTH, class Load, class Use>
__device__ void stream_block(Index size, Index first, Index stride, Load load, Use use) {
  constexpr Index BATCH = BLOCK * DEPTH;
  for (Index base = first * BATCH; base < size; base += stride * BATCH) {
    Index own = base + threadIdx.x;
    decltype(load(0)) loaded[DEPTH];
    auto batch = [&](auto has) {
#pragma unroll
      for (int q = 0; q < DEPTH; q++)
        if (has(q)) loaded[q] = load(own + q * BLOCK);
#pragma unroll
      for (int q = 0; q < DEPTH; q++)
        if (has(q)) use(own + q * BLOCK, loaded[q]);
    };
    if (base + BATCH <= size) batch([](int) { return true; });
    else batch([left = int(size - own)](int q) { return q * BLOCK < left; });
  }
}

// The same for every i below `size`, across a grid of STREAM_THREADS per block.
constexpr int STREAM_THREADS = 256;
template <int DEPTH, class Load, class Use>
__device__ void stream(Index size, Load load, Use use) {
  stream_block<STREAM_THREADS, DEPTH>(size, blockIdx.x, gridDim.x, load, use);
}
