#include "computation.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <thread>

#include "driver.hpp"
#include "workbench.hpp"

namespace {

using Clock = std::chrono::steady_clock;

template <typename... Arguments>
void cublas(char const* name, Arguments... arguments) {
  static void* const library = [] {
    void* const newer = dlopen("libcublas.so.13", RTLD_NOW);
    return newer ? newer : dlopen("libcublas.so.12", RTLD_NOW);
  }();
  if (!library) throw std::runtime_error("put the folder of libcublas in LD_LIBRARY_PATH");
  if (int const code = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...)) {
    throw std::runtime_error(name + std::string(" failed with ") + std::to_string(code));
  }
}

constexpr char kStencil[] = R"(.version 7.0
  .target sm_70
  .address_size 64
  .visible .entry stencil(.param .u64 to, .param .u64 from) {
    .reg .b64 %at, %to, %from;
    .reg .b32 %block, %thread;
    .reg .f32 %sum, %value;
    mov.u32 %block, %ctaid.x;
    mov.u32 %thread, %tid.x;
    mad.lo.u32 %thread, %block, 512, %thread;
    mul.wide.u32 %at, %thread, 4;
    ld.param.u64 %from, [from];
    add.u64 %from, %from, %at;
    ld.global.f32 %sum, [%from];
    ld.global.f32 %value, [%from + 65532];
    add.f32 %sum, %sum, %value;
    ld.global.f32 %value, [%from + 65536];
    fma.rn.f32 %sum, %value, -4.0, %sum;
    ld.global.f32 %value, [%from + 65540];
    add.f32 %sum, %sum, %value;
    ld.global.f32 %value, [%from + 131072];
    add.f32 %sum, %sum, %value;
    ld.param.u64 %to, [to];
    add.u64 %to, %to, %at;
    st.global.f32 [%to], %sum;
    ret;
  })";

}  // namespace

Computation products() {
  constexpr int kSide = 8192, kBfloat16 = 14, kComputeInFloat = 68, kAnyAlgorithm = -1;
  // Numbers of either sign from 1/2 to 1. Zeros would draw less power, and so run faster.
  std::vector<uint16_t> numbers(size_t{kSide} * kSide);
  std::ranges::generate(numbers, [random = std::minstd_rand()]() mutable { return (random() & 0x807f) | 0x3f00; });
  size_t const size = 2 * numbers.size();
  char* const matrices = device_buffer(3 * size);
  for (size_t at : {size_t{0}, size}) check(cuMemcpyHtoDAsync(address(matrices + at), numbers.data(), size, nullptr));
  check(cuStreamSynchronize(nullptr));
  void* handle;
  cublas("cublasCreate_v2", &handle);
  return {"products", [=](void* stream) {
            float const one = 1, zero = 0;
            cublas("cublasSetStream_v2", handle, stream);
            cublas("cublasGemmEx", handle, 0, 0, kSide, kSide, kSide, &one, matrices, kBfloat16, kSide, matrices + size,
                   kBfloat16, kSide, &zero, matrices + 2 * size, kBfloat16, kSide, kComputeInFloat, kAnyAlgorithm);
          }};
}

Computation stencil() {
  CUfunction const kernel = load_kernel(kStencil, "stencil");
  return {"stencil", [=, to = device_buffer(GiB), from = device_buffer(GiB + MiB)](void* stream) mutable {
            void* arguments[] = {&to, &from};
            check(cuLaunchKernel(kernel, GiB / 4 / 512, 1, 1, 512, 1, 1, 0, CUstream(stream), arguments, nullptr));
          }};
}

double rate_during(Computation const& computation, std::function<void()> const& work) {
  constexpr size_t kAhead = 16;
  static CUstream const stream = new_stream();
  CUevent events[kAhead];
  for (CUevent& event : events) check(cuEventCreate(&event, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING));
  size_t launched = 0;
  auto const launch = [&] {
    computation.launch(stream);
    check(cuEventRecord(events[launched++ % kAhead], stream));
  };
  while (launched < kAhead) launch();

  std::vector<Clock::time_point> ends;
  std::jthread launcher([&](std::stop_token stop) {
    start_cuda();
    for (; !stop.stop_requested(); launch()) {
      check(cuEventSynchronize(events[launched % kAhead]));
      ends.push_back(Clock::now());
    }
  });
  auto const start = Clock::now();
  work();
  auto const end = Clock::now();
  launcher = {};
  check(cuStreamSynchronize(stream));
  for (CUevent event : events) check(cuEventDestroy(event));
  auto const rounds = std::ranges::count_if(ends, [&](auto time) { return start <= time && time <= end; });
  return rounds / std::chrono::duration<double>(end - start).count();
}
