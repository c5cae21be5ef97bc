// What the threads of a block do together. All of them must make each call, with the same arguments
// unless a comment says otherwise.

constexpr unsigned kLanes = 32, kWarps = 8, kThreads = kLanes * kWarps, kAllLanes = ~0u;

__device__ inline unsigned lane() { return threadIdx.x % kLanes; }
__device__ inline unsigned warp() { return threadIdx.x / kLanes; }

struct Sums {
  unsigned before, total;
};

// Returns the sum of the earlier threads' values, and that of all.
__device__ inline Sums sum_over_threads(unsigned value) {
  __shared__ unsigned totals[kWarps];
  unsigned sum = value;
#pragma unroll
  for (unsigned distance = 1; distance < kLanes; distance *= 2) {
    unsigned const earlier = __shfl_up_sync(kAllLanes, sum, distance);
    if (lane() >= distance) sum += earlier;
  }
  __syncthreads();
  if (lane() == kLanes - 1) totals[warp()] = sum;
  __syncthreads();
  Sums sums{sum - value, 0};
#pragma unroll
  for (unsigned other = 0; other < kWarps; ++other) {
    if (other < warp()) sums.before += totals[other];
    sums.total += totals[other];
  }
  return sums;
}

// Returns the number of the first thread whose condition holds, or kThreads. A barrier must lie
// between two calls.
__device__ inline unsigned first_thread(bool condition) {
  __shared__ unsigned firsts[kWarps];
  unsigned const lanes = __ballot_sync(kAllLanes, condition);
  if (lane() == 0) firsts[warp()] = lanes ? threadIdx.x + __ffs(lanes) - 1 : kThreads;
  __syncthreads();
  unsigned first = kThreads;
#pragma unroll
  for (unsigned other = 0; other < kWarps; ++other) first = min(first, firsts[other]);
  return first;
}

// Returns the 16 bytes at any address.
__device__ inline uint4 load_unaligned(Byte const* from) {
  unsigned const offset = reinterpret_cast<Size>(from) % 4, shift = 8 * offset;
  auto const* words = reinterpret_cast<unsigned const*>(in_global(from) - offset);
  unsigned const a = words[0], b = words[1], c = words[2], d = words[3], e = offset ? words[4] : 0;
  return {__funnelshift_r(a, b, shift), __funnelshift_r(b, c, shift), __funnelshift_r(c, d, shift),
          __funnelshift_r(d, e, shift)};
}

// Stores `size` bytes, which the two functions give for each offset: one, or 16 at once.
template <typename OneByte, typename OneVector>
__device__ void store_bytes(Byte* to, unsigned size, OneByte byte_at, OneVector vector_at) {
  constexpr unsigned kInFlight = 4;
  unsigned const step = 16 * blockDim.x;
  unsigned const head = min(size, (16 - misalignment(to)) % 16), tail = size - (size - head) % 16;
  if (threadIdx.x < head) to[threadIdx.x] = byte_at(threadIdx.x);
  if (threadIdx.x < size - tail) to[tail + threadIdx.x] = byte_at(tail + threadIdx.x);
  for (unsigned first = head + 16 * threadIdx.x; first < tail; first += kInFlight * step) {
    uint4 vectors[kInFlight] = {};
#pragma unroll
    for (unsigned index = 0, at = first; index < kInFlight; ++index, at += step) {
      if (at < tail) vectors[index] = vector_at(at);
    }
#pragma unroll
    for (unsigned index = 0, at = first; index < kInFlight; ++index, at += step) {
      if (at < tail) *reinterpret_cast<uint4*>(to + at) = vectors[index];
    }
  }
  __syncthreads();
}

__device__ __noinline__ void copy_bytes(Byte* to, Byte const* from, unsigned size) {
  store_bytes(to, size, [&](unsigned at) { return from[at]; }, [&](unsigned at) { return load_unaligned(from + at); });
}

__device__ inline void fill_bytes(Byte* to, Byte value, unsigned size) {
  unsigned const word = value * 0x01010101u;
  store_bytes(to, size, [&](unsigned) { return value; }, [&](unsigned) { return uint4{word, word, word, word}; });
}

// A part of a stream's input, in shared memory.
template <unsigned kSize>
struct StagedInput {
  static constexpr unsigned kVectors = (kSize + 15) / 16 + 1;
  uint4 vectors[kVectors];

  // Loads up to kSize bytes, and returns the offset of the first. The bytes around them may be anything.
  __device__ unsigned load(Byte const* from, unsigned size) {
    unsigned const offset = misalignment(from), end = offset + min(size, kSize);
    __syncthreads();
#pragma unroll
    for (unsigned first = 0; first < kVectors; first += kThreads) {
      unsigned const index = first + threadIdx.x;
      if (16 * index < end) vectors[index] = reinterpret_cast<uint4 const*>(in_global(from) - offset)[index];
    }
    __syncthreads();
    return offset;
  }

  __device__ Byte const* bytes() const { return reinterpret_cast<Byte const*>(vectors); }
  __device__ unsigned const* words() const { return reinterpret_cast<unsigned const*>(vectors); }
};

// Lets the grid's blocks take the streams in turn. `decode` returns the same to all threads: false
// to decline the stream's chunk.
template <typename Decode>
__device__ void decode_streams(Step const& step, Decode decode) {
  __shared__ unsigned taken;
  unsigned const count = step.stream_count();
  while (true) {
    __syncthreads();
    if (threadIdx.x == 0) {
      do taken = atomicAdd(&step.counters->next_stream, 1u);
      while (taken < count && step.is_declined(step.streams[taken].chunk));
    }
    __syncthreads();
    unsigned const index = taken;
    if (index >= count) return;
    CompressedStream const stream = step.streams[index];
    if (stream.format == kStored) {
      copy_bytes(stream.to, stream.from, stream.to_size);
    } else if (!decode(stream, index) && threadIdx.x == 0) {
      step.decline(stream.chunk);
    }
  }
}
