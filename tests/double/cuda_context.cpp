// Devices and contexts.
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "cuda.hpp"

namespace {

constexpr int kDevices = 2;

std::atomic<pid_t> initialised_in{0};
std::atomic<uint64_t> last_id{0};
std::mutex primary_mutex;
Context* const primary = new Context[kDevices];

// The context stack is plain data, so that it outlives the thread's destructors, as the real driver's does.
thread_local Context* stack[16];
thread_local int depth = 0;

int setting(char const* variable, int otherwise) {
  char const* chosen = std::getenv(variable);
  return chosen ? std::atoi(chosen) : otherwise;
}

}  // namespace

bool initialised() { return initialised_in == getpid(); }

Context* current_context() { return depth && stack[depth - 1]->id ? stack[depth - 1] : nullptr; }

extern "C" {

int cuInit(unsigned) {
  FAULT_POINT();
  pid_t nobody = 0;
  initialised_in.compare_exchange_strong(nobody, getpid());
  return initialised() ? kSuccess : kNotInitialized;
}

int cuDriverGetVersion(int* version) { return set_output(version, setting("DOUBLE_DRIVER_VERSION", 13000)); }

int cuGetErrorName(int code, char const** name) {
  switch (code) {
    case kOutOfMemory: return set_output(name, "CUDA_ERROR_OUT_OF_MEMORY");
    case kNotInitialized: return set_output(name, "CUDA_ERROR_NOT_INITIALIZED");
    case kNoDevice: return set_output(name, "CUDA_ERROR_NO_DEVICE");
    case 700: return set_output(name, "CUDA_ERROR_ILLEGAL_ADDRESS");
    default: *name = nullptr; return kInvalidValue;
  }
}

int cuGetErrorString(int code, char const** text) { return cuGetErrorName(code, text); }

int cuDeviceGetCount(int* count) {
  NEEDS_INIT();
  return set_output(count, kDevices);
}

int cuDeviceGet(int* device, int ordinal) {
  NEEDS_INIT();
  return ordinal >= 0 && ordinal < kDevices ? set_output(device, ordinal) : kInvalidDevice;
}

int cuDeviceGetName(char* name, int capacity, int device) {
  NEEDS_INIT();
  std::snprintf(name, capacity, "Test double %d", device);
  return kSuccess;
}

int cuDeviceTotalMem_v2(size_t* bytes, int) {
  NEEDS_INIT();
  return set_output(bytes, size_t{16} << 30);
}

int cuDeviceGetUuid_v2(char* uuid, int device) {
  NEEDS_INIT();
  std::memset(uuid, device + 1, 16);
  return kSuccess;
}

int cuDeviceGetAttribute(int* value, int attribute, int) {
  NEEDS_INIT();
  int const capability = setting("DOUBLE_CAPABILITY", 90);
  // 1 stands for HMM, and 2 for page tables that are shared with the CPU.
  int const pageable = setting("DOUBLE_PAGEABLE_ACCESS", 0);
  std::map<int, int> const known{{1, 1024},  {10, 32},     {16, 132},             {39, 2048},
                                 {134, -1},  {97, 232448}, {75, capability / 10}, {76, capability % 10},
                                 {88, pageable > 0}, {100, pageable > 1}};
  return known.count(attribute) ? set_output(value, known.at(attribute)) : kInvalidValue;
}

int cuDevicePrimaryCtxGetState(int device, unsigned*, int* active) {
  NEEDS_INIT();
  return set_output(active, primary[device].id != 0);
}

int cuDevicePrimaryCtxRetain(Context** context, int device) {
  NEEDS_INIT();
  std::lock_guard lock(primary_mutex);
  if (primary[device].id == 0) {
    primary[device].device = device;
    primary[device].id = ++last_id;
  }
  return set_output(context, &primary[device]);
}

int cuDevicePrimaryCtxReset_v2(int device) {
  NEEDS_INIT();
  free_memory_of(&primary[device]);
  primary[device].id = 0;
  return kSuccess;
}

int cuCtxPushCurrent_v2(Context* context) {
  NEEDS_INIT();
  return context ? set_output(&stack[depth++], context) : kInvalidContext;
}

int cuCtxPopCurrent_v2(Context** context) {
  NEEDS_INIT();
  return depth ? set_output(context, stack[--depth]) : kInvalidContext;
}

int cuCtxSetCurrent(Context* context) {
  NEEDS_INIT();
  depth = std::max(depth, 1);
  return set_output(&stack[depth - 1], context);
}

int cuCtxCreate_v2(Context** context, unsigned, int device) {
  NEEDS_INIT();
  *context = new Context{device, ++last_id, {}};
  return cuCtxPushCurrent_v2(*context);
}

// NVIDIA's libkvikio looks these up, and does not call them here.
int cuCtxCreate_v4() { std::abort(); }
int cuCtxDestroy_v2() { std::abort(); }
int cuDevicePrimaryCtxRelease_v2() { return kSuccess; }

int cuCtxGetCurrent(Context** context) {
  NEEDS_INIT();
  return set_output(context, depth ? stack[depth - 1] : nullptr);
}

int cuCtxGetDevice(int* device) {
  NEEDS_CONTEXT();
  return set_output(device, current_context()->device);
}

int cuCtxGetId(Context* context, uint64_t* id) {
  NEEDS_INIT();
  return context->id ? set_output(id, context->id) : kContextIsDestroyed;
}
}
