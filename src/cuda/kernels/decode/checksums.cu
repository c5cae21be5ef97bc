// Checksums, each computed by all threads of a block: CRC-32 (RFC 1952), CRC-32C (RFC 3720),
// Adler-32 (RFC 1950), HDF5's Fletcher-32, and XXH64, as RFC 8878 uses it.

// Polynomials over GF(2), with x^0 in the top bit.
__host__ __device__ constexpr unsigned times_x(unsigned value, unsigned modulus) {
  return value >> 1 ^ (value & 1 ? modulus : 0);
}

__host__ __device__ constexpr unsigned multiply(unsigned a, unsigned b, unsigned modulus) {
  unsigned product = 0;
  for (; a; a <<= 1, b = times_x(b, modulus)) product ^= a >> 31 ? b : 0;
  return product;
}

struct Crc {
  unsigned modulus;
  // What 2^index zero bytes multiply the register by.
  unsigned skips[28];

  __host__ __device__ constexpr Crc(unsigned polynomial) : modulus(polynomial), skips{1u << 23} {
    for (int index = 1; index < 28; ++index) skips[index] = multiply(skips[index - 1], skips[index - 1], modulus);
  }
};

__constant__ constexpr Crc kCrcs[] = {Crc(0xedb88320), Crc(0x82f63b78)};

// Each thread takes a slice, and moves the slice's register on to the end. `tables` has 1024 words.
__device__ __noinline__ unsigned crc_of(Byte const* bytes, unsigned size, unsigned kind, unsigned* tables) {
  __shared__ unsigned combined;
  Crc const& crc = kCrcs[kind];
  __syncthreads();
  unsigned state = threadIdx.x;
  for (unsigned table = 0; table < 4; ++table) {
    for (int bit = 0; bit < 8; ++bit) state = times_x(state, crc.modulus);
    tables[256 * table + threadIdx.x] = state;
  }
  if (threadIdx.x == 0) combined = 0;
  __syncthreads();

  unsigned const slice = (size / kThreads + 16) / 16 * 16;
  unsigned at = min(size, threadIdx.x * slice);
  unsigned const end = min(size, at + slice);
  state = threadIdx.x == 0 ? ~0u : 0;
  auto const add_word = [&](unsigned word) {
    word ^= state;
    state = tables[768 + (word & 255)] ^ tables[512 + (word >> 8 & 255)] ^ tables[256 + (word >> 16 & 255)] ^
            tables[word >> 24];
  };
#pragma unroll 2
  for (; at + 16 <= end; at += 16) {
    uint4 const vector = load_unaligned(bytes + at);
    add_word(vector.x), add_word(vector.y), add_word(vector.z), add_word(vector.w);
  }
  for (; at < end; ++at) state = state >> 8 ^ tables[(state ^ bytes[at]) & 255];
  for (unsigned rest = size - end; rest && state; rest &= rest - 1) {
    state = multiply(state, crc.skips[__ffs(rest) - 1], crc.modulus);
  }
  atomicXor(&combined, state);
  __syncthreads();
  return ~combined;
}

// The sum of some numbers, and the sum of its running totals, each reduced but zero only if all are.
struct RunningSums {
  unsigned plain, running;
};

// The numbers are big-endian, and have kWidth bytes. A last one is padded with zeros.
template <unsigned kWidth, unsigned kModulus>
__device__ RunningSums running_sums(Byte const* bytes, unsigned size) {
  unsigned const count = (size + kWidth - 1) / kWidth, whole = size - size % 16;
  auto const weight = [](unsigned at) { return kWidth == 2 && at % 2 == 0 ? 256u : 1u; };
  Size plain = 0, running = 0;
#pragma unroll 4
  for (unsigned at = 16 * threadIdx.x; at < whole; at += 16 * kThreads) {
    uint4 const vector = load_unaligned(bytes + at);
    unsigned const words[] = {vector.x, vector.y, vector.z, vector.w};
    unsigned sum = 0, late = 0;
#pragma unroll
    for (unsigned index = 0; index < 16; ++index) {
      unsigned const value = (words[index / 4] >> index % 4 * 8 & 255) * weight(index);
      sum += value, late += index / kWidth * value;
    }
    plain += sum, running += Size{sum} * (count - at / kWidth) - late;
  }
  if (unsigned const at = whole + threadIdx.x; at < size) {
    unsigned const value = bytes[at] * weight(at);
    plain += value, running += Size{value} * (count - at / kWidth);
  }
  auto const reduce = [](Size sum) { return sum ? unsigned((sum - 1) % kModulus) + 1 : 0; };
  return {reduce(sum_over_threads(reduce(plain)).total), reduce(sum_over_threads(reduce(running)).total)};
}

