#include "workbench.hpp"

#include <cuda.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <random>
#include <stdexcept>
#include <system_error>
#include <thread>

namespace {

constexpr size_t kBlock = 64 * MiB;

void check(CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error("CUDA error " + std::to_string(result));
}

CUdeviceptr address(char const* device) { return reinterpret_cast<CUdeviceptr>(device); }

void* pinned_block() {
  static void* block;
  if (!block) check(cuMemAllocHost(&block, kBlock));
  return block;
}

// A name that no file of the user's has.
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

void expect_file_contents(std::string const& path, char const* device, size_t size) {
  std::ifstream file(path, std::ios::binary);
  std::vector<char> expected(std::min(size, 4 * MiB));
  for (size_t at = 0; at < size; at += expected.size()) {
    size_t const count = std::min(expected.size(), size - at);
    check(cuMemcpyDtoHAsync(pinned_block(), address(device + at), count, nullptr));
    file.read(expected.data(), count);
    check(cuStreamSynchronize(nullptr));
    if (!file || std::memcmp(pinned_block(), expected.data(), count) != 0) {
      throw std::runtime_error("wrong bytes after offset " + std::to_string(at) + " of " + path);
    }
  }
}

Workbench::Workbench(std::string const& folder, size_t size)
    : size_(size), device_(device_buffer(size)) {
  path_ = new_file_in(folder);
  std::ofstream file(path_, std::ios::binary);
  std::mt19937_64 random(1);
  std::vector<uint64_t> block(4 * MiB / sizeof(uint64_t));
  for (size_t at = 0; at < size; at += 4 * MiB) {
    std::generate(block.begin(), block.end(), std::ref(random));
    file.write(reinterpret_cast<char const*>(block.data()), 4 * MiB);
  }
  if (!file.flush()) {
    unlink(path_.c_str());
    throw std::runtime_error("cannot fill " + path_);
  }
  flush(path_, POSIX_FADV_NORMAL);
}

Workbench::~Workbench() { unlink(path_.c_str()); }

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
  if (checking) expect_file_contents(path_, device_, size * count);
  return median(times);
}

double Workbench::uncached_read(Library const& library, size_t size, bool direct) {
  auto const file = library.open(path_, "r", direct);
  clear_device(size);
  flush(path_, POSIX_FADV_DONTNEED);
  cached_ = false;
  double const time = seconds([&] { file->read(device_, size, 0); });
  if (checking) expect_file_contents(path_, device_, size);
  return time;
}

double Workbench::synced_write(Library const& library, size_t size) {
  ours().open(path_, "r", false)->read(device_, size, 0);
  std::string const target = new_file_in(path_.substr(0, path_.rfind('/')));
  std::unique_ptr<char const, int (*)(char const*)> const remover(target.c_str(), unlink);
  auto const file = library.open(target, "w", false);
  // Otherwise this sample would pay for freeing the last one's blocks.
  flush(target, POSIX_FADV_NORMAL);
  double const time = seconds([&] { file->write_and_sync(device_, size); });
  if (checking) expect_file_contents(target, device_, size);
  return time;
}
