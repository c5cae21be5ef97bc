// The library's built-in kernels, as plain loops for the CPU.
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <set>
#include <thread>
#include <vector>

#include "cuda.hpp"
#include "cuda_dialect.hpp"

namespace {

#include "../../src/cuda/kernels/convert.cu"

enum Kernel { kCopy, kMoveTiles, kServe, kKernels };
char const* const kNames[] = {"kvikio_copy", "kvikio_move_tiles", "kvikio_serve"};

struct alignas(16) Tile {
  uintptr_t address;
  intptr_t stride;
  uintptr_t staged;
  uint16_t size, pitch, rows;
};

struct Ports {
  std::atomic<uint64_t> arrivals[128];
  std::atomic<uint64_t> commands[128][16];
};

template <typename T = char>
T* reach(uintptr_t address, size_t count) {
  char* bytes = backing(address, count * sizeof(T));
  if (!bytes) std::abort();
  return reinterpret_cast<T*>(bytes);
}

void copy(uintptr_t to, uintptr_t from, size_t size) {
  std::memcpy(reach(to, size), reach(from, size), size);
}

void convert_row(Conversion& how, uintptr_t to, uintptr_t from, size_t size) {
  if (to % how.to_size || from % how.from_size) std::abort();
  size_t const count = size / how.from_size;
  if (count == 0) return;
  char *source = reach(from, size), *target = reach(to, count * how.to_size);
  for (size_t index = 0; index < count; ++index) {
    Size bits = 0;
    std::memcpy(&bits, source + index * how.from_size, how.from_size);
    bool overflows = false;
    bits = convert(how, bits, overflows);
    if (overflows && how.checks) how.has_overflowed = true;
    std::memcpy(target + index * how.to_size, &bits, how.to_size);
  }
}

void move_tiles(uintptr_t table, size_t count, uintptr_t mode) {
  bool const to_device = mode & 1, converts = mode & 4;
  for (Tile const* tile = reach<Tile>(table, count); count--; ++tile) {
    if (tile->size == 0 || tile->pitch < tile->size) std::abort();
    for (intptr_t row = 0; row < tile->rows; ++row) {
      uintptr_t const place = tile->address + row * tile->stride;
      uintptr_t const staged = tile->staged + row * tile->pitch;
      if (converts) {
        convert_row(*reach<Conversion>(table - sizeof(Conversion), 1), place, staged, tile->size);
      } else {
        to_device ? copy(place, staged, tile->size) : copy(staged, place, tile->size);
      }
    }
  }
}

// Whether the port has changed hands.
bool set_taken(void* port, bool taken) {
  static auto& mutex = *new std::mutex;
  static auto& ports = *new std::set<void*>;
  std::lock_guard lock(mutex);
  return taken ? ports.insert(port).second : ports.erase(port);
}

void serve_as_one_block(Ports* ports, uint64_t ticket) {
  constexpr uint64_t kLeave = 2, kCountShift = 50;
  size_t port = 0;
  while (!set_taken(&ports->arrivals[port], true)) port = (port + 1) % std::size(ports->arrivals);
  ports->arrivals[port] = ticket;
  for (uint64_t turn = 0, command = 0; command != kLeave; ++turn) {
    auto& word = ports->commands[port][turn % std::size(ports->commands[port])];
    while ((command = word) == 0) usleep(50);
    // As when another kernel faults.
    if (fault_take("kernel command")) return;
    if (command != kLeave) {
      move_tiles(command % (uint64_t{1} << kCountShift) & ~15ull, command >> kCountShift, command & 15);
    }
    word = 0;
  }
  set_taken(&ports->arrivals[port], false);
}

// Half of the blocks start only when the others have ended, as on a GPU that is full.
void serve(uintptr_t ports, uint64_t ticket, unsigned blocks) {
  for (unsigned count : {blocks - blocks / 2, blocks / 2}) {
    std::vector<std::thread> wave;
    while (count--) wave.emplace_back(serve_as_one_block, reach<Ports>(ports, 1), ticket);
    for (auto& block : wave) block.join();
  }
}

}  // namespace

int find_built_in(char const* name) {
  for (int kernel = 0; kernel < kKernels; ++kernel) {
    if (std::strcmp(name, kNames[kernel]) == 0) return kernel;
  }
  return -1;
}

int launch_built_in(int kernel, unsigned blocks, Stream* stream, uintptr_t** arguments) {
  uintptr_t const first = *arguments[0], second = *arguments[1];
  uintptr_t const third = kernel == kServe ? 0 : *arguments[2];
  return enqueue(stream, [=] {
    if (fault_take("running kernel")) return;
    if (kernel == kCopy) copy(first, second, third);
    if (kernel == kMoveTiles) move_tiles(first, second, third);
    if (kernel == kServe) serve(first, second, blocks);
  });
}
