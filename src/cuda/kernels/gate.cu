// Pinned memory through which the host can take work back from a GPU that does not get to it. The
// same layout as in gate.rs.
//
// A block sets its state and then looks at `is_cancelled`, and the host does the reverse. So either
// the block does nothing, or the host waits for it.
struct Gate {
  enum State : unsigned char { kWaiting, kRunning, kDone };
  unsigned is_cancelled;
  unsigned char states[1024];
};

// Every thread of a block must make the call.
template <typename Work>
__device__ void unless_cancelled(Gate volatile& gate, Work work) {
  bool is_cancelled = false;
  if (threadIdx.x == 0) {
    gate.states[blockIdx.x] = Gate::kRunning;
    __threadfence_system();
    is_cancelled = gate.is_cancelled;
  }
  if (!__syncthreads_or(is_cancelled)) work();
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence_system();
    gate.states[blockIdx.x] = Gate::kDone;
  }
}
