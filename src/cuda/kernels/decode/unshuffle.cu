// Undoes the byte shuffle or the bit shuffle of each block of a chunk.

// A block of threads makes this many bytes of a chunk.
constexpr unsigned kUnshufflePart = 32 << 10;

// Stores the elements `first..end` of a block. `byte_of` takes the numbers of an element and of its byte.
template <typename Element, typename ByteOf>
__device__ void store_elements(Byte* to, unsigned first, unsigned end, ByteOf byte_of) {
  constexpr unsigned kInFlight = 4;
  for (unsigned next = first + threadIdx.x; next < end; next += kInFlight * kThreads) {
    Element elements[kInFlight] = {};
#pragma unroll
    for (unsigned index = 0; index < kInFlight; ++index) {
#pragma unroll
      for (unsigned byte = 0; byte < sizeof(Element); ++byte) {
        elements[index] |= Element(byte_of(min(next + index * kThreads, end - 1), byte)) << 8 * byte;
      }
    }
#pragma unroll
    for (unsigned index = 0, at = next; index < kInFlight; ++index, at += kThreads) {
      if (at < end) reinterpret_cast<Element*>(to)[at] = elements[index];
    }
  }
}

template <typename ByteOf>
__device__ void store_elements(Byte* to, unsigned element, unsigned first, unsigned end, ByteOf byte_of) {
  unsigned const aligned = misalignment(to) % element == 0 ? element : 0;
  if (aligned == 2) return store_elements<unsigned short>(to, first, end, byte_of);
  if (aligned == 4) return store_elements<unsigned>(to, first, end, byte_of);
  if (aligned == 8) return store_elements<Size>(to, first, end, byte_of);
  for (unsigned at = first * element + threadIdx.x; at < end * element; at += kThreads) {
    to[at] = byte_of(at / element, at % element);
  }
}

// Makes the elements that start from byte `first` to byte `end` of a block, and the other bytes there.
__device__ inline void unshuffle_block(Shuffle shuffle, Byte* to, Byte const* from, unsigned size, unsigned first, unsigned end) {
  unsigned const element = shuffle.element;
  unsigned count = shuffle.kind == kUnshuffled ? 0 : size / element;
  if (shuffle.kind == kBits) count -= count % 8;
  if (shuffle.kind == kBloscBits && count % 8) count = 0;
  for (unsigned at = max(first, count * element) + threadIdx.x; at < end; at += kThreads) to[at] = from[at];
  first = min(count, (first + element - 1) / element), end = min(count, (end + element - 1) / element);
  if (shuffle.kind == kBytes) {
    store_elements(to, element, first, end, [&](unsigned index, unsigned byte) { return from[byte * count + index]; });
    return;
  }
  store_elements(to, element, first, end, [&](unsigned index, unsigned byte) {
    unsigned value = 0;
#pragma unroll
    for (unsigned bit = 0; bit < 8; ++bit) value |= (from[(8 * byte + bit) * (count / 8) + index / 8] >> index % 8 & 1) << bit;
    return value;
  });
}

// The grid has a block for each part of each chunk.
extern "C" __global__ void __launch_bounds__(kThreads) kvikio_unshuffle(Step step) {
  unsigned const parts = gridDim.x / step.count, chunk = blockIdx.x / parts;
  if (step.is_declined(chunk)) return;
  Shuffle const shuffle = step.shuffle.block ? step.shuffle : step.chunks[chunk].shuffle;
  unsigned const size = step.input_size(chunk), first = blockIdx.x % parts * kUnshufflePart, end = min(size, first + kUnshufflePart);
  for (unsigned start = first - first % shuffle.block; start < end; start += shuffle.block) {
    unsigned const length = min(shuffle.block, size - start);
    unshuffle_block(shuffle, step.output(chunk) + start, step.input(chunk) + start, length, max(first, start) - start,
                    min(length, end - start));
  }
}
