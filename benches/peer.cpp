// NVIDIA's libkvikio.
#include <unistd.h>

#include <kvikio/file_handle.hpp>
#include <map>
#include <stdexcept>

#include "library.hpp"

namespace {

struct Tuning {
  kvikio::CompatMode compat_mode;
  // Null for the calling thread.
  kvikio::ThreadPool* pool;
  size_t task_size;
};

class PeerFile : public File {
 public:
  PeerFile(std::string const& path, char const* mode, Tuning tuning)
      : file_(path, mode, kvikio::FileHandle::m644, tuning.compat_mode), tuning_(tuning) {}

  void read(void* buffer, size_t size, size_t offset) override {
    size_t const done =
        tuning_.pool
            ? file_.pread(buffer, size, offset, tuning_.task_size, threshold_, true, tuning_.pool).get()
            : file_.read(buffer, size, offset, 0);
    if (done != size) throw std::runtime_error("short read");
  }

  void write_and_sync(void const* buffer, size_t size) override {
    auto done = file_.pwrite(buffer, size, 0, tuning_.task_size, threshold_, true, tuning_.pool);
    if (done.get() != size || fsync(file_.fd()) != 0) throw std::runtime_error("failed write");
  }

 private:
  kvikio::FileHandle file_;
  Tuning tuning_;
  size_t threshold_ = kvikio::defaults::gds_threshold();
};

Library peer(std::string name, std::function<Tuning()> tuning) {
  return {name, [tuning](std::string const& path, char const* mode, bool direct_reads) {
            kvikio::defaults::set_auto_direct_io_read(direct_reads);
            return std::make_unique<PeerFile>(path, mode, tuning());
          }};
}

// Pools are kept, so that the peer's threads keep their streams between samples.
kvikio::ThreadPool* pool_of(unsigned threads) {
  static std::map<unsigned, kvikio::ThreadPool*> pools;
  auto& pool = pools[threads];
  return pool ? pool : pool = new kvikio::ThreadPool(threads);
}

}  // namespace

Library peer_as_shipped() {
  using kvikio::defaults;
  return peer("as shipped", [] {
    return Tuning{defaults::compat_mode(), &defaults::thread_pool(), defaults::task_size()};
  });
}

Library peer_tuned(unsigned threads, size_t task_size) {
  return peer(std::to_string(threads) + " threads, " + std::to_string(task_size >> 10) + " KiB",
              [=] { return Tuning{kvikio::CompatMode::ON, pool_of(threads), task_size}; });
}

Library peer_on_calling_thread() {
  return peer("read()", [] { return Tuning{kvikio::CompatMode::ON, nullptr, 0}; });
}
