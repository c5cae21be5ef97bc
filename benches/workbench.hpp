// A file of random bytes, a device buffer, and timed transfers between them that are checked.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "library.hpp"

constexpr size_t KiB = 1 << 10, MiB = 1 << 20, GiB = 1 << 30;

double median(std::vector<double> values);

// Runs the work, and returns how long it took.
template <typename Work>
double seconds(Work work) {
  auto const start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Makes the first device's primary context current, and returns the device's name.
std::string start_cuda();
// Allocates device memory, which is never freed.
char* device_buffer(size_t size);
// Throws unless the device holds the first `size` bytes of a workbench's file.
void expect_data_on_device(char const* device, size_t size);

// Owns the file and the device buffer. Each measurement checks the bytes that it moved, and returns seconds.
class Workbench {
 public:
  // Creates a file of `size` random bytes in the folder, and a device buffer as large.
  Workbench(std::string const& folder, size_t size);
  // Uses the parent process's file at `path`, with a buffer of 1 GiB.
  explicit Workbench(std::string const& path);
  ~Workbench();

  std::string const& path() const { return path_; }
  char* device() const { return device_; }

  // Reads the file once, if a measurement has evicted it from the page cache.
  void fill_page_cache();

  // Times a plain copy from pinned memory to the device, which is the most that the link can do.
  double pinned_copy(size_t size);
  // Returns the median of `count` reads of consecutive ranges, each after an idle `pause`.
  double cached_reads(Library const& library, size_t size, size_t count,
                      std::chrono::microseconds pause = {});
  // Times a read of the file's GiB with this number. `barrier` waits for the other processes, which read theirs.
  double cached_read_with_others(Library const& library, size_t number, std::function<void()> const& barrier);
  // Times a read after evicting the file from the page cache.
  double uncached_read(Library const& library, size_t size, bool direct);
  // Times a write from the device to a new file, with its fsync.
  double synced_write(Library const& library, size_t size);
  // Times the most that the disk can do: preallocated direct writes of data that is in host memory already.
  double plain_synced_write(size_t size, unsigned threads, size_t piece);

  // Times a read of all the ranges, as a batch if the library has that.
  double cached_batch(Library const& library, std::vector<Range> const& ranges);
  // These two give a file to a transfer that the caller times, and then check the bytes.
  void checked_read(Library const& library, std::vector<Range> const& ranges, std::function<void(File&)> const& read);
  void checked_write(Library const& library, size_t size, std::function<void(File&)> const& write);
  // These two time this library's strided read and write of a block with a halo.
  double cached_block_read(Block block);
  double synced_block_write(Block block);

  // How long the call blocked its caller, and how long the stream took after the kernel had ended.
  struct StreamTimes {
    double blocked, after_kernel;
  };
  // Times a read that is queued on a stream behind a kernel of this duration.
  StreamTimes read_behind_kernel(Library const& library, size_t size, std::chrono::nanoseconds kernel);

  // Whether measurements check their bytes. It is off while the peer's settings are searched, since checking takes
  // longer than moving.
  bool verifies = true;

 private:
  void clear_device(size_t size);
  void expect_ranges(std::vector<Range> ranges);
  // `write` gets the path of an empty file, and returns its time.
  double into_new_file(std::function<double(std::string const&)> const& write);

  std::string path_;
  size_t size_;
  char* device_;
  bool cached_ = true, owns_file_ = true;
};
