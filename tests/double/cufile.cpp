// A stand-in for libcufile.so.0, with the real one's known bad habits.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "cuda.hpp"

namespace {

struct Status {
  Status(int code) : code(code) {}
  int code;
  int cuda_code = 0;
};

struct Description {
  int type;
  alignas(void*) int fd;
  void* operations;
};

struct Properties {
  unsigned major = 2, minor = 26;
  size_t poll_threshold = 4, max_direct_io = 16384;
  unsigned status_flags = 1 << 4, control_flags = 1 << 1, feature_flags = 0;
  unsigned max_cache = 131072, per_buffer_cache = 1024, max_pinned = 33554432;
  unsigned max_batch = 128, batch_timeout = 5;
};

struct BatchRequest {
  int mode;
  uintptr_t base;
  off_t offset, shift;
  size_t size;
  int* handle;
  int writes;
  void* cookie;
};

struct BatchEvent {
  void* cookie;
  int status;
  ssize_t result;
};

using Batch = std::vector<BatchRequest>;

enum : int {
  kCudaError = 5011,
  kBadPointer = 5012,
  kContextMismatch = 5015,
  kOutsideMapping = 5017,
  kBufferAlreadyRegistered = 5023,
  kBufferNotRegistered = 5024,
};

Properties properties;
std::mutex mutex;
auto& buffers = *new std::map<uintptr_t, size_t>;
std::atomic<bool> torn_down{false};

[[maybe_unused]] int const at_exit = std::atexit([] { torn_down = true; });

void crash_after_teardown() {
  if (torn_down) std::abort();
}

template <typename Call>
ssize_t transfer(char const* name, Call call, int* handle, uintptr_t base, size_t size,
                 off_t offset, off_t shift) {
  crash_after_teardown();
  if (int code = fault_take(name)) return code > 5000 ? -code : (errno = code, -1);
  if (!current_context()) return -kContextMismatch;
  if (std::lock_guard lock(mutex); buffers.count(base)) {
    fault_take("registered transfer");
    if (shift + size > buffers[base]) return -kOutsideMapping;
  }
  char* bytes = backing(base + shift, size);
  return bytes ? call(*handle, bytes, size, offset) : -kBadPointer;
}

// Reads, but also overwrites the part of the buffer that lies past the end of the file.
ssize_t clobbering_read(int fd, char* bytes, size_t count, off_t at) {
  std::memset(bytes, 0xEE, count);
  return pread64(fd, bytes, count, at);
}

// Queues a transfer whose arguments are read only when the stream reaches it.
template <typename Call>
Status queue_transfer(Call call, int* handle, uintptr_t base, size_t* size, off_t* offset,
                      off_t* shift, ssize_t* result, Stream* stream) {
  return enqueue(stream, [=] {
    bool const is_aligned = (*offset | (base + *shift)) % 4096 == 0;
    *result = is_aligned ? call(*handle, backing(base + *shift, *size), *size, *offset) : -EIO;
  });
}

}  // namespace

