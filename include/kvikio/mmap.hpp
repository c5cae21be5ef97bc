// Reading from a memory-mapped file.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <future>
#include <optional>
#include <string>

#include <kvikio/defaults.hpp>
#include <kvikio/file_handle.hpp>
#include <kvikio/threadpool_wrapper.hpp>

namespace kvikio {
inline namespace rs_1 {

// A read-only mapping of a part of a file. With the setting MMAP_REGISTER, a device copies straight from the
// mapping.
class MmapHandle {
 public:
  MmapHandle() noexcept = default;

  // Maps a range, by default up to the end of the file. Of `map_flags`, only MAP_POPULATE has an effect.
  MmapHandle(std::string const& file_path, std::string const& flags = "r",
             std::optional<std::size_t> initial_map_size = std::nullopt, std::size_t initial_map_offset = 0,
             mode_t mode = FileHandle::m644, std::optional<int> map_flags = std::nullopt)
      : offset_(initial_map_offset) {
    KVIKIO_EXPECT(flags.find('r') == 0, "a mapped file can only be read", std::invalid_argument);
    file_ = FileHandle(file_path, flags, mode, CompatMode::ON);
    size_at_open_ = file_.nbytes();
    if (size_at_open_ == 0) return;
    KVIKIO_EXPECT(offset_ < size_at_open_, "`initial_map_offset` is not inside the file", std::out_of_range);
    size_ = initial_map_size.value_or(size_at_open_ - offset_);
    KVIKIO_EXPECT(size_ > 0, "`initial_map_size` is 0", std::invalid_argument);
    KVIKIO_EXPECT(size_ <= size_at_open_ - offset_, "the range to map ends past the file", std::out_of_range);
    auto options = detail::sized<kvikio_map_options>();
    options.flags = map_flags.value_or(0) & MAP_POPULATE ? KVIKIO_MAP_POPULATE : 0;
    detail::check(kvikio_file_map(file_.native_handle(), offset_, size_, &options, nullptr));
  }

  // These four return the mapped range and the whole file's size, in bytes. All are 0 once closed.
  [[nodiscard]] std::size_t initial_map_size() const noexcept { return closed() ? 0 : size_; }
  [[nodiscard]] std::size_t initial_map_offset() const noexcept { return closed() ? 0 : offset_; }
  [[nodiscard]] std::size_t file_size() const { return file_.nbytes(); }
  [[nodiscard]] std::size_t nbytes() const { return file_size(); }
  [[nodiscard]] bool closed() const noexcept { return file_.closed(); }
  void close() noexcept { file_.close(); }

  // Reads at `offset` in the file, by default up to its end. Throws std::out_of_range unless all of that is mapped.
  std::size_t read(void* buf, std::optional<std::size_t> size = std::nullopt, std::size_t offset = 0) {
    return file_.read(buf, checked_size(size, offset), offset, 0);
  }

  // Starts the same read without blocking. The pool argument is not used.
  std::future<std::size_t> pread(void* buf, std::optional<std::size_t> size = std::nullopt, std::size_t offset = 0,
                                 std::size_t task_size = detail::use_setting, void* /* thread_pool */ = nullptr) {
    return file_.pread(buf, checked_size(size, offset), offset, task_size);
  }

 private:
  std::size_t checked_size(std::optional<std::size_t> wanted, std::size_t offset) const {
    KVIKIO_EXPECT(!closed(), "the mapping is closed", std::runtime_error);
    KVIKIO_EXPECT(offset <= size_at_open_, "`offset` is past the end of the file", std::out_of_range);
    std::size_t const size = wanted.value_or(size_at_open_ - offset), end = offset_ + size_;
    KVIKIO_EXPECT(offset >= offset_ && offset <= end && size <= end - offset,
                  "the range is not within the mapped one", std::out_of_range);
    return size;
  }

  FileHandle file_;
  std::size_t offset_ = 0, size_ = 0, size_at_open_ = 0;
};

}  // namespace rs_1
}  // namespace kvikio
