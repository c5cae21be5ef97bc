// Lists the compressed streams of each chunk. array/codec/ describes the containers.

// One chunk's bytes, and the list that its streams go to.
struct Splitter {
  Step const& step;
  unsigned chunk;
  Byte const* bytes;
  unsigned size;

  // The stream must lie in the chunk. Returns false if the list is full.
  __device__ bool add(unsigned at, unsigned stored, unsigned start, unsigned decoded, unsigned format) const {
    unsigned const index = atomicAdd(&step.counters->streams, 1u);
    if (index >= step.max_streams) return false;
    step.streams[index] = {bytes + at, step.output(chunk) + start, stored, decoded, chunk, format};
    return true;
  }

  // Adds the stream that follows its size at `at`, and moves `at` past it.
  __device__ bool add_after_size(unsigned& at, unsigned start, unsigned decoded) const {
    if (at > size || size - at < 4) return false;
    unsigned const stored = step.container == kBlosc ? little_endian(bytes + at, 4) : big_endian(bytes + at);
    if (stored > size - at - 4) return false;
    at += 4 + stored;
    bool const is_unchanged = stored == decoded && step.container != kBitshuffle;
    return add(at - stored, stored, start, decoded, is_unchanged ? kStored : step.format);
  }

  // All lanes take part.
  __device__ bool split_blosc() const {
    constexpr unsigned kHeader = 16, kByteFlag = 1, kCopiedFlag = 2, kBitFlag = 4, kNewerFlag = 8, kUnsplitFlag = 16;
    if (size < kHeader) return false;
    unsigned const flags = bytes[2], element = bytes[3], block = little_endian(bytes + 8, 4);
    if (bytes[0] != 2 || flags & kNewerFlag || element == 0 || block == 0 || block > step.size ||
        little_endian(bytes + 4, 4) != step.size || little_endian(bytes + 12, 4) != size) {
      return false;
    }
    unsigned const shuffle = flags & kCopiedFlag                ? kUnshuffled
                             : flags & kByteFlag && element > 1 ? kBytes
                             : flags & kBitFlag                 ? kBloscBits
                                                                : kUnshuffled;
    if (lane() == 0) step.chunks[chunk].shuffle = {shuffle, element, block};
    // The host has left out the step that unshuffles.
    if (shuffle != kUnshuffled && step.shuffle.kind == kUnshuffled) return false;
    if (flags & kCopiedFlag) {
      return size - kHeader == step.size && (lane() != 0 || add(kHeader, step.size, 0, step.size, kStored));
    }

    unsigned const blocks = (step.size + block - 1) / block;
    unsigned const compressor = step.format == kLz4 ? 1 : step.format == kZlib ? 3 : 4;
    bool const may_split = !(flags & kUnsplitFlag) && element <= 16 && block / element >= 128;
    if (bytes[1] != 1 || flags >> 5 != compressor || blocks > (size - kHeader) / 4) return false;
    if (may_split && block % element) return false;
    for (unsigned index = lane(); index < blocks; index += kLanes) {
      unsigned const length = min(block, step.size - index * block);
      unsigned const part = may_split && length == block ? block / element : length;
      unsigned at = little_endian(bytes + kHeader + 4 * index, 4);
      for (unsigned done = 0; done < length; done += part) {
        if (!add_after_size(at, index * block + done, part)) return false;
      }
    }
    return true;
  }

  // HDF5's LZ4 and bitshuffle, whose blocks each follow their size.
  __device__ bool split_blocks() const {
    if (size < 12 || big_endian(bytes) != 0 || big_endian(bytes + 4) != step.size) return false;
    unsigned at = 12, block = big_endian(bytes + 8), rest = 0;
    if (block == 0) return false;
    if (step.container == kBitshuffle) {
      unsigned const element = step.shuffle.element;
      if (block % (8 * element)) return false;
      step.chunks[chunk].shuffle = {kBits, element, min(block, step.size)};
      rest = step.size % (8 * element);
    }
    for (unsigned start = 0, length; start < step.size - rest; start += length) {
      length = min(block, step.size - rest - start);
      if (!add_after_size(at, start, length)) return false;
    }
    return size - at == rest && (rest == 0 || add(at, rest, step.size - rest, rest, kStored));
  }

  __device__ bool split() const {
    if (step.container == kBlosc) return split_blosc();
    if (lane() != 0) return true;
    if (step.container == kBare) return add(0, size, 0, step.size, step.format);
    if (step.container != kSizeFirst) return split_blocks();
    return size >= 4 && little_endian(bytes, 4) == step.size && add(4, size - 4, 0, step.size, step.format);
  }
};

// A block is one warp, and takes a chunk.
extern "C" __global__ void __launch_bounds__(kLanes) kvikio_split(Step step) {
  unsigned const chunk = blockIdx.x;
  if (!Splitter{step, chunk, step.input(chunk), step.input_size(chunk)}.split()) step.decline(chunk);
}
