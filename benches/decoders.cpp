// The decoding kernels beside nvCOMP's, on the same chunks, which are already in device memory.
// Usage: decoders FATBIN [MIB...], where each number is an amount to decode at once.
#include <nvcomp/deflate.h>
#include <nvcomp/gzip.h>
#include <nvcomp/lz4.h>
#include <nvcomp/zstd.h>

#include <future>

// CUDA's headers define these too.
#undef __constant__
#undef __device__
#undef __global__
#undef __host__
#undef __shared__
#include "../tests/kernels/reference_codecs.hpp"

namespace {

// Larger amounts repeat these chunks, each time in memory of their own.
constexpr unsigned kDistinctBytes = 32 << 20, kMib = 1 << 20;

// Returns one of the 2 MiB chunks of the arrays that compressed.py reads.
Bytes chunk_of(bool is_image, unsigned number) {
  std::mt19937 bits(number);
  std::normal_distribution<float> noise;
  unsigned const depth = is_image ? 64 : 32;
  Bytes bytes(2 * kMib);
  for (unsigned index = 0; index < depth * 128 * 128; ++index) {
    float const x = number * 3 % 8 * 128 + index % 128, y = number / 2 * 128 + index / 128 % 128;
    float const z = number % 8 * 64 + index / (128 * 128);
    float const wave = std::sin(x / 37 + z / 11) * std::cos(y / 53 - z / 17) + std::sin((x + y) / 211);
    float const light = 100 + 400 * max(wave, 0.f) * wave;
    unsigned const value = is_image ? unsigned(light + std::sqrt(light) * noise(bits))
                                    : same_bits<unsigned>(280 + 15 * wave + 0.1f * noise(bits)) & ~0x7ffu;
    std::memcpy(&bytes[index * (is_image ? 2 : 4)], &value, is_image ? 2 : 4);
  }
  return bytes;
}

struct Sample {
  std::vector<Bytes> plain, stored;
};

// LZ4 and gzip get shuffled bytes, as they usually do.
Sample sample_of(bool is_image, unsigned format, unsigned size) {
  auto const make = [=](unsigned number) {
    Bytes const whole = chunk_of(is_image, number);
    unsigned const element = format == kZstd ? 1 : is_image ? 2 : 4;
    Sample part;
    for (unsigned start = 0; start < whole.size(); start += size) {
      Bytes& plain = part.plain.emplace_back(size);
      for (unsigned at = 0; at < size; ++at) plain[at % element * (size / element) + at / element] = whole[start + at];
      part.stored.push_back(format == kLz4 ? lz4_encode(plain, -1) : format == kZstd ? zstd_encode(plain, {}) : deflate_encode(plain, kGzip, {4}));
    }
    return part;
  };
  std::vector<std::future<Sample>> parts;
  for (unsigned number = 0; number < kDistinctBytes / (2 * kMib); ++number) parts.push_back(std::async(std::launch::async, make, number));
  Sample all;
  for (auto& future : parts) {
    Sample const part = future.get();
    all.plain.insert(all.plain.end(), part.plain.begin(), part.plain.end());
    all.stored.insert(all.stored.end(), part.stored.begin(), part.stored.end());
  }
  return all;
}

template <typename Queue>
float milliseconds(Queue queue) {
  void *start, *end;
  float taken;
  Gpu::call("cuEventCreate", &start, 0), Gpu::call("cuEventCreate", &end, 0);
  Gpu::call("cuEventRecord", start, nullptr);
  queue();
  Gpu::call("cuEventRecord", end, nullptr), Gpu::call("cuEventSynchronize", end);
  Gpu::call("cuEventElapsedTime", &taken, start, end);
  Gpu::call("cuEventDestroy_v2", start), Gpu::call("cuEventDestroy_v2", end);
  return taken;
}

// Returns the median time of three runs, or the second of two slow ones. Returns infinity if the first and last chunks are not right.
template <typename Run>
float measure(Gpu& gpu, Batch const& batch, Sample const& sample, Run run) {
  Gpu::call("cuMemsetD8_v2", batch.output(), 0x5a, Size{batch.step.count} * batch.step.pitch);
  float const first = run(), second = run();
  float times[] = {first, second, second > 500 ? second : run()};
  Bytes found(batch.step.size);
  for (unsigned chunk : {0u, batch.step.count - 1}) {
    gpu.copy(found.data(), batch.step.output(chunk), found.size());
    if (found != sample.plain[chunk % sample.plain.size()]) return INFINITY;
  }
  std::sort(times, times + 3);
  return times[1];
}

// `skipped` has the bytes of a wrapper that this decoder does not take: those before and those after.
template <typename Options, typename Scratch, typename Decode>
float nvcomp(Gpu& gpu, Batch& batch, Sample const& sample, Options options, Scratch scratch_of, Decode decode, std::pair<int, int> skipped = {}) {
  Size const count = batch.step.count, size = batch.step.size;
  size_t scratch_size = 0;
  if (scratch_of(count, size, options, &scratch_size, count * size, nullptr) != nvcompSuccess) return INFINITY;
  std::vector<size_t> columns(4 * count, size);
  for (Size index = 0; index < count; ++index) {
    columns[index] = Size(batch.chunks[index].stored + skipped.first);
    columns[count + index] = batch.chunks[index].size - skipped.first - skipped.second;
    columns[2 * count + index] = Size(batch.step.output(index));
  }
  Byte* const scratch = gpu.allocate(scratch_size + 1);
  size_t* const table = batch.allocate<size_t>(6 * count);
  gpu.copy(table, columns.data(), columns.size() * sizeof(size_t));
  float const taken = measure(gpu, batch, sample, [&] {
    return milliseconds([&] {
      decode(reinterpret_cast<void**>(table), table + count, table + 3 * count, table + 4 * count, count, scratch, scratch_size,
             reinterpret_cast<void**>(table + 2 * count), options, reinterpret_cast<nvcompStatus_t*>(table + 5 * count), nullptr);
    });
  });
  gpu.release(scratch);
  return taken;
}

// nvCOMP has three decoders for gzip's streams, and the fastest counts. One is meant for a few large streams, and
// does not end in reasonable time with many.
float nvcomp_at_its_best(Gpu& gpu, Batch& batch, Sample const& sample, std::vector<Bytes const*> const& stored) {
#define DECODER(name) nvcompBatched##name##DecompressGetTempSize, nvcompBatched##name##DecompressAsync
  if (batch.step.format == kLz4) return nvcomp(gpu, batch, sample, nvcompBatchedLZ4DecompressDefaultOpts, DECODER(LZ4));
  if (batch.step.format == kZstd) return nvcomp(gpu, batch, sample, nvcompBatchedZstdDecompressDefaultOpts, DECODER(Zstd));
  auto lookahead = nvcompBatchedGzipDecompressDefaultOpts;
  lookahead.algorithm = NVCOMP_GZIP_DECOMPRESS_ALGORITHM_LOOKAHEAD;
  // This one aligns what follows gzip's header.
  Batch shifted(gpu, batch.step, stored, 6, 1);
  return min({nvcomp(gpu, shifted, sample, nvcompBatchedDeflateDecompressDefaultOpts, DECODER(Deflate), {10, 8}),
              nvcomp(gpu, batch, sample, nvcompBatchedGzipDecompressDefaultOpts, DECODER(Gzip)),
              batch.step.size < kMib || batch.step.count > 16 ? INFINITY : nvcomp(gpu, batch, sample, lookahead, DECODER(Gzip))});
}

void compare(Gpu& gpu, Sample const& sample, unsigned format, Size total) {
  Step step{};
  step.size = sample.plain[0].size(), step.format = format;
  std::vector<Bytes const*> stored;
  for (Size index = 0; index < total / step.size; ++index) stored.push_back(&sample.stored[index % sample.stored.size()]);
  Batch batch(gpu, step, stored, 0, 1);
  batch.is_wide = format == kZstd && stored.size() <= gpu.full_grid / 16;
  float const ours = measure(gpu, batch, sample, [&] {
    batch.load_tables();
    return milliseconds([&] { batch.each_kernel([&](auto... arguments) { gpu.launch(arguments...); }); });
  });
  auto const outcomes = batch.outcomes();
  if (ours == INFINITY || std::any_of(outcomes.begin(), outcomes.end(), [](Chunk const& chunk) { return chunk.is_declined; })) {
    std::fprintf(stderr, "the kernels have declined a chunk, or decoded it wrongly\n");
    std::exit(1);
  }
  std::printf("%5llu MiB: %6.1f GB/s, ms by kernel", total / kMib, total / ours / 1e6);
  batch.load_tables();
  batch.each_kernel([&](auto... arguments) { std::printf(" %.2f", milliseconds([&] { gpu.launch(arguments...); })); });
  std::fflush(stdout);
  float const theirs = nvcomp_at_its_best(gpu, batch, sample, stored);
  std::printf("; nvCOMP %.1f GB/s, ratio %.2f\n", total / theirs / 1e6, theirs / ours);
}

}  // namespace

int main(int count, char** arguments) {
  Gpu gpu(arguments[1]);
  for (auto [name, format] : {std::pair{"LZ4", kLz4}, {"zstd", kZstd}, {"gzip", kGzip}}) {
    for (bool is_image : {true, false}) {
      for (unsigned size : {kMib / 8, 2 * kMib}) {
        Sample const sample = sample_of(is_image, format, size);
        for (int index = 2; index < max(count, 3); ++index) {
          std::printf("%-4s %s, chunks of %4u KiB, ", name, is_image ? "image" : "field", size >> 10);
          compare(gpu, sample, format, Size{kMib} * (index < count ? std::atoi(arguments[index]) : 2048));
        }
      }
    }
  }
}
