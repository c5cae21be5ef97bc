// The benchmark's use of KvikIO's C++ API. This file is compiled twice: against NVIDIA's library, and against this
// library's C++ headers. SIDE is the namespace of each copy.
#include <unistd.h>

#include <kvikio/file_handle.hpp>
#include <kvikio/mmap.hpp>
#include <map>
#include <stdexcept>

#include "library.hpp"

namespace {

struct Tuning {
  kvikio::CompatMode compat_mode;
  // A null pool means that reads run on the calling thread.
  kvikio::ThreadPool* pool;
  size_t task_size;
  size_t threshold = kvikio::defaults::gds_threshold();
  bool is_default = false;
};

class PeerFile : public File {
 public:
  PeerFile(std::string const& path, char const* mode, Tuning tuning)
      : file_(path, mode, kvikio::FileHandle::m644, tuning.compat_mode), tuning_(tuning) {}

  void read(void* buffer, size_t size, size_t offset) override {
    size_t const done =
        tuning_.pool
            ? file_.pread(buffer, size, offset, tuning_.task_size, tuning_.threshold, true, tuning_.pool).get()
            : file_.read(buffer, size, offset, 0);
    if (done != size) throw std::runtime_error("short read");
  }

  void write_and_sync(void const* buffer, size_t size) override {
    auto done = file_.pwrite(buffer, size, 0, tuning_.task_size, tuning_.threshold, true, tuning_.pool);
    if (done.get() != size || fsync(file_.fd()) != 0) throw std::runtime_error("failed write");
  }

  // This is a loop of reads, since the peer's batch API refuses to work without GDS.
  void read_all(char* buffer, std::vector<Range> const& ranges, void*) override {
    std::vector<std::pair<std::future<size_t>, size_t>> reads;
    for (auto const& [start, size, offset] : ranges) {
      if (!tuning_.pool) {
        read(buffer + start, size, offset);
        continue;
      }
      // The default stream is idle, so a tuned program spares itself a wait for it on each read.
      reads.emplace_back(tuning_.is_default ? file_.pread(buffer + start, size, offset)
                                            : file_.pread(buffer + start, size, offset, tuning_.task_size, tuning_.threshold, false, tuning_.pool),
                         size);
    }
    for (auto& [done, size] : reads) {
      if (done.get() != size) throw std::runtime_error("short read");
    }
  }

  std::function<void()> read_on(void* stream, void* buffer, size_t size) override {
    return wait_for(file_.read_async(buffer, size, 0, 0, static_cast<CUstream>(stream)), size);
  }

  std::function<void()> write_on(void* stream, void* buffer, size_t size) override {
    return wait_for(file_.write_async(buffer, size, 0, 0, static_cast<CUstream>(stream)), size);
  }

 private:
  static std::function<void()> wait_for(kvikio::StreamFuture future, size_t size) {
    return [future = std::make_shared<kvikio::StreamFuture>(std::move(future)), size] {
      if (future->check_bytes_done() != size) throw std::runtime_error("short transfer");
    };
  }

  kvikio::FileHandle file_;
  Tuning tuning_;
};

class MappedFile : public PeerFile {
 public:
  explicit MappedFile(std::string const& path) : PeerFile(path, "r", {kvikio::CompatMode::ON, nullptr, 0}), map_(path) {}

  void read(void* buffer, size_t size, size_t offset) override {
    // This avoids `read`, in which NVIDIA's library crashes on this much device memory.
    if (map_.pread(buffer, size, offset).get() != size) throw std::runtime_error("short read");
  }

 private:
  kvikio::MmapHandle map_;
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

namespace SIDE {

Library peer_as_shipped() {
  using kvikio::defaults;
  return peer("as shipped", [] {
    return Tuning{defaults::compat_mode(), &defaults::thread_pool(), defaults::task_size(), defaults::gds_threshold(), true};
  });
}

Library peer_tuned(unsigned threads, size_t task_size) {
  return peer(std::to_string(threads) + " threads, " + std::to_string(task_size >> 10) + " KiB",
              [=] { return Tuning{kvikio::CompatMode::ON, pool_of(threads), task_size}; });
}

Library peer_without_threshold(unsigned threads) {
  return peer(std::to_string(threads) + " threads, no threshold",
              [=] { return Tuning{kvikio::CompatMode::ON, pool_of(threads), 4 << 20, 0}; });
}

Library peer_on_calling_thread() {
  return peer("read()", [] { return Tuning{kvikio::CompatMode::ON, nullptr, 0}; });
}

Library peer_mapped() {
  return {"MmapHandle", [](std::string const& path, char const*, bool) { return std::make_unique<MappedFile>(path); }};
}

}  // namespace SIDE
