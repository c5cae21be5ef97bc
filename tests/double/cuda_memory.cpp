// Allocations, pointer attributes and copies.
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <optional>

#include "cuda.hpp"

namespace {

enum class Kind { device, pool, managed, pinned, registered };

struct Allocation {
  Kind kind;
  uintptr_t start;
  size_t size;
  char* bytes;
  Context* context;

  bool on_host() const { return kind == Kind::pinned || kind == Kind::registered; }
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
  if (gone.kind == Kind::registered) return kSuccess;
  if (reinterpret_cast<uintptr_t>(gone.bytes) != address) munmap(gone.bytes, gone.size);
  munmap(reinterpret_cast<void*>(address), gone.size);
  return kSuccess;
}

int copy(uintptr_t to, uintptr_t from, size_t size, Stream* stream) {
  auto reach = [size](uintptr_t at) {
    return find(at) ? backing(at, size) : reinterpret_cast<char*>(at);
  };
  char* target = reach(to);
  char const* source = reach(from);
  if (!target || !source) return kInvalidValue;
  if (int code = enqueue(stream, [=] { std::memcpy(target, source, size); })) return code;
  // With pageable memory, the real driver does not return before it is done with that memory.
  return find(to) && find(from) ? kSuccess : cuStreamSynchronize(stream);
}

}  // namespace

char* backing(uintptr_t address, size_t size) {
  auto const found = find(address);
  if (!found || address + size > found->start + found->size) return nullptr;
  return found->bytes + (address - found->start);
}

void free_memory_of(Context* context) {
  std::unique_lock lock(mutex);
  auto const snapshot = allocations;
  lock.unlock();
  for (auto const& [address, allocation] : snapshot) {
    if (allocation.context == context) release(address);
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

int cuMemHostGetDevicePointer_v2(uintptr_t* mapped, uintptr_t address, unsigned) {
  NEEDS_CONTEXT();
  *mapped = address;
  return find(address) ? kSuccess : kInvalidValue;
}

int cuMemHostUnregister(uintptr_t address) {
  NEEDS_CONTEXT();
  return release(address) == kSuccess ? kSuccess : kNotRegistered;
}

int cuPointerGetAttributes(unsigned count, int const* names, void** values, uintptr_t address) {
  NEEDS_INIT();
  auto const found = find(address);
  for (unsigned i = 0; i < count; ++i) {
    auto put = [&](auto value) { std::memcpy(values[i], &value, sizeof value); };
    switch (names[i]) {
      case 1: put(found && found->kind != Kind::pool ? found->context : nullptr); break;
      case 2: put(found ? (found->on_host() ? 1 : 2) : 0); break;
      case 8: put(int{found && found->kind == Kind::managed}); break;
      case 9: put(found ? found->context->device : -2); break;
      case 11: put(found ? found->start : 0); break;
      case 12: put(found ? found->size : 0); break;
      default: return kInvalidValue;
    }
  }
  return kSuccess;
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

int cuMemcpyDtoHAsync_v2(uintptr_t to, uintptr_t from, size_t size, Stream* stream) {
  NEEDS_CONTEXT();
  return find(from) ? copy(to, from, size, stream) : kInvalidValue;
}

int cuMemsetD8Async(uintptr_t to, unsigned char value, size_t size, Stream* stream) {
  NEEDS_CONTEXT();
  char* target = backing(to, size);
  return target ? enqueue(stream, [=] { std::memset(target, value, size); }) : kInvalidValue;
}
}
