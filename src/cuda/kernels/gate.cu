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
  // A flag in pinned memory, or null.
  bool volatile* has_started;
};

// Every thread of a block must make the call.
template <typename Work>
__device__ void unless_cancelled(Ticket ticket, Work work) {
  Size* const running = const_cast<Size*>(&ticket.gate->running);
  bool is_cancelled = false;
  if (threadIdx.x == 0) {
    atomicAdd(running, Size{1});
    __threadfence();
    is_cancelled = ticket.gate->cancelled >= ticket.number;
    if (ticket.has_started && blockIdx.x + 1 == gridDim.x) *ticket.has_started = true;
  }
  if (!__syncthreads_or(is_cancelled)) work();
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    atomicAdd(running, ~Size{0});
  }
}
