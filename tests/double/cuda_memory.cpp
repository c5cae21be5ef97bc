// Allocations, pointer attributes and copies.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "cuda.hpp"

namespace {

constexpr size_t kMapping = 32 << 20;

enum class Kind { device, pool, managed, pinned, pinned_pool, registered };

// A memory pool, which grows in steps of 32 MiB as the real ones do.
struct Pool {
  Kind kind;
  size_t used = 0;
  size_t reserved = 0;

  void reserve_at_least(size_t bytes) { reserved = (std::max(bytes, used) + (32 << 20) - 1) & -(32 << 20); }
};

struct Allocation {
  Kind kind;
  uintptr_t start;
  size_t size;
  char* bytes;
  Context* context;
  Pool* pool = nullptr;

  bool on_host() const { return kind >= Kind::pinned; }
  bool in_pool() const { return kind == Kind::pool || kind == Kind::pinned_pool; }
  bool is_accessible() const {
    return on_host() || kind == Kind::managed || (current_context() && current_context()->device == context->device);
  }
};

std::mutex mutex;
auto& allocations = *new std::map<uintptr_t, Allocation>;

std::optional<Allocation> find(uintptr_t address) {
  std::lock_guard lock(mutex);
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return {};
  Allocation const& found = std::prev(after)->second;
  return address < found.start + found.size ? std::optional(found) : std::nullopt;
}

void add(Kind kind, void* start, size_t size, void* bytes) {
  std::lock_guard lock(mutex);
  auto const address = reinterpret_cast<uintptr_t>(start);
  allocations[address] = {kind, address, size, static_cast<char*>(bytes), current_context()};
}

void* map(size_t size, int access) {
  return mmap(nullptr, size, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

int allocate(Kind kind, void** out, size_t size) {
  if (size == 0) return kInvalidValue;
  void* bytes = map(size, PROT_READ | PROT_WRITE);
  if (bytes == MAP_FAILED) return kOutOfMemory;
  *out = kind == Kind::device || kind == Kind::pool ? map(size, PROT_NONE) : bytes;
  add(kind, *out, size, bytes);
  return kSuccess;
}

int release(uintptr_t address) {
  std::lock_guard lock(mutex);
  auto node = allocations.extract(address);
  if (!node) return kInvalidValue;
  Allocation const& gone = node.mapped();
  if (gone.pool) gone.pool->used -= gone.size;
  if (gone.kind == Kind::registered) return kSuccess;
  if (reinterpret_cast<uintptr_t>(gone.bytes) != address) munmap(gone.bytes, gone.size);
  munmap(reinterpret_cast<void*>(address), gone.size);
  return kSuccess;
}

int copy(uintptr_t to, uintptr_t from, size_t size, Stream* stream) {
  auto host_pointer = [size](uintptr_t at) {
    return find(at) ? backing(at, size) : reinterpret_cast<char*>(at);
  };
  char* target = host_pointer(to);
  char const* source = host_pointer(from);
  if (!target || !source) return kInvalidValue;
  if (!find(from) && find(to) && size <= 64 << 10 && !is_captured(stream)) {
    // The real driver takes a little pageable memory at once, without a wait for the stream.
    return enqueue(stream, [target, bytes = std::vector(source, source + size)] {
      std::memcpy(target, bytes.data(), bytes.size());
    });
  }
  if (int code = enqueue(stream, [=] { std::memcpy(target, source, size); })) return code;
  // With pageable memory, the real driver does not return before it is done with that memory.
  return (find(to) && find(from)) || is_captured(stream) ? kSuccess : cuStreamSynchronize(stream);
}

template <typename T>
int repeat(uintptr_t to, T value, size_t count, Stream* stream) {
  T* target = reinterpret_cast<T*>(backing(to, count * sizeof value));
  if (!target || to % sizeof value) return kInvalidValue;
  return enqueue(stream, [=] { std::fill_n(target, count, value); });
}

}  // namespace

char* backing(uintptr_t address, size_t size) {
  auto const found = find(address);
  if (!found || address + size > found->start + found->size) return nullptr;
  return found->bytes + (address - found->start);
}

uintptr_t allocate_variable(size_t size) {
  void* address = nullptr;
  allocate(Kind::device, &address, size);
  return reinterpret_cast<uintptr_t>(address);
}

void free_memory_of(Context* context) {
  std::unique_lock lock(mutex);
  auto const snapshot = allocations;
  lock.unlock();
  for (auto const& [address, allocation] : snapshot) {
    if (allocation.context == context && !allocation.in_pool()) release(address);
  }
}

extern "C" {

int cuMemAlloc_v2(void** out, size_t size) {
  NEEDS_CONTEXT();
  return allocate(Kind::device, out, size);
}

int cuMemAllocAsync(void** out, size_t size, Stream*) {
  NEEDS_CONTEXT();
  return allocate(Kind::pool, out, size);
}

int cuMemAllocManaged(void** out, size_t size, unsigned) {
  NEEDS_CONTEXT();
  return allocate(Kind::managed, out, size);
}

int cuMemAllocHost_v2(void** out, size_t size) {
  NEEDS_CONTEXT();
  return allocate(Kind::pinned, out, size);
}

int cuMemHostAlloc(void** out, size_t size, unsigned) { return cuMemAllocHost_v2(out, size); }

int cuMemcpy3DAsync_v2(size_t const* fields, Stream* stream) {
  NEEDS_CONTEXT();
  // The fields of a CUDA_MEMCPY3D that a copy between addresses uses.
  size_t const from = fields[6], from_pitch = fields[9], to = fields[17], to_pitch = fields[20], size = fields[22];
  size_t const from_height = fields[10], to_height = fields[21], rows = fields[23], planes = fields[24];
  bool const is_from_device = static_cast<int>(fields[4]) == 2;
  if (size > std::min(from_pitch, to_pitch) || (rows * planes > 1 && (from_pitch | to_pitch) >> 31)) return kInvalidValue;
  if (rows > std::min(from_height, to_height) || (is_from_device && !find(from))) return kInvalidValue;
  for (size_t plane = 0; plane < planes; ++plane) {
    for (size_t row = 0; row < rows; ++row) {
      size_t const to_row = plane * to_height + row, from_row = plane * from_height + row;
      if (int code = copy(to + to_row * to_pitch, from + from_row * from_pitch, size, stream)) return code;
    }
  }
  return kSuccess;
}

int cuMemGetInfo_v2(size_t* free, size_t* total) {
  NEEDS_CONTEXT();
  std::lock_guard lock(mutex);
  *free = *total = size_t{16} << 30;
  for (auto const& [address, allocation] : allocations) *free -= allocation.on_host() ? 0 : allocation.size;
  return kSuccess;
}

int cuMemPoolCreate(Pool** pool, int const* properties) {
  NEEDS_INIT();
  bool const is_on_device = properties[2] == 1;
  return set_output(pool, new Pool{is_on_device ? Kind::pool : Kind::pinned_pool});
}

int cuMemPoolSetAccess(Pool*, void*, size_t) { return fault_take(__func__); }
int cuMemPoolSetAttribute(Pool*, int, void*) { return fault_take(__func__); }
int cuMemPoolDestroy(Pool*) { return fault_take(__func__); }

int cuMemPoolGetAttribute(Pool* pool, int, size_t* reserved) {
  NEEDS_INIT();
  std::lock_guard lock(mutex);
  return set_output(reserved, pool->reserved);
}

int cuMemPoolTrimTo(Pool* pool, size_t keep) {
  NEEDS_INIT();
  std::lock_guard lock(mutex);
  pool->reserve_at_least(std::min(keep, pool->reserved));
  return kSuccess;
}

int cuMemAllocFromPoolAsync(void** out, size_t size, Pool* pool, Stream*) {
  NEEDS_CONTEXT();
  if (int code = allocate(pool->kind, out, size)) return code;
  std::lock_guard lock(mutex);
  allocations[reinterpret_cast<uintptr_t>(*out)].pool = pool;
  pool->used += size;
  pool->reserve_at_least(pool->reserved);
  return kSuccess;
}

int cuMemFreeAsync(uintptr_t address, Stream* stream) {
  NEEDS_CONTEXT();
  if (!find(address)) return kInvalidValue;
  // A graph's memory is there for each replay.
  return is_captured(stream) ? kSuccess : enqueue(stream, [=] { release(address); });
}

int cuMemFree_v2(uintptr_t address) {
  NEEDS_CONTEXT();
  return release(address);
}

int cuMemFreeHost(uintptr_t address) {
  NEEDS_CONTEXT();
  return release(address);
}

int cuMemHostRegister_v2(void* start, size_t size, unsigned) {
  NEEDS_CONTEXT();
  if (find(reinterpret_cast<uintptr_t>(start))) return kAlreadyRegistered;
  add(Kind::registered, start, size, start);
  return kSuccess;
}

// Tells tests how many host bytes are registered. The real driver has no such call.
size_t double_registered_bytes() {
  std::lock_guard lock(mutex);
  size_t bytes = 0;
  for (auto const& [start, allocation] : allocations) bytes += allocation.kind == Kind::registered ? allocation.size : 0;
  return bytes;
}

int cuMemHostGetDevicePointer_v2(uintptr_t* mapped, uintptr_t address, unsigned) {
  NEEDS_CONTEXT();
  *mapped = address;
  return find(address) ? kSuccess : kInvalidValue;
}

// As in the real driver, this waits for all streams.
int cuMemHostUnregister(uintptr_t address) {
  NEEDS_CONTEXT();
  for (Queue* queue : all_queues()) queue->drain();
  return release(address) == kSuccess ? kSuccess : kNotRegistered;
}

int cuPointerGetAttributes(unsigned count, int const* names, void** values, uintptr_t address) {
  NEEDS_INIT();
  auto const found = find(address);
  for (unsigned i = 0; i < count; ++i) {
    auto put = [&](auto value) { std::memcpy(values[i], &value, sizeof value); };
    switch (names[i]) {
      case 1: put(found && !found->in_pool() ? found->context : nullptr); break;
      case 2: put(found ? (found->on_host() ? 1 : 2) : 0); break;
      case 3: put(found && found->is_accessible() ? address : 0); break;
      case 8: put(int{found && found->kind == Kind::managed}); break;
      case 9: put(found ? found->context->device : -2); break;
      case 11: put(found && found->kind != Kind::pinned_pool ? found->start : 0); break;
      case 12: put(found ? found->size : 0); break;
      // A long allocation consists of many mappings, as in a real pool.
      case 18: put(found ? kMapping : 0); break;
      case 19: put(found ? address & -kMapping : 0); break;
      default: return kInvalidValue;
    }
  }
  return kSuccess;
}

int cuPointerGetAttribute(void* value, int name, uintptr_t address) {
  NEEDS_INIT();
  auto const found = find(address);
  if (!found || (name == 3 && !found->is_accessible())) return kInvalidValue;
  return cuPointerGetAttributes(1, &name, &value, address);
}

int cuMemGetAddressRange_v2(uintptr_t* start, size_t* size, uintptr_t address) {
  NEEDS_CONTEXT();
  auto const found = find(address);
  return found ? set_output(start, found->start) + set_output(size, found->size) : kNotFound;
}

int cuMemcpyAsync(uintptr_t to, uintptr_t from, size_t size, Stream* stream) {
  NEEDS_CONTEXT();
  return copy(to, from, size, stream);
}

int cuMemcpyHtoDAsync_v2(uintptr_t to, uintptr_t from, size_t size, Stream* stream) {
  NEEDS_CONTEXT();
  return find(to) ? copy(to, from, size, stream) : kInvalidValue;
}

int cuMemcpyBatchAsync(uintptr_t* to, uintptr_t* from, size_t* sizes, size_t count, void*, size_t*,
                       size_t, size_t*, Stream* stream) {
  NEEDS_CONTEXT();
  while (count--) {
    if (int code = copy(to[count], from[count], sizes[count], stream)) return code;
  }
  return kSuccess;
}

int cuMemcpyBatchAsync_v2(uintptr_t* to, uintptr_t* from, size_t* sizes, size_t count, void*, size_t*,
                          size_t, Stream* stream) {
  return cuMemcpyBatchAsync(to, from, sizes, count, nullptr, nullptr, 0, nullptr, stream);
}

int cuMemcpyDtoHAsync_v2(uintptr_t to, uintptr_t from, size_t size, Stream* stream) {
  NEEDS_CONTEXT();
  return find(from) ? copy(to, from, size, stream) : kInvalidValue;
}

int cuMemsetD8Async(uintptr_t to, uint8_t value, size_t count, Stream* stream) {
  NEEDS_CONTEXT();
  return repeat(to, value, count, stream);
}

int cuMemsetD16Async(uintptr_t to, uint16_t value, size_t count, Stream* stream) {
  NEEDS_CONTEXT();
  return repeat(to, value, count, stream);
}

int cuMemsetD32Async(uintptr_t to, uint32_t value, size_t count, Stream* stream) {
  NEEDS_CONTEXT();
  return repeat(to, value, count, stream);
}
}
