// The interface through which the benchmark drives a library. Each library has a source file of its own, since
// their headers clash. "The peer" is NVIDIA's libkvikio.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

// One read of a batch: `size` bytes from `offset` in the file to `start` in the buffer.
struct Range {
  size_t start;
  size_t size, offset;
};

// A cube of doubles, with `halo` more cells on each side in memory.
struct Block {
  size_t side, halo;
  size_t padded() const { return side + 2 * halo; }
  size_t start_of(size_t y, size_t z) const { return (((z + halo) * padded() + y + halo) * padded() + halo) * 8; }
};

// An open file of either library. Every call that returns nothing blocks, and throws unless it moved all its bytes.
struct File {
  virtual ~File() = default;
  virtual void read(void* buffer, size_t size, size_t offset) = 0;
  virtual void write_and_sync(void const* buffer, size_t size) = 0;
  // Only this library can order a batch on a stream.
  virtual void read_all(char* buffer, std::vector<Range> const& ranges, void* stream = nullptr) = 0;
  // These two queue a transfer on the stream, and return a function that waits for it.
  virtual std::function<void()> read_on(void* stream, void* buffer, size_t size) = 0;
  virtual std::function<void()> write_on(void* stream, void* buffer, size_t size) = 0;
  // Writes a range that is not known when it is queued, which takes this library's stream kernel.
  virtual void write_indirect(void*, void*, size_t) { throw std::logic_error("only this library has a stream kernel"); }
  // Queues a snapshot, and returns a function that waits until it is durable.
  virtual std::function<void()> snapshot_on(void*, void*, size_t) { throw std::logic_error("only this library has snapshots"); }
};

// A library with one choice of settings.
struct Library {
  std::string name;
  std::function<std::unique_ptr<File>(std::string const& path, char const* mode, bool direct_reads)>
      open;
};

// Returns this library, through its C API and with default settings.
Library ours();
// Returns the most pinned memory that this library has held.
size_t our_peak_pinned_bytes();
// Sets this library's MMAP_REGISTER.
void register_our_mappings(bool is_on);
// Reads, or writes and syncs, a block without its halo. The peer has no strided transfers.
void our_block_transfer(std::string const& path, bool writes, char* buffer, Block block);

inline namespace nvidia {

// Returns the peer with its default settings.
Library peer_as_shipped();
// Returns the peer in compat mode, with this pool size and task size.
Library peer_tuned(unsigned threads, size_t task_size);
// Returns the peer set to send small reads to its threads too.
Library peer_without_threshold(unsigned threads);
// Returns the peer using `read`, which bypasses its thread pool.
Library peer_on_calling_thread();
// Returns the peer using `MmapHandle::pread`.
Library peer_mapped();

}  // namespace nvidia

// These come from peer.cpp too, compiled against this library's C++ headers.
namespace rebuilt {

Library peer_as_shipped();
Library peer_mapped();

}  // namespace rebuilt
