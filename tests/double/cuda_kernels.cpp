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

// The pinned memory through which the stream kernel's blocks report their launch id, and get commands.
struct Mailboxes {
  std::atomic<uint64_t> started[128];
  std::atomic<uint64_t> commands[128][16];
};

template <typename T = char>
T* host_pointer(uintptr_t address, size_t count) {
  char* bytes = backing(address, count * sizeof(T));
  if (!bytes) std::abort();
  return reinterpret_cast<T*>(bytes);
}

void copy(uintptr_t to, uintptr_t from, size_t size) {
  std::memcpy(host_pointer(to, size), host_pointer(from, size), size);
}

void convert_row(Conversion& how, uintptr_t to, uintptr_t from, size_t size) {
  if (to % how.to_size || from % how.from_size) std::abort();
  size_t const count = size / how.from_size;
  if (count == 0) return;
  char *source = host_pointer(from, size), *target = host_pointer(to, count * how.to_size);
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
  for (Tile const* tile = host_pointer<Tile>(table, count); count--; ++tile) {
    if (tile->size == 0 || tile->pitch < tile->size) std::abort();
    for (intptr_t row = 0; row < tile->rows; ++row) {
      uintptr_t const place = tile->address + row * tile->stride;
      uintptr_t const staged = tile->staged + row * tile->pitch;
      if (converts) {
        convert_row(*host_pointer<Conversion>(table - sizeof(Conversion), 1), place, staged, tile->size);
      } else {
        to_device ? copy(place, staged, tile->size) : copy(staged, place, tile->size);
      }
    }
  }
}

struct Ticket {
  uintptr_t gate, number, has_started, is_crowded;
};

template <typename Work>
void unless_cancelled(Ticket ticket, Work work) {
  auto* const gate = host_pointer<std::atomic<uint64_t>>(ticket.gate, 2);
  ++gate[0];
  *host_pointer<std::atomic<bool>>(ticket.has_started, 1) = true;
  if (gate[1] < ticket.number) work();
  --gate[0];
}

// Takes or frees a mailbox, and returns whether that changed its state.
bool set_taken(void* mailbox, bool taken) {
  static auto& mutex = *new std::mutex;
  static auto& mailboxes = *new std::set<void*>;
  std::lock_guard lock(mutex);
  return taken ? mailboxes.insert(mailbox).second : mailboxes.erase(mailbox);
}

void serve_as_one_block(Mailboxes* mailboxes, uint64_t launch_id) {
  constexpr uint64_t kRelease = 2, kCountShift = 50;
  size_t mailbox = 0;
  while (!set_taken(&mailboxes->started[mailbox], true)) mailbox = (mailbox + 1) % std::size(mailboxes->started);
  mailboxes->started[mailbox] = launch_id;
  for (uint64_t turn = 0, command = 0; command != kRelease; ++turn) {
    auto& word = mailboxes->commands[mailbox][turn % std::size(mailboxes->commands[mailbox])];
    while ((command = word) == 0) usleep(50);
    // This fault ends the block, as a crash of another kernel would.
    if (fault_take("kernel command")) return;
    if (command != kRelease) {
      move_tiles(command % (uint64_t{1} << kCountShift) & ~15ull, command >> kCountShift, command & 15);
    }
    word = 0;
  }
  set_taken(&mailboxes->started[mailbox], false);
}

// Half of the blocks start only when the others have ended, as on a GPU that is full, unless a fault says otherwise.
void serve(uintptr_t mailboxes, uint64_t launch_id, unsigned blocks) {
  unsigned const late = fault_take("blocks start together") ? 0 : blocks / 2;
  for (unsigned count : {blocks - late, late}) {
    std::vector<std::thread> wave;
    while (count--) wave.emplace_back(serve_as_one_block, host_pointer<Mailboxes>(mailboxes, 1), launch_id);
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
  Ticket const ticket = kernel == kServe ? Ticket{} : *reinterpret_cast<Ticket*>(arguments[3]);
  // Tests count these. Four of them side by side take over half of an H200's threads.
  if (kernel == kCopy && blocks > 132) fault_take("large copy kernel");
  return enqueue(stream, [=] {
    if (fault_take("running kernel")) return;
    if (kernel == kCopy) unless_cancelled(ticket, [&] { copy(first, second, third); });
    if (kernel == kMoveTiles) unless_cancelled(ticket, [&] { move_tiles(first, second, third); });
    if (kernel == kServe) serve(first, second, blocks);
  });
}
