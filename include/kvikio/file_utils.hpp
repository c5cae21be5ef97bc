// Helpers for file descriptors, the page cache and block devices.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <optional>
#include <string>
#include <utility>

#include <kvikio/error.hpp>
#include <kvikio/shim/cufile.hpp>

namespace kvikio {
inline namespace rs_1 {

// Turns a mode of fopen into flags for open(2). Throws std::invalid_argument for an unknown mode.
inline int open_fd_parse_flags(std::string const& flags, bool o_direct) {
  bool const is_valid = flags.find_first_of("rwa") == 0 && flags.find_first_not_of("+xbe", 1) == flags.npos;
  KVIKIO_EXPECT(is_valid, '"' + flags + "\" is not a mode of fopen", std::invalid_argument);
  auto const has = [&](char letter) { return flags.find(letter) != flags.npos; };
  int const access = has('+') ? O_RDWR : has('r') ? O_RDONLY : O_WRONLY;
  int const creation = has('r') ? 0 : O_CREAT | (has('a') ? O_APPEND : O_TRUNC) | (has('x') ? O_EXCL : 0);
  return access | creation | O_CLOEXEC | (o_direct ? O_DIRECT : 0);
}

// Opens a file, and returns a descriptor that the caller must close. Throws GenericSystemError.
inline int open_fd(std::string const& file_path, std::string const& flags, bool o_direct, mode_t mode) {
  std::string const action = "open \"" + file_path + '"';
  int const fd = ::open(file_path.c_str(), open_fd_parse_flags(flags, o_direct), mode);
  KVIKIO_SYSCALL_CHECK(fd, action);
  return fd;
}

// Returns a descriptor's status flags, such as O_RDWR.
[[nodiscard]] inline int open_flags(int fd) {
  int const flags = ::fcntl(fd, F_GETFL);
  KVIKIO_SYSCALL_CHECK(flags, "get a descriptor's flags");
  return flags;
}

// Owns a file descriptor, and closes it when destroyed.
class FileWrapper {
 public:
  FileWrapper() noexcept = default;
  FileWrapper(std::string const& file_path, std::string const& flags, bool o_direct, mode_t mode)
      : fd_(open_fd(file_path, flags, o_direct, mode)) {}
  FileWrapper(FileWrapper&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  ~FileWrapper() noexcept { close(); }

  FileWrapper& operator=(FileWrapper&& other) noexcept {
    FileWrapper taken(std::move(other));
    std::swap(fd_, taken.fd_);
    return *this;
  }

  // Opens a file, unless one is open already.
  void open(std::string const& file_path, std::string const& flags, bool o_direct, mode_t mode) {
    if (!opened()) fd_ = open_fd(file_path, flags, o_direct, mode);
  }

  void close() noexcept {
    if (opened()) ::close(std::exchange(fd_, -1));
  }

  bool opened() const noexcept { return fd_ != -1; }
  int fd() const noexcept { return fd_; }

 private:
  int fd_ = -1;
};

// Owns the registration of a descriptor with cuFile, and undoes it when destroyed.
class CUFileHandleWrapper {
 public:
  CUFileHandleWrapper() noexcept = default;
  CUFileHandleWrapper(CUFileHandleWrapper&& o) noexcept : handle_(std::exchange(o.handle_, std::nullopt)) {}
  ~CUFileHandleWrapper() noexcept { unregister_handle(); }

  CUFileHandleWrapper& operator=(CUFileHandleWrapper&& o) noexcept {
    CUFileHandleWrapper taken(std::move(o));
    handle_.swap(taken.handle_);
    return *this;
  }

  // Registers the descriptor, and returns cuFile's result. Returns nothing if one is registered already.
  std::optional<CUfileError_t> register_handle(int fd) noexcept {
    if (registered()) return std::nullopt;
    if (kvikio_cufile_open()) return CUfileError_t{CU_FILE_DRIVER_NOT_INITIALIZED, CUDA_SUCCESS};
    CUfileError_t (*const enter)(CUfileHandle_t*, CUfileDescr_t*) = detail::cufile_symbol("cuFileHandleRegister");
    CUfileDescr_t description{};
    description.type = CU_FILE_HANDLE_TYPE_OPAQUE_FD;
    description.handle.fd = fd;
    CUfileHandle_t handle;
    CUfileError_t const result = enter(&handle, &description);
    if (result.err == CU_FILE_SUCCESS) handle_ = handle;
    return result;
  }

  void unregister_handle() noexcept {
    // The second test fails once the process has begun to exit, when cuFile would crash.
    if (registered() && kvikio_cufile_open() == KVIKIO_OK) {
      static_cast<void (*)(CUfileHandle_t)>(detail::cufile_symbol("cuFileHandleDeregister"))(*handle_);
    }
    handle_.reset();
  }

  bool registered() const noexcept { return handle_.has_value(); }
  CUfileHandle_t handle() const noexcept { return handle_.value_or(nullptr); }

 private:
  std::optional<CUfileHandle_t> handle_;
};

// These two return a file's size in bytes, or throw GenericSystemError.
[[nodiscard]] inline std::size_t get_file_size(int file_descriptor) {
  struct stat status {};
  KVIKIO_SYSCALL_CHECK(::fstat(file_descriptor, &status), "get a file's size");
  return static_cast<std::size_t>(status.st_size);
}

[[nodiscard]] inline std::size_t get_file_size(std::string const& file_path) {
  return get_file_size(FileWrapper(file_path, "r", false, 0).fd());
}

// These two return how many pages of a range are cached, and how many it has. A length of 0 means the rest.
inline std::pair<std::size_t, std::size_t> get_page_cache_info(int fd, std::size_t offset = 0, std::size_t length = 0) {
  uint64_t cached, total;
  detail::check(kvikio_page_cache_query(fd, offset, length, &cached, &total));
  return {cached, total};
}

inline std::pair<std::size_t, std::size_t> get_page_cache_info(std::string const& file_path, std::size_t offset = 0,
                                                               std::size_t length = 0) {
  return get_page_cache_info(FileWrapper(file_path, "r", false, 0).fd(), offset, length);
}

// These two evict a range from the page cache. Dirty pages can be evicted only with `sync_first`.
inline void drop_file_page_cache(int fd, std::size_t offset = 0, std::size_t length = 0, bool sync_first = true) {
  detail::check(kvikio_page_cache_drop(fd, offset, length, sync_first ? KVIKIO_DROP_SYNC_FIRST : 0));
}

inline void drop_file_page_cache(std::string const& file_path, std::size_t offset = 0, std::size_t length = 0,
                                 bool sync_first = true) {
  drop_file_page_cache(FileWrapper(file_path, "r", false, 0).fd(), offset, length, sync_first);
}

// Empties the machine's page cache. Returns false if it cannot, as for any user but root.
inline bool drop_system_page_cache(bool reclaim_dentries_and_inodes = true, bool sync_first = true) {
  uint64_t const inodes = reclaim_dentries_and_inodes ? KVIKIO_DROP_INODES : 0;
  return kvikio_page_cache_drop_all(inodes | (sync_first ? KVIKIO_DROP_SYNC_FIRST : 0)) == KVIKIO_OK;
}

[[deprecated("use drop_system_page_cache")]] inline bool clear_page_cache(bool reclaim_dentries_and_inodes = true,
                                                                          bool clear_dirty_pages = true) {
  return drop_system_page_cache(reclaim_dentries_and_inodes, clear_dirty_pages);
}

// The numbers and the kernel's name of a block device.
struct BlockDeviceInfo {
  dev_t id;
  unsigned major;
  unsigned minor;
  std::string name;
};

// Returns the block device that holds a file, or throws if there is none.
inline BlockDeviceInfo get_block_device_info(std::string const& file_path) {
  auto disk = detail::sized<kvikio_block_device>();
  detail::check(kvikio_path_get_block_device(file_path.c_str(), &disk));
  return {disk.id, disk.major_number, disk.minor_number, disk.name};
}

}  // namespace rs_1
}  // namespace kvikio