__device__ __noinline__ unsigned adler32_of(Byte const* bytes, unsigned size) {
  constexpr unsigned kModulus = 65521;
  RunningSums const sums = running_sums<1, kModulus>(bytes, size);
  return (sums.running + size) % kModulus << 16 | (sums.plain + 1) % kModulus;
}

__device__ inline unsigned fletcher32_of(Byte const* bytes, unsigned size) {
  RunningSums const sums = running_sums<2, 65535>(bytes, size);
  return sums.running << 16 | sums.plain;
}

// Returns the low half of the hash. Its four accumulators are serial, so the other threads only
// prepare their input in `staged`, which has room for 2048 numbers.
__device__ __noinline__ unsigned xxh64_of(Byte const* bytes, unsigned size, Size* staged) {
  constexpr Size k1 = 0x9e3779b185ebca87, k2 = 0xc2b2ae3d27d4eb4f, k3 = 0x165667b19e3779f9, k4 = 0x85ebca77c2b2ae63,
                 k5 = 0x27d4eb2f165667c5;
  constexpr unsigned kStaged = 2048 * 8;
  auto const rotate = [](Size value, int bits) { return value << bits | value >> (64 - bits); };
  auto const scramble = [&](Size value) { return rotate(value * k2, 31) * k1; };
  unsigned const whole = size - size % 32;
  Size accumulator = threadIdx.x == 0 ? k1 + k2 : threadIdx.x == 1 ? k2 : threadIdx.x == 2 ? 0 : 0 - k1;
  for (unsigned first = 0; first < whole; first += kStaged) {
    unsigned const length = min(whole - first, kStaged);
    __syncthreads();
#pragma unroll 4
    for (unsigned at = 16 * threadIdx.x; at < length; at += 16 * blockDim.x) {
      uint4 const vector = load_unaligned(bytes + first + at);
      staged[at / 8] = (Size{vector.y} << 32 | vector.x) * k2;
      staged[at / 8 + 1] = (Size{vector.w} << 32 | vector.z) * k2;
    }
    __syncthreads();
    if (threadIdx.x >= 4) continue;
#pragma unroll 8
    for (unsigned index = threadIdx.x; index < length / 8; index += 4) {
      accumulator = rotate(accumulator + staged[index], 31) * k1;
    }
  }
  __syncthreads();
  if (threadIdx.x < 4) staged[threadIdx.x] = accumulator;
  __syncthreads();

  Size hash = k5;
  if (whole) {
    hash = rotate(staged[0], 1) + rotate(staged[1], 7) + rotate(staged[2], 12) + rotate(staged[3], 18);
    for (int index = 0; index < 4; ++index) hash = (hash ^ scramble(staged[index])) * k1 + k4;
  }
  hash += size;
  unsigned at = whole;
  for (; at + 8 <= size; at += 8) {
    Size const word = Size{little_endian(bytes + at + 4, 4)} << 32 | little_endian(bytes + at, 4);
    hash = rotate(hash ^ scramble(word), 27) * k1 + k4;
  }
  for (; at + 4 <= size; at += 4) hash = rotate(hash ^ little_endian(bytes + at, 4) * k1, 23) * k2 + k3;
  for (; at < size; ++at) hash = rotate(hash ^ bytes[at] * k5, 11) * k1;
  hash = (hash ^ hash >> 33) * k2;
  hash = (hash ^ hash >> 29) * k3;
  return unsigned(hash ^ hash >> 32);
}

// Checks the little-endian checksum at one end of each chunk. A block takes a chunk.
extern "C" __global__ void __launch_bounds__(kThreads) kvikio_check_sums(Step step) {
  __shared__ unsigned tables[1024];
  Byte const* const input = step.input(blockIdx.x);
  unsigned const size = step.input_size(blockIdx.x) - 4;
  Byte const* const bytes = step.checksum_is_first ? input + 4 : input;
  unsigned const sum = step.checksum == kAdler32      ? adler32_of(bytes, size)
                       : step.checksum == kFletcher32 ? fletcher32_of(bytes, size)
                                                      : crc_of(bytes, size, step.checksum, tables);
  if (threadIdx.x == 0 && sum != little_endian(step.checksum_is_first ? input : input + size, 4)) {
    step.decline(blockIdx.x);
  }
}
