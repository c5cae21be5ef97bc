// Runs the decoding kernels without the library: on the CPU, or from their fatbin on a GPU.
#pragma once

#include <dlfcn.h>

#include <cstring>
#include <vector>

#include "../double/decoders.hpp"

using namespace emulated;
using Bytes = std::vector<Byte>;

inline Size padded(Size size) { return (size + 15) / 16 * 16; }

struct Processor {
  virtual ~Processor() = default;
  virtual Byte* allocate(Size size) = 0;
  virtual void release(Byte* memory) = 0;
  virtual void copy(void* to, void const* from, Size size) = 0;
  virtual void launch(char const* kernel, unsigned blocks, unsigned threads, Step step) = 0;
  // The grid of a kernel whose blocks take work until none is left.
  unsigned full_grid = 2;
};

struct Cpu : Processor {
  Byte* allocate(Size size) override { return static_cast<Byte*>(std::malloc(size)); }
  void release(Byte* memory) override { std::free(memory); }
  void copy(void* to, void const* from, Size size) override { std::memcpy(to, from, size); }
  void launch(char const* kernel, unsigned blocks, unsigned threads, Step step) override {
    thread_block.launch(blocks, threads, [&, run = kStepKernels.at(kernel)] { run(step); });
  }
};

class Gpu : public Processor {
 public:
  explicit Gpu(char const* fatbin) {
    void* context;
    int multiprocessors;
    call("cuInit", 0);
    call("cuDevicePrimaryCtxRetain", &context, 0);
    call("cuCtxSetCurrent", context);
    call("cuDeviceGetAttribute", &multiprocessors, 16, 0);
    call("cuModuleLoad", &module_, fatbin);
    full_grid = 6 * multiprocessors;
  }

  template <typename... Arguments>
  static void call(char const* name, Arguments... arguments) {
    static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
    int const code = driver ? reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name))(arguments...) : -1;
    if (code == 0) return;
    std::fprintf(stderr, "%s failed with %d\n", name, code);
    std::exit(1);
  }

  Byte* allocate(Size size) override {
    Byte* memory;
    call("cuMemAlloc_v2", &memory, size);
    return memory;
  }
  void release(Byte* memory) override { call("cuMemFree_v2", memory); }
  void copy(void* to, void const* from, Size size) override { call("cuMemcpy", to, from, size); }
  void launch(char const* kernel, unsigned blocks, unsigned threads, Step step) override {
    void *function, *arguments[] = {&step};
    call("cuModuleGetFunction", &function, module_, kernel);
    call("cuLaunchKernel", function, blocks, 1, 1, threads, 1, 1, 0, nullptr, &arguments[0], nullptr);
  }

 private:
  void* module_;
};

// Chunks of one size, with the memory in which they are decoded.
class Batch {
 public:
  // `step` has the size, the container and the format. Each chunk's address is `offset` past a multiple of 16.
  Batch(Processor& processor, Step how, std::vector<Bytes const*> const& stored, unsigned offset, unsigned streams_each)
      : step(how), processor_(processor) {
    Size total = 0;
    for (Bytes const* bytes : stored) total += padded(offset + bytes->size());
    Byte* next = allocate<Byte>(max<Size>(total, 16));
    for (Bytes const* bytes : stored) {
      if (!bytes->empty()) processor.copy(next + offset, bytes->data(), bytes->size());
      chunks.push_back({next + offset, unsigned(bytes->size()), 0, {}, 0});
      next += padded(offset + bytes->size());
    }
    step.count = stored.size(), step.pitch = padded(step.size);
    step.max_streams = step.count * streams_each;
    step.chunks = allocate<Chunk>(step.count), step.counters = allocate<Counters>(1);
    step.streams = allocate<CompressedStream>(step.max_streams);
    step.to = allocate<Byte>(Size{step.count} * step.pitch);
    if (step.shuffle.kind != kUnshuffled) unshuffled_ = allocate<Byte>(Size{step.count} * step.pitch);
    if (step.format != kZstd) return;
    step.max_zstd_blocks = step.max_streams + step.count * (step.size / 256 + 8);
    step.zstd_blocks = allocate<ZstdBlock>(step.max_zstd_blocks);
    step.scratch_size = Size{step.count} * 3 * step.pitch + 48 * step.max_zstd_blocks;
    step.scratch = allocate<Byte>(step.scratch_size);
  }

  ~Batch() {
    for (Byte* memory : allocations_) processor_.release(memory);
  }

  template <typename T>
  T* allocate(Size count) {
    return reinterpret_cast<T*>(allocations_.emplace_back(processor_.allocate(count * sizeof(T))));
  }

  void load_tables() {
    Counters const zeros{};
    processor_.copy(step.chunks, chunks.data(), chunks.size() * sizeof(Chunk));
    processor_.copy(step.counters, &zeros, sizeof zeros);
  }

  // Calls `launch` with each kernel's name, its grid, its block and its argument.
  template <typename Launch>
  void each_kernel(Launch launch) const {
    unsigned const grid = min(processor_.full_grid, step.max_streams);
    launch("kvikio_split", step.count, kLanes, step);
    if (step.format == kZstd) {
      launch("kvikio_list_zstd_blocks", grid, kLanes, step);
      launch("kvikio_decode_zstd_entropy", processor_.full_grid, kLanes, step);
    }
    launch(step.format == kLz4 ? "kvikio_decode_lz4" : step.format == kZstd ? "kvikio_decode_zstd" : "kvikio_decode_deflate",
           grid, is_wide ? kWideThreads : kThreads, step);
    if (!unshuffled_) return;
    Step next = step;
    next.from = step.to, next.to = unshuffled_;
    launch("kvikio_unshuffle", step.count * ((step.size - 1) / kUnshufflePart + 1), kThreads, next);
  }

  void decode() {
    load_tables();
    each_kernel([&](auto... arguments) { processor_.launch(arguments...); });
  }

  std::vector<Chunk> outcomes() const {
    std::vector<Chunk> table(chunks.size());
    processor_.copy(table.data(), step.chunks, table.size() * sizeof(Chunk));
    return table;
  }

  Byte* output() const { return unshuffled_ ? unshuffled_ : step.to; }

  Step step;
  std::vector<Chunk> chunks;
  // Only Zstandard's kernel takes the larger blocks.
  bool is_wide = false;

 private:
  Processor& processor_;
  std::vector<Byte*> allocations_;
  Byte* unshuffled_ = nullptr;
};
