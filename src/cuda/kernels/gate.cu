// Lets the host take work back from a GPU that does not get to it. The layouts are those in gate.rs.
//
// A block counts itself as running and then looks at `cancelled`, and the host does the reverse. So
// either the block does nothing, or the host waits for it.
//
// This is in device memory. Loads from the host would take a tenth of a short copy's time, and many of one
// address hold up the copy engine too.
struct Gate {
  Size running;
  // The last ticket that was cancelled.
  Size cancelled;
};

struct Ticket {
  Gate volatile* gate;
  Size number;
  // Flags in pinned memory, or null.
  bool volatile *has_started, *is_crowded;
};

// Returns whether other kernels fill much of this multiprocessor. A warp takes the lowest free slot, and the
// library's own blocks seldom need half of them.
__device__ inline bool is_crowded() {
  unsigned slot = 0, slots = 1;
#ifdef __CUDA_ARCH__
  asm volatile("mov.u32 %0, %%warpid; mov.u32 %1, %%nwarpid;" : "=r"(slot), "=r"(slots));
#endif
  return 8 * slot >= 5 * slots;
}

// Every thread of a block must make the call.
template <typename Work>
__device__ void unless_cancelled(Ticket ticket, Work work) {
  Size* const running = const_cast<Size*>(&ticket.gate->running);
  bool is_cancelled = false;
  if (threadIdx.x == 0) {
    atomicAdd(running, Size{1});
    __threadfence();
    is_cancelled = ticket.gate->cancelled >= ticket.number;
    if (ticket.is_crowded && is_crowded()) *ticket.is_crowded = true;
    if (ticket.has_started && blockIdx.x + 1 == gridDim.x) *ticket.has_started = true;
  }
  if (!__syncthreads_or(is_cancelled)) work();
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    atomicAdd(running, ~Size{0});
  }
}
