// What the benchmark asks of a library. Each has a source file of its own, as their headers clash.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

// Every call blocks, and throws unless it moved all its bytes.
struct File {
  virtual ~File() = default;
  virtual void read(void* buffer, size_t size, size_t offset) = 0;
  virtual void write_and_sync(void const* buffer, size_t size) = 0;
};

// A library with one choice of settings.
struct Library {
  std::string name;
  std::function<std::unique_ptr<File>(std::string const& path, char const* mode, bool direct_reads)>
      open;
};

Library ours();
size_t our_peak_pinned_bytes();

Library peer_as_shipped();
Library peer_tuned(unsigned threads, size_t task_size);
// Its `read`, which has no thread pool to go through.
Library peer_on_calling_thread();
