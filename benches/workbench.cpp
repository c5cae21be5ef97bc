#include "workbench.hpp"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <system_error>
#include <thread>

#include "driver.hpp"

namespace {

constexpr size_t kBlock = 64 * MiB;

void* pinned_block() {
  static void* block;
  if (!block) check(cuMemAllocHost(&block, kBlock));
  return block;
}

void fetch_from_device(void* to, char const* device, size_t size) {
  check(cuMemcpyDtoHAsync(to, address(device), size, nullptr));
  check(cuStreamSynchronize(nullptr));
}

// The random data is a function of the position, so checking it needs no second copy.
uint64_t word_at(size_t offset) {
  uint64_t word = (offset + 1) * 0x9E3779B97F4A7C15;
  word = (word ^ word >> 32) * 0xD6E8FEB86659FD93;
  return word ^ word >> 32;
}

// Throws if `is_right` fails for any index. It uses all cores, since on one the checks would take most of a run.
void expect_each(size_t count, std::function<bool(size_t)> const& is_right) {
  size_t const threads = std::thread::hardware_concurrency();
  std::atomic<bool> has_failed{false};
  std::vector<std::jthread> workers;
  for (size_t thread = 0; thread < threads; ++thread) {
    workers.emplace_back([&, thread] {
      for (size_t index = count * thread / threads; index < count * (thread + 1) / threads; ++index) {
        if (!is_right(index)) has_failed = true;
      }
    });
  }
  workers.clear();
  if (has_failed) throw std::runtime_error("wrong bytes");
}

// Returns whether `bytes` match the file from `offset` on.
bool is_data(char const* bytes, size_t size, size_t offset) {
  uint64_t words[513];
  for (size_t at = 0; at < size; at += 4096) {
    size_t const count = std::min<size_t>(4096, size - at);
    for (size_t index = 0; index < count / 8 + 2 && index < std::size(words); ++index) {
      words[index] = word_at(((offset + at) / 8 + index) * 8);
    }
    if (std::memcmp(bytes + at, reinterpret_cast<char*>(words) + offset % 8, count)) return false;
  }
  return true;
}

// Throws unless the data matches the start of the file. `fetch` copies a range of the data into the block that it
// gets.
void expect_data(size_t size, std::function<void(void*, size_t at, size_t count)> const& fetch) {
  auto* const block = static_cast<char*>(pinned_block());
  for (size_t at = 0; at < size; at += kBlock) {
    size_t const count = std::min(kBlock, size - at);
    fetch(block, at, count);
    expect_each((count + MiB - 1) / MiB, [&](size_t part) {
      return is_data(block + part * MiB, std::min(MiB, count - part * MiB), at + part * MiB);
    });
  }
}

void expect_data_in_file(std::string const& path, size_t size) {
  std::ifstream file(path, std::ios::binary);
  expect_data(size, [&](void* block, size_t, size_t count) {
    if (!file.read(static_cast<char*>(block), count)) throw std::runtime_error(path + " is short");
  });
}

// Queues a kernel that takes this long.
void queue_spin_kernel(CUstream stream, uint64_t nanoseconds) {
  static CUfunction const kernel = load_kernel(R"(.version 7.0
      .target sm_70
      .address_size 64
      .visible .entry spin(.param .u64 duration) {
        .reg .b64 %end, %now;
        .reg .pred %early;
        ld.param.u64 %end, [duration];
        mov.u64 %now, %globaltimer;
        add.u64 %end, %end, %now;
      again:
        mov.u64 %now, %globaltimer;
        setp.lt.u64 %early, %now, %end;
        @%early bra again;
        ret;
      })", "spin");
  void* arguments[] = {&nanoseconds};
  check(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
}

// Creates an empty file under a name that no file of the user's has, and returns its path.
std::string new_file_in(std::string const& folder) {
  std::string path = folder + "/kvikio-compare-XXXXXX";
  int const fd = mkstemp(path.data());
  if (fd < 0) throw std::system_error(errno, std::generic_category(), "create a file in " + folder);
  close(fd);
  return path;
}

void flush(std::string const& path, int advice) {
  int const fd = open(path.c_str(), O_RDONLY);
  bool const flushed = fsync(fd) == 0 && posix_fadvise(fd, 0, 0, advice) == 0;
  close(fd);
  if (!flushed) throw std::runtime_error("cannot flush " + path);
}

}  // namespace

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

std::string start_cuda() {
  CUdevice device;
  CUcontext context;
  char name[256];
  check(cuInit(0));
  check(cuDeviceGet(&device, 0));
  check(cuDeviceGetName(name, sizeof name, device));
  check(cuDevicePrimaryCtxRetain(&context, device));
  check(cuCtxPushCurrent(context));
  return name;
}

char* device_buffer(size_t size) {
  CUdeviceptr buffer;
  check(cuMemAlloc(&buffer, size));
  return reinterpret_cast<char*>(buffer);
}

void expect_data_on_device(char const* device, size_t size) {
  expect_data(size, [&](void* block, size_t at, size_t count) { fetch_from_device(block, device + at, count); });
}

Workbench::Workbench(std::string const& folder, size_t size)
    : size_(size), device_(device_buffer(size)) {
  path_ = new_file_in(folder);
  std::ofstream file(path_, std::ios::binary);
  std::vector<uint64_t> block(4 * MiB / sizeof(uint64_t));
  for (size_t at = 0; at < size; at += 4 * MiB) {
    for (size_t i = 0; i < block.size(); ++i) block[i] = word_at(at + i * sizeof(uint64_t));
    file.write(reinterpret_cast<char const*>(block.data()), 4 * MiB);
  }
  if (!file.flush()) {
    unlink(path_.c_str());
    throw std::runtime_error("cannot fill " + path_);
  }
  flush(path_, POSIX_FADV_NORMAL);
}

Workbench::Workbench(std::string const& path)
    : path_(path), size_(GiB), device_(device_buffer(GiB)), owns_file_(false) {}

Workbench::~Workbench() {
  if (owns_file_) unlink(path_.c_str());
}

void Workbench::clear_device(size_t size) {
  check(cuMemsetD8Async(address(device_), 0, size, nullptr));
  check(cuStreamSynchronize(nullptr));
}

void Workbench::fill_page_cache() {
  if (!cached_) ours().open(path_, "r", false)->read(device_, size_, 0);
  cached_ = true;
}

double Workbench::pinned_copy(size_t size) {
  void const* source = pinned_block();
  return seconds([&] {
    for (size_t at = 0; at < size; at += kBlock) {
      check(cuMemcpyHtoDAsync(address(device_ + at), source, std::min(kBlock, size - at), nullptr));
    }
    check(cuStreamSynchronize(nullptr));
  });
}

double Workbench::cached_reads(Library const& library, size_t size, size_t count,
                               std::chrono::microseconds pause) {
  fill_page_cache();
  auto const file = library.open(path_, "r", false);
  // Lets the library start its threads and pin its buffers, away from the timed ranges.
  size_t const warm_up = std::min(size, size_ / 8);
  file->read(device_, warm_up, size_ - warm_up);
  clear_device(size * count);
  std::vector<double> times;
  for (size_t at = 0; at < size * count; at += size) {
    std::this_thread::sleep_for(pause);
    times.push_back(seconds([&] { file->read(device_ + at, size, at); }));
  }
  if (verifies) expect_data_on_device(device_, size * count);
  return median(times);
}

double Workbench::cached_read_with_others(Library const& library, size_t number,
                                          std::function<void()> const& barrier) {
  auto const file = library.open(path_, "r", false);
  // Lets the library start its threads and pin its buffers.
  file->read(device_, GiB / 8, 0);
  clear_device(GiB);
  barrier();
  double const time = seconds([&] {
    file->read(device_, GiB, number * GiB);
    barrier();
  });
  std::vector<Range> blocks;
  for (size_t at = 0; at < GiB; at += MiB) blocks.push_back({at, MiB, number * GiB + at});
  if (verifies) expect_ranges(blocks);
  return time;
}

double Workbench::uncached_read(Library const& library, size_t size, bool direct) {
  auto const file = library.open(path_, "r", direct);
  clear_device(size);
  flush(path_, POSIX_FADV_DONTNEED);
  cached_ = false;
  double const time = seconds([&] { file->read(device_, size, 0); });
  if (verifies) expect_data_on_device(device_, size);
  return time;
}

double Workbench::into_new_file(std::function<double(std::string const&)> const& write) {
  std::string const target = new_file_in(path_.substr(0, path_.rfind('/')));
  std::unique_ptr<char const, int (*)(char const*)> const remover(target.c_str(), unlink);
  // Otherwise this sample would pay for freeing the last one's blocks.
  flush(target, POSIX_FADV_NORMAL);
  return write(target);
}

double Workbench::synced_write(Library const& library, size_t size) {
  ours().open(path_, "r", false)->read(device_, size, 0);
  return into_new_file([&](std::string const& target) {
    auto const file = library.open(target, "w", false);
    flush(target, POSIX_FADV_NORMAL);
    double const time = seconds([&] { file->write_and_sync(device_, size); });
    if (verifies) expect_data_in_file(target, size);
    return time;
  });
}

double Workbench::plain_synced_write(size_t size, unsigned threads, size_t piece) {
  std::unique_ptr<char, void (*)(void*)> const data(static_cast<char*>(aligned_alloc(2 * MiB, kBlock)), free);
  madvise(data.get(), kBlock, MADV_HUGEPAGE);
  ours().open(path_, "r", false)->read(data.get(), kBlock, 0);
  return into_new_file([&](std::string const& target) {
    int const fd = open(target.c_str(), O_WRONLY | O_DIRECT);
    std::atomic<size_t> next{0}, written{0};
    auto write = [&] {
      for (size_t at; (at = next.fetch_add(piece)) < size;) {
        written += pwrite(fd, data.get() + at % kBlock, piece, at);
      }
    };
    double const time = seconds([&] {
      // Where this fails, the writes allocate.
      fallocate(fd, 0, 0, size);
      std::vector<std::jthread> workers;
      while (workers.size() < threads) workers.emplace_back(write);
      workers.clear();
      if (fsync(fd) != 0 || written != size) throw std::runtime_error("a plain write failed");
    });
    close(fd);
    if (verifies) expect_data_in_file(target, kBlock);
    return time;
  });
}

void Workbench::expect_ranges(std::vector<Range> ranges) {
  std::ranges::sort(ranges, {}, &Range::start);
  auto* const fetched = static_cast<char*>(pinned_block());
  for (auto first = ranges.begin(); first != ranges.end();) {
    size_t const from = first->start, until = std::min(from + kBlock, size_);
    auto const last = std::find_if(first, ranges.end(), [=](Range range) { return range.start + range.size > until; });
    fetch_from_device(fetched, device_ + from, until - from);
    expect_each(last - first, [&](size_t index) {
      return is_data(fetched + (first[index].start - from), first[index].size, first[index].offset);
    });
    first = last;
  }
}

double Workbench::cached_batch(Library const& library, std::vector<Range> const& ranges) {
  fill_page_cache();
  auto const file = library.open(path_, "r", false);
  // Lets the library start its threads and pin its buffers.
  file->read_all(device_, {ranges.begin(), ranges.begin() + ranges.size() / 10});
  clear_device(size_);
  double const time = seconds([&] { file->read_all(device_, ranges); });
  if (verifies) expect_ranges(ranges);
  return time;
}

void Workbench::checked_read(Library const& library, std::vector<Range> const& ranges,
                             std::function<void(File&)> const& read) {
  fill_page_cache();
  clear_device(size_);
  read(*library.open(path_, "r", false));
  expect_ranges(ranges);
}

void Workbench::checked_write(Library const& library, size_t size, std::function<void(File&)> const& write) {
  ours().open(path_, "r", false)->read(device_, size, 0);
  into_new_file([&](std::string const& target) {
    write(*library.open(target, "w", false));
    expect_data_in_file(target, size);
    return 0;
  });
}

double Workbench::cached_block_read(Block block) {
  fill_page_cache();
  clear_device(size_);
  double const time = seconds([&] { our_block_transfer(path_, false, device_, block); });
  std::vector<Range> rows;
  for (size_t row = 0; row < block.side * block.side; ++row) {
    rows.push_back({block.start_of(row % block.side, row / block.side), 8 * block.side, 8 * block.side * row});
  }
  expect_ranges(rows);
  return time;
}

double Workbench::synced_block_write(Block block) {
  our_block_transfer(path_, false, device_, block);
  return into_new_file([&](std::string const& target) {
    double const time = seconds([&] { our_block_transfer(target, true, device_, block); });
    expect_data_in_file(target, 8 * block.side * block.side * block.side);
    return time;
  });
}

Workbench::StreamTimes Workbench::read_behind_kernel(Library const& library, size_t size,
                                                     std::chrono::nanoseconds kernel) {
  static CUstream const stream = new_stream();
  fill_page_cache();
  auto const file = library.open(path_, "r", false);
  queue_spin_kernel(stream, 0);
  file->read_on(stream, device_, 64 * MiB)();
  clear_device(size);

  std::function<void()> wait;
  double blocked;
  double const total = seconds([&] {
    queue_spin_kernel(stream, kernel.count());
    blocked = seconds([&] { wait = file->read_on(stream, device_, size); });
    check(cuStreamSynchronize(stream));
  });
  wait();
  expect_data_on_device(device_, size);
  return {blocked, total - std::chrono::duration<double>(kernel).count()};
}
