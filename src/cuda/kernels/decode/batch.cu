// What the host tells the kernels about a batch. The layouts and the numbers are those in tables.rs.

using Byte = unsigned char;

// How a chunk's compressed streams are wrapped, and how each stream is encoded.
enum Container : unsigned { kBare, kSizeFirst, kBlosc, kHdf5Lz4, kBitshuffle };
enum Format : unsigned { kStored, kLz4, kZlib, kGzip, kZstd };
enum Checksum : unsigned { kCrc32, kCrc32c, kAdler32, kFletcher32 };
// Blosc leaves a block's bits as they are unless it has a multiple of eight elements.
enum ShuffleKind : unsigned { kUnshuffled, kBytes, kBits, kBloscBits };

struct Shuffle {
  unsigned kind, element, block;
};

// Kernels read whole aligned vectors, so memory is readable up to a multiple of 16 on either side.
struct Chunk {
  Byte const* stored;
  unsigned size;
  unsigned is_declined;
  // What the container's header says.
  Shuffle shuffle;
  unsigned unused;
};

// Bytes that can be decoded without any others. They must give exactly `to_size` bytes.
struct CompressedStream {
  Byte const* from;
  Byte* to;
  unsigned from_size, to_size, chunk, format;
};

// These start at zero. A count may pass its list's capacity.
struct Counters {
  Size scratch;
  unsigned streams, zstd_blocks, next_stream, next_zstd_group;
  Size unused;
};

struct ZstdBlock;

// The argument of each kernel: one step of decoding, for all chunks of a batch.
struct Step {
  Chunk* chunks;
  Counters* counters;
  CompressedStream* streams;
  // The first blocks belong to the streams with the same numbers.
  ZstdBlock* zstd_blocks;
  Byte* scratch;
  Size scratch_size;
  // Buffers in which the chunks lie `pitch` apart. If `from` is null, the stored bytes are the input.
  Byte const* from;
  Byte* to;
  unsigned count, max_streams, max_zstd_blocks, pitch;
  // The bytes of checksums that earlier steps have left before and after the input.
  unsigned before, after;
  // The size of a chunk in `from`, with those checksums, or else in `to`.
  unsigned size;
  unsigned container, format, checksum, checksum_is_first;
  // A block size of 0 means the shuffle that each chunk's container gave.
  Shuffle shuffle;

  __device__ Byte const* input(unsigned chunk) const {
    return (from ? from + Size{chunk} * pitch : chunks[chunk].stored) + before;
  }
  __device__ unsigned input_size(unsigned chunk) const { return (from ? size : chunks[chunk].size) - before - after; }
  __device__ Byte* output(unsigned chunk) const { return to + Size{chunk} * pitch; }
  __device__ unsigned stream_count() const { return min(counters->streams, max_streams); }
  __device__ void decline(unsigned chunk) const { atomicOr(&chunks[chunk].is_declined, 1u); }
  __device__ bool is_declined(unsigned chunk) const {
    return *static_cast<unsigned volatile*>(&chunks[chunk].is_declined);
  }
};

static_assert(sizeof(Chunk) == 32 && sizeof(CompressedStream) == 32 && sizeof(Counters) == 32 && sizeof(Step) == 120);

__device__ inline unsigned little_endian(Byte const* bytes, int count) {
  unsigned number = 0;
  for (int index = 0; index < count; ++index) number |= unsigned{bytes[index]} << 8 * index;
  return number;
}

__device__ inline unsigned big_endian(Byte const* bytes) { return __byte_perm(little_endian(bytes, 4), 0, 0x0123); }

__device__ inline unsigned low_bits(unsigned bits, unsigned count) { return bits & ((1u << count) - 1); }

__device__ inline unsigned misalignment(void const* address) { return reinterpret_cast<Size>(address) % 16; }

// Tells the compiler that an address is not in shared memory, so that it can reorder accesses to the two.
template <typename T>
__device__ T* in_global(T* address) {
  __builtin_assume(__isGlobal(address));
  return address;
}

// Copies the host's tables from pinned memory. A copy engine might be busy with the next batches.
extern "C" __global__ void kvikio_load_tables(uint4* to, uint4 const* from, Size count) {
  for (Size at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x) {
    to[at] = __ldcv(from + at);
  }
}