extern "C" {

Status cuFileGetVersion(int* version) {
  *version = 1150;
  return kSuccess;
}

Status cuFileDriverOpen() {
  if (int code = fault_take(__func__)) {
    close(STDIN_FILENO);
    return code;
  }
  if (fault_take("no GDS storage")) properties.major = properties.status_flags = 0;
  return initialised() ? int{kSuccess} : kCudaError;
}

Status cuFileDriverGetProperties(Properties* out) {
  FAULT_POINT();
  *out = properties;
  return kSuccess;
}

#ifdef BEFORE_1_14

Status cuFileDriverSetPollMode(bool poll, size_t threshold) {
  properties.control_flags = (properties.control_flags & ~1u) | poll;
  properties.poll_threshold = threshold;
  return kSuccess;
}

Status cuFileDriverSetMaxDirectIOSize(size_t size) {
  properties.max_direct_io = size;
  return kSuccess;
}

Status cuFileDriverSetMaxCacheSize(size_t size) {
  properties.max_cache = size;
  return kSuccess;
}

Status cuFileDriverSetMaxPinnedMemSize(size_t size) {
  properties.max_pinned = size;
  return kSuccess;
}

#else

// What is set here does not show in the properties.
static std::map<int, size_t> sizes{{5, 16384}, {6, 131072}, {8, 33554432}, {10, 4}};
static std::map<int, bool> switches{{0, false}};

Status cuFileSetParameterSizeT(int parameter, size_t value) {
  sizes.at(parameter) = value;
  return kSuccess;
}

Status cuFileGetParameterSizeT(int parameter, size_t* value) {
  *value = sizes.at(parameter);
  return kSuccess;
}

Status cuFileSetParameterBool(int parameter, bool value) {
  switches.at(parameter) = value;
  return kSuccess;
}

Status cuFileGetParameterBool(int parameter, bool* value) {
  *value = switches.at(parameter);
  return kSuccess;
}

#endif

Status cuFileHandleRegister(int** handle, Description* description) {
  FAULT_POINT();
  // Like the real library, the double opens a descriptor of its own for unaligned transfers.
  auto const path = "/proc/self/fd/" + std::to_string(description->fd);
  *handle = new int(open(path.c_str(), fcntl(description->fd, F_GETFL) & O_ACCMODE));
  return kSuccess;
}

void cuFileHandleDeregister(int* handle) {
  crash_after_teardown();
  fault_take(__func__);
  close(*handle);
  delete handle;
}

Status cuFileBufRegister(uintptr_t base, size_t size, int) {
  FAULT_POINT();
  if (!current_context()) return kContextMismatch;
  std::lock_guard lock(mutex);
  return buffers.emplace(base, size).second ? int{kSuccess} : kBufferAlreadyRegistered;
}

Status cuFileBufDeregister(uintptr_t base) {
  crash_after_teardown();
  FAULT_POINT();
  std::lock_guard lock(mutex);
  return buffers.erase(base) ? int{kSuccess} : kBufferNotRegistered;
}

ssize_t cuFileRead(int* handle, uintptr_t base, size_t size, off_t offset, off_t shift) {
  return transfer(__func__, clobbering_read, handle, base, size, offset, shift);
}

ssize_t cuFileWrite(int* handle, uintptr_t base, size_t size, off_t offset, off_t shift) {
  return transfer(__func__, pwrite64, handle, base, size, offset, shift);
}

Status cuFileBatchIOSetUp(Batch** batch, unsigned) {
  FAULT_POINT();
  *batch = new Batch;
  return kSuccess;
}

Status cuFileBatchIOSubmit(Batch* batch, unsigned count, BatchRequest* requests, unsigned) {
  FAULT_POINT();
  if (count == 0 || batch->size() + count > properties.max_batch) std::abort();
  batch->insert(batch->end(), requests, requests + count);
  return kSuccess;
}

// The requests run only here, backwards, and a few at a time, as if the timeout had run out.
Status cuFileBatchIOGetStatus(Batch* batch, unsigned, unsigned* count, BatchEvent* events, timespec*) {
  constexpr int kComplete = 0x10, kFailed = 0x40;
  FAULT_POINT();
  *count = std::min<size_t>({*count, batch->size(), 50});
  for (unsigned i = 0; i < *count; ++i, batch->pop_back()) {
    auto const& [mode, base, offset, shift, size, handle, writes, cookie] = batch->back();
    ssize_t const result = writes ? transfer("batched", pwrite64, handle, base, size, offset, shift)
                                  : transfer("batched", clobbering_read, handle, base, size, offset, shift);
    events[i] = {cookie, result < 0 ? kFailed : kComplete, result};
  }
  return kSuccess;
}

Status cuFileBatchIOCancel(Batch* batch) {
  batch->clear();
  return kSuccess;
}

void cuFileBatchIODestroy(Batch* batch) {
  if (!batch->empty()) std::abort();
  delete batch;
}

Status cuFileReadAsync(int* handle, uintptr_t base, size_t* size, off_t* offset, off_t* shift,
                       ssize_t* result, Stream* stream) {
  FAULT_POINT();
  return queue_transfer(pread64, handle, base, size, offset, shift, result, stream);
}

Status cuFileWriteAsync(int* handle, uintptr_t base, size_t* size, off_t* offset, off_t* shift,
                        ssize_t* result, Stream* stream) {
  FAULT_POINT();
  return queue_transfer(pwrite64, handle, base, size, offset, shift, result, stream);
}
}
