// Copies from pinned host memory to the device, at any alignment and with any grid.
//
// Unlike the copy engine, a kernel keeps enough loads in flight to fetch lines that are still dirty
// in a CPU core's cache at the link's full rate.

union Vector {
  uint4 whole;
  unsigned char bytes[sizeof(uint4)];
};

extern "C" __global__ void kvikio_copy(unsigned char* to, unsigned char const* from, Size size, Ticket ticket) {
  constexpr Size kWidth = sizeof(Vector);
  Size const thread = Size{blockIdx.x} * blockDim.x + threadIdx.x;
  Size const threads = Size{gridDim.x} * blockDim.x;

  // Loads cross the link to the host, so align the loads and not the stores.
  Size const head = min(size, (kWidth - reinterpret_cast<Size>(from) % kWidth) % kWidth);
  Size const tail = head + (size - head) / kWidth * kWidth;
  bool const stores_align = reinterpret_cast<Size>(to + head) % kWidth == 0;

  // The first load is on its way while the gate is asked.
  auto const load = [&](Size at) { return at < tail ? __ldcv(reinterpret_cast<uint4 const*>(from + at)) : uint4{}; };
  Vector vector{load(head + thread * kWidth)};
  unless_cancelled(ticket, [&] {
    for (Size at = head + thread * kWidth; at < tail; at += threads * kWidth, vector.whole = load(at)) {
      if (stores_align) {
        *reinterpret_cast<uint4*>(to + at) = vector.whole;
      } else {
#pragma unroll
        for (Size byte = 0; byte < kWidth; ++byte) to[at + byte] = vector.bytes[byte];
      }
    }
    for (Size at = thread; at < head; at += threads) to[at] = __ldcv(from + at);
    for (Size at = tail + thread; at < size; at += threads) to[at] = __ldcv(from + at);
  });
}
