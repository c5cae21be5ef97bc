// Enough of CUDA C++ to run the kernels' source on the CPU. Each thread of a block is a coroutine,
// which runs until it needs the others. One block runs at a time, so shared memory is static.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <memory>

#include "cuda_dialect.hpp"

namespace emulated {

using std::max;
using std::min;

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

inline struct {
  unsigned x;
} threadIdx, blockIdx, blockDim, gridDim;

class ThreadBlock {
 public:
  // Runs a grid. The order of a block's threads alternates, so that a missing barrier shows.
  void launch(unsigned blocks, unsigned threads, std::function<void()> const& kernel) {
    kernel_ = kernel, gridDim.x = blocks, blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
      flips_ = (flips_ + 1) % 4;
      switch_to(0);
    }
  }

  // Gives a value to the warp, and returns those of all its lanes.
  unsigned const* exchange(unsigned value, int line) {
    Thread& self = threads_[threadIdx.x];
    unsigned* const values = lane_values_[self.exchanges++ % 2] + threadIdx.x / 32 * 32;
    values[threadIdx.x % 32] = value;
    meet(line);
    switch_to(turn_ % 32 == 31 ? turn_ - 31 : turn_ + 1);
    return values;
  }

  // Waits for the block, and returns whether any thread's condition holds.
  bool barrier(bool condition, int line) {
    if (turn_ == 0) barrier_line_ = line, pending_ = false;
    if (barrier_line_ != line) diverged(line);
    meet(line);
    pending_ |= condition;
    bool const is_last = turn_ + 1 == blockDim.x;
    if (is_last) result_ = pending_;
    switch_to(!is_last ? turn_ + 1 : line == kEnd ? kCaller : 0);
    return result_;
  }

 private:
  static constexpr unsigned kCaller = 768, kStack = 64 << 10;
  static constexpr int kEnd = 0;

  struct Thread {
    void* registers[5];
    std::unique_ptr<char[]> stack;
    unsigned exchanges;
  };

  [[noreturn]] static void diverged(int line) {
    std::fprintf(stderr, "not all threads reach the warp function or barrier on line %d\n", line);
    std::abort();
  }

  void meet(int line) {
    if (turn_ % 32 == 0) warp_line_ = line;
    if (warp_line_ != line) diverged(line);
  }

  static void run_thread();

  // These two builtins are many times faster than swapcontext, which makes a system call.
  __attribute__((noinline, no_sanitize_address)) static void resume(Thread& thread) {
    __builtin_longjmp(thread.registers, 1);
  }

  __attribute__((noinline)) static void start(Thread& thread) {
    static ucontext_t context;
    thread.stack.reset(new char[kStack]);
    getcontext(&context);
    context.uc_stack = {thread.stack.get(), 0, kStack};
    makecontext(&context, run_thread, 0);
    setcontext(&context);
  }

  __attribute__((noinline, no_sanitize_address)) void switch_to(unsigned turn) {
    if (__builtin_setjmp(threads_[threadIdx.x].registers)) return;
    turn_ = turn;
    unsigned const warp = flips_ & 1 ? blockDim.x / 32 - 1 - turn / 32 : turn / 32;
    threadIdx.x = turn == kCaller ? kCaller : 32 * warp + (flips_ & 2 ? 31 - turn % 32 : turn % 32);
    Thread& next = threads_[threadIdx.x];
    turn == kCaller || next.stack ? resume(next) : start(next);
  }

  Thread threads_[kCaller + 1] = {};
  std::function<void()> kernel_;
  unsigned lane_values_[2][kCaller] = {}, flips_ = 0, turn_ = (threadIdx.x = kCaller);
  int warp_line_ = 0, barrier_line_ = 0;
  bool pending_ = false, result_ = false;
};

inline ThreadBlock& thread_block = *new ThreadBlock;

inline void ThreadBlock::run_thread() {
  while (true) {
    thread_block.kernel_();
    thread_block.barrier(false, kEnd);
  }
}

inline unsigned ballot(bool condition, int line) {
  unsigned const* const values = thread_block.exchange(condition, line);
  unsigned lanes = 0;
  for (unsigned lane = 0; lane < 32; ++lane) lanes |= values[lane] << lane;
  return lanes;
}

inline unsigned byte_perm(unsigned low, unsigned high, unsigned selectors) {
  unsigned word = 0;
  for (int byte = 0; byte < 4; ++byte) word |= ((Size{high} << 32 | low) >> 8 * (selectors >> 4 * byte & 7) & 255) << 8 * byte;
  return word;
}

inline unsigned reverse_bits(unsigned bits) {
  bits = (bits & 0x55555555) << 1 | (bits >> 1 & 0x55555555);
  bits = (bits & 0x33333333) << 2 | (bits >> 2 & 0x33333333);
  return __builtin_bswap32((bits & 0x0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f));
}

inline int leading_zeros(unsigned bits) { return bits ? __builtin_clz(bits) : 32; }

#define __host__
#define __global__
#define __constant__
#define __noinline__
#define __launch_bounds__(...)
#define __shared__ static
#define __syncthreads() void(thread_block.barrier(false, __LINE__))
#define __syncthreads_or(condition) thread_block.barrier(condition, __LINE__)
#define __syncwarp() void(thread_block.exchange(0, __LINE__))
#define __ballot_sync(all, condition) ballot(condition, __LINE__)
#define __any_sync(all, condition) (ballot(condition, __LINE__) != 0)
#define __shfl_sync(all, value, lane) thread_block.exchange(value, __LINE__)[(lane) & 31]
#define __shfl_up_sync(all, value, distance) __shfl_sync(all, value, lane() < (distance) ? lane() : lane() - (distance))
#define __threadfence_system() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define __funnelshift_l(low, high, count) unsigned((Size{unsigned(high)} << 32 | (low)) << ((count) & 31) >> 32)
#define __funnelshift_r(low, high, count) unsigned((Size{unsigned(high)} << 32 | (low)) >> ((count) & 31))
#define __byte_perm byte_perm
#define __brev reverse_bits
#define __clz leading_zeros
#define __ffs __builtin_ffs
#define __popc __builtin_popcount
#define __builtin_assume(condition)
#define __ldcv(address) (*(address))
#define __threadfence __threadfence_system
#define atomicAdd(address, value) __atomic_fetch_add(address, value, __ATOMIC_RELAXED)
#define atomicOr(address, value) __atomic_fetch_or(address, value, __ATOMIC_RELAXED)
#define atomicXor(address, value) __atomic_fetch_xor(address, value, __ATOMIC_RELAXED)

}  // namespace emulated
