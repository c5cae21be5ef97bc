// This library, with default settings.
#include <kvikio/kvikio.h>

#include <stdexcept>

#include "library.hpp"

namespace {

void check(kvikio_status status) {
  if (status != KVIKIO_OK) throw std::runtime_error(kvikio_last_error());
}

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
