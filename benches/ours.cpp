// The benchmark's use of this library's C API, with default settings.
#include <kvikio/kvikio.h>

#include <stdexcept>

#include "library.hpp"

namespace {

void check(kvikio_status status) {
  if (status != KVIKIO_OK) throw std::runtime_error(kvikio_last_error());
}

void finish(kvikio_future* future, size_t size) {
  size_t done;
  check(kvikio_future_wait(future, &done));
  kvikio_future_free(future);
  if (done != size) throw std::runtime_error("short transfer");
}

kvikio_io_options on(void* stream) { return {sizeof(kvikio_io_options), KVIKIO_IO_ON_STREAM, 0, stream, 0}; }

class OurFile : public File {
 public:
  OurFile(std::string const& path, char const* mode) {
    check(kvikio_file_open(path.c_str(), mode, nullptr, &file_));
    // Asking settles the route, so that a timed open includes the decision about GDS.
    int32_t route;
    check(kvikio_file_route(file_, &route, nullptr));
  }

  ~OurFile() override { kvikio_file_close(file_); }

  void read(void* buffer, size_t size, size_t offset) override {
    size_t done;
    check(kvikio_file_read(file_, buffer, size, offset, &done));
    if (done != size) throw std::runtime_error("short read");
  }

  void write_and_sync(void const* buffer, size_t size) override {
    check(kvikio_file_write(file_, buffer, size, 0, nullptr));
    check(kvikio_file_sync(file_));
  }

  void read_all(char* buffer, std::vector<Range> const& ranges, void* stream) override {
    std::vector<kvikio_range> items;
    items.reserve(ranges.size());
    size_t total = 0;
    for (auto const& [start, size, offset] : ranges) {
      items.push_back({file_, buffer + start, size, offset});
      total += size;
    }
    kvikio_future* future;
    auto const options = on(stream);
    check(kvikio_read_batch(items.data(), items.size(), stream ? &options : nullptr, &future));
    finish(future, total);
  }

  std::function<void()> read_on(void* stream, void* buffer, size_t size) override {
    auto const options = on(stream);
    kvikio_future* future;
    check(kvikio_file_pread(file_, buffer, size, 0, &options, &future));
    return [=] { finish(future, size); };
  }

  std::function<void()> write_on(void* stream, void* buffer, size_t size) override {
    auto const options = on(stream);
    kvikio_future* future;
    check(kvikio_file_pwrite(file_, buffer, size, 0, &options, &future));
    return [=] { finish(future, size); };
  }

  std::function<void()> snapshot_on(void* stream, void* buffer, size_t size) override {
    auto options = on(stream);
    options.flags |= KVIKIO_IO_SNAPSHOT;
    kvikio_future* future;
    check(kvikio_file_pwrite(file_, buffer, size, 0, &options, &future));
    kvikio_future_detach(future);
    return [this] { check(kvikio_file_sync(file_)); };
  }

  void write_indirect(void* stream, void* buffer, size_t size) override {
    auto const options = on(stream);
    int64_t const zero = 0;
    int64_t result;
    kvikio_indirect_range const range{&size, &zero, &zero, &result};
    kvikio_future* future;
    check(kvikio_file_pwrite_indirect(file_, buffer, &range, &options, &future));
    finish(future, size);
  }

  void transfer_block(bool writes, char* buffer, Block block) {
    int64_t const row = 8 * block.side, padded_row = 8 * block.padded();
    kvikio_dimension const shape[] = {{block.side, 8, 8},
                                      {block.side, padded_row, row},
                                      {block.side, padded_row * padded_row / 8, row * row / 8}};
    char* const first = buffer + block.start_of(0, 0);
    kvikio_future* future;
    check(writes ? kvikio_file_pwrite_strided(file_, first, 8, 0, shape, 3, nullptr, &future)
                 : kvikio_file_pread_strided(file_, first, 8, 0, shape, 3, nullptr, &future));
    finish(future, row * block.side * block.side);
    if (writes) check(kvikio_file_sync(file_));
  }

 private:
  kvikio_file* file_ = nullptr;
};

}  // namespace

Library ours() {
  return {"default settings", [](std::string const& path, char const* mode, bool direct_reads) {
            check(kvikio_context_set_number(nullptr, "AUTO_DIRECT_IO_READ", direct_reads));
            return std::make_unique<OurFile>(path, mode);
          }};
}

size_t our_peak_pinned_bytes() {
  uint64_t bytes;
  check(kvikio_context_get_counter(nullptr, "pinned.peak", &bytes));
  return bytes;
}

void our_block_transfer(std::string const& path, bool writes, char* buffer, Block block) {
  check(kvikio_context_set_number(nullptr, "AUTO_DIRECT_IO_READ", 0));
  OurFile(path, writes ? "w" : "r").transfer_block(writes, buffer, block);
}

void register_our_mappings(bool is_on) { check(kvikio_context_set_number(nullptr, "MMAP_REGISTER", is_on)); }
