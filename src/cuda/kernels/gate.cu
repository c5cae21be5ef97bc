// Pinned memory through which the host can take work back from a GPU that does not get to it. The
// same layout as in gate.rs.
//
// The kernel sets its state and then looks at `is_cancelled`, and the host does the reverse. So either
// the kernel does nothing, or the host waits for it.
struct Gate {
  enum State : unsigned { kWaiting, kRunning, kDone };
  unsigned is_cancelled, state;
};

// Every thread of the grid must make the call. Only the first block to start asks the host: loads of one
// address cross the link one after another, and hold up the copy engine meanwhile.
//
// The blocks share `word`, in device memory. It has the launch's ticket, which is greater than that of any
// earlier launch with this word, then the host's answer, and then the number of blocks that have ended.
template <typename Work>
__device__ void unless_cancelled(Gate volatile& gate, Size& word, Size ticket, Work work) {
  constexpr Size kRuns = 1 << 22, kIsCancelled = 1 << 23;
  Size answer = 0;
  if (threadIdx.x == 0) {
    if (atomicMax(&word, ticket << 24) < ticket << 24) {
      gate.state = Gate::kRunning;
      __threadfence_system();
      answer = gate.is_cancelled ? kIsCancelled : kRuns;
      atomicOr(&word, answer);
      if (answer == kIsCancelled) gate.state = Gate::kDone;
    }
    while (!answer) answer = static_cast<Size volatile&>(word) & (kRuns | kIsCancelled);
  }
  if (!__syncthreads_or(answer == kRuns)) return;
  work();
  __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence();
  if (atomicAdd(&word, Size{1}) % kRuns + 1 == gridDim.x) {
    __threadfence_system();
    gate.state = Gate::kDone;
  }
}
