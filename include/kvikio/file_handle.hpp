// Reading and writing files from host and device memory.
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <future>
#include <memory>
#include <optional>
#include <string>

#include <kvikio/buffer.hpp>
#include <kvikio/compat_mode.hpp>
#include <kvikio/compat_mode_manager.hpp>
#include <kvikio/cufile/config.hpp>
#include <kvikio/defaults.hpp>
#include <kvikio/detail/transfer.hpp>
#include <kvikio/error.hpp>
#include <kvikio/file_utils.hpp>
#include <kvikio/shim/cufile.hpp>
#include <kvikio/shim/cufile_h_wrapper.hpp>
#include <kvikio/stream.hpp>
#include <kvikio/threadpool_wrapper.hpp>
#include <kvikio/utils.hpp>

namespace kvikio {
inline namespace rs_1 {

// An open file. Closing, moving or destroying it with transfers in flight is safe. A transfer moves all its bytes
// or throws, so a read across the end of the file throws.
class FileHandle {
 public:
  static constexpr mode_t m644 = 0644;

  FileHandle() noexcept = default;

  // Opens a file. `flags` is a mode as for fopen, and `mode` holds the permissions of a new file.
  FileHandle(std::string const& file_path, std::string const& flags = "r", mode_t mode = m644,
             CompatMode compat_mode = defaults::compat_mode()) {
    manager_ = CompatModeManager(file_path, flags, mode, compat_mode, this);
  }

  [[nodiscard]] bool closed() const noexcept { return !file_; }

  // Waits for the transfers in flight, and closes the file. An unreported write failure is printed to stderr.
  void close() noexcept { file_.reset(); }

  // Returns the handle for calls of the C API, or null once closed. This object still owns the handle.
  [[nodiscard]] kvikio_file* native_handle() const noexcept { return file_.get(); }

  // Returns cuFile's handle of the file. Throws if the file does not use cuFile.
  [[nodiscard]] CUfileHandle_t handle() {
    void* handle;
    detail::check_transfer(kvikio_file_cufile_handle(open_file(), &handle));
    return handle;
  }

  // Returns the buffered or the O_DIRECT descriptor, or -1 if the file is closed or has no direct I/O.
  [[nodiscard]] int fd(bool o_direct = false) const noexcept {
    int32_t fd;
    (o_direct ? kvikio_file_direct_fd : kvikio_file_fd)(file_.get(), &fd);
    return fd;
  }

  // Returns the status flags of that descriptor, such as O_RDWR.
  [[nodiscard]] int fd_open_flags(bool o_direct = false) const { return open_flags(fd(o_direct)); }
  bool is_direct_io_supported() const noexcept { return fd(true) != -1; }
  CompatModeManager const& get_compat_mode_manager() const noexcept { return manager_; }

  // Returns the file's current size, or 0 once closed.
  [[nodiscard]] std::size_t nbytes() const {
    uint64_t size = 0;
    if (file_) detail::check(kvikio_file_size(file_.get(), &size));
    return size;
  }

  // Reads to `devPtr_base + devPtr_offset`, in host or device memory, and waits. With `sync_default_stream`, the
  // read comes after the earlier work on the default stream.
  std::size_t read(void* devPtr_base, std::size_t size, std::size_t file_offset, std::size_t devPtr_offset,
                   bool sync_default_stream = true) {
    return transfer(kvikio_file_read, kvikio_file_pread, detail::add_offset(devPtr_base, devPtr_offset), size, file_offset,
                    sync_default_stream);
  }

  // Writes from `devPtr_base + devPtr_offset`, and waits. The arguments are as for `read`.
  std::size_t write(void const* devPtr_base, std::size_t size, std::size_t file_offset, std::size_t devPtr_offset,
                    bool sync_default_stream = true) {
    return transfer(kvikio_file_write, kvikio_file_pwrite, detail::add_offset(devPtr_base, devPtr_offset), size, file_offset,
                    sync_default_stream);
  }

  // Starts a read, in parallel tasks of at most `task_size` bytes. The future gives the bytes, or throws the
  // failure. The last argument is a pool in KvikIO, and is not used here.
  std::future<std::size_t> pread(void* buf, std::size_t size, std::size_t file_offset = 0,
                                 std::size_t task_size = detail::use_setting,
                                 std::size_t gds_threshold = detail::use_setting,
                                 bool sync_default_stream = true, void* /* thread_pool */ = nullptr) {
    auto const options = detail::parallel_options(task_size, gds_threshold, sync_default_stream);
    return detail::PendingTransfer::start(size, [&](kvikio_future** out) {
      return kvikio_file_pread(open_file(), buf, size, file_offset, &options, out);
    });
  }

  // Starts a write. The arguments are as for `pread`.
  std::future<std::size_t> pwrite(void const* buf, std::size_t size, std::size_t file_offset = 0,
                                  std::size_t task_size = detail::use_setting,
                                  std::size_t gds_threshold = detail::use_setting,
                                  bool sync_default_stream = true, void* /* thread_pool */ = nullptr) {
    auto const options = detail::parallel_options(task_size, gds_threshold, sync_default_stream);
    return detail::PendingTransfer::start(size, [&](kvikio_future** out) {
      return kvikio_file_pwrite(open_file(), buf, size, file_offset, &options, out);
    });
  }

  // `read_async` and `write_async` queue a transfer on a stream. They block only on the null stream, where KvikIO
  // promises that they do.
  [[nodiscard]] StreamFuture read_async(void* devPtr_base, std::size_t size, off_t file_offset = 0,
                                        off_t devPtr_offset = 0, CUstream stream = nullptr) {
    return on_stream(kvikio_file_pread, {devPtr_base, size, file_offset, devPtr_offset, stream});
  }

  [[nodiscard]] StreamFuture write_async(void* devPtr_base, std::size_t size, off_t file_offset = 0,
                                         off_t devPtr_offset = 0, CUstream stream = nullptr) {
    return on_stream(kvikio_file_pwrite, {devPtr_base, size, file_offset, devPtr_offset, stream});
  }

  // These two forms read the size and the offsets only when the stream reaches the transfer. They store a count of
  // bytes, or a negated errno.
  void read_async(void* devPtr_base, std::size_t* size_p, off_t* file_offset_p, off_t* devPtr_offset_p,
                  ssize_t* bytes_read_p, CUstream stream) {
    start_indirect(kvikio_file_pread_indirect, devPtr_base, {size_p, file_offset_p, devPtr_offset_p, bytes_read_p}, stream);
  }

  void write_async(void* devPtr_base, std::size_t* size_p, off_t* file_offset_p, off_t* devPtr_offset_p,
                   ssize_t* bytes_written_p, CUstream stream) {
    start_indirect(kvikio_file_pwrite_indirect, devPtr_base, {size_p, file_offset_p, devPtr_offset_p, bytes_written_p}, stream);
  }

  // KvikIO lacks these three. `snapshot` copies the memory, which is then free on return or for later work on the
  // stream, and writes the copy in the background. `sync` makes all writes durable, and throws any failure of them.
  void snapshot(void const* buf, std::size_t size, std::size_t file_offset = 0, std::optional<CUstream> stream = {}) {
    detail::start_snapshot(stream, [&](kvikio_io_options const* options, kvikio_future** out) {
      return kvikio_file_pwrite(open_file(), buf, size, file_offset, options, out);
    });
  }
  void sync() { detail::check_transfer(kvikio_file_sync(open_file())); }
  [[nodiscard]] std::future<std::size_t> start_sync() {
    return detail::PendingTransfer::start(0, [&](kvikio_future** out) { return kvikio_file_start_sync(open_file(), out); });
  }

 private:
  friend class CompatModeManager;

  kvikio_file* open_file() const {
    KVIKIO_EXPECT(file_, "the file is closed");
    return file_.get();
  }

  template <typename Blocking, typename Start>
  std::size_t transfer(Blocking blocking, Start start, void* buffer, std::size_t size, std::size_t offset, bool is_ordered) {
    if (is_ordered) {
      std::size_t done;
      detail::check_transfer(blocking(open_file(), buffer, size, offset, &done));
      return detail::check_full_count(done, size);
    }
    auto const options = detail::parallel_options(detail::use_setting, detail::use_setting, false);
    auto const request =
        detail::start_request([&](kvikio_future** out) { return start(open_file(), buffer, size, offset, &options, out); });
    return detail::wait_for_full_count(request, size);
  }

  template <typename Start>
  StreamFuture on_stream(Start start, StreamFuture future) {
    auto& state = *future.state_;
    auto const options = detail::stream_options(state.stream);
    state.has_waited = true;
    state.request = detail::start_request([&](kvikio_future** out) {
      return start(open_file(), detail::add_offset(state.base, state.buffer_offset), state.size,
                   static_cast<uint64_t>(state.file_offset), &options, out);
    });
    state.has_waited = false;
    if (!state.stream) future.check_bytes_done();
    return future;
  }

  template <typename Start>
  void start_indirect(Start start, void* buffer, kvikio_indirect_range const& range, CUstream stream) {
    // Empty buffers of other libraries have no address.
    if (!buffer && range.size && range.result && *range.size == 0) {
      *range.result = 0;
      return;
    }
    auto const options = detail::stream_options(stream);
    auto const request =
        detail::start_request([&](kvikio_future** out) { return start(open_file(), buffer, &range, &options, out); });
    if (!stream) detail::wait_for_full_count(request, *range.size);
  }

  detail::OwnedFile file_;
  CompatModeManager manager_;
};

inline CompatModeManager::CompatModeManager(std::string const& file_path, std::string const& flags, mode_t mode,
                                            CompatMode compat_mode_requested, FileHandle* file_handle)
    : requested_(compat_mode_requested) {
  KVIKIO_EXPECT(file_handle, "`file_handle` is null", std::invalid_argument);
  auto options = detail::sized<kvikio_file_options>();
  options.compat_mode = detail::to_c(compat_mode_requested);
  // The C API takes 0 to mean its default, with which anyone may write.
  options.permissions = mode & 07777 ? mode & 07777 : 0600;
  kvikio_file* file;
  detail::check(kvikio_file_open(file_path.c_str(), flags.c_str(), &options, &file));
  file_handle->file_.reset(file);
  int32_t route;
  detail::check(kvikio_file_route(file, &route, nullptr));
  uses_cufile_ = route == KVIKIO_ROUTE_CUFILE;
}

}  // namespace rs_1
}  // namespace kvikio
