// cuFile's driver and its properties. Sizes are in KiB.
#pragma once

#include <cstddef>
#include <vector>

#include <kvikio/error.hpp>
#include <kvikio/shim/cufile.hpp>

namespace kvikio {
inline namespace rs_1 {

// Opens cuFile's driver, or throws. The driver stays open after this object is destroyed.
class DriverInitializer {
 public:
  DriverInitializer() { detail::check(kvikio_cufile_open()); }
  DriverInitializer(DriverInitializer const&) = delete;
  DriverInitializer& operator=(DriverInitializer const&) = delete;
  ~DriverInitializer() noexcept {}
};

// Gets and sets the properties of cuFile's driver. The getters and setters throw if there is no cuFile.
class DriverProperties {
 public:
  DriverProperties() {}

  // Returns whether GPUDirect Storage can be used on this machine.
  static bool is_gds_available() { return kvikio_cufile_check_gds() == KVIKIO_OK; }

  [[nodiscard]] static unsigned get_nvfs_major_version() { return static_cast<unsigned>(get("nvfs_major_version")); }
  [[nodiscard]] static unsigned get_nvfs_minor_version() { return static_cast<unsigned>(get("nvfs_minor_version")); }
  [[nodiscard]] static bool get_nvfs_allow_compat_mode() { return get("allow_compat_mode") != 0; }
  [[nodiscard]] static bool get_nvfs_poll_mode() { return get("poll_mode") != 0; }
  [[nodiscard]] static std::size_t get_nvfs_poll_thresh_size() { return get("poll_threshold") / KiB; }
  [[nodiscard]] static std::size_t get_max_device_cache_size() { return get("max_device_cache_size") / KiB; }
  [[nodiscard]] static std::size_t get_per_buffer_cache_size() { return get("per_buffer_cache_size") / KiB; }
  [[nodiscard]] static std::size_t get_max_pinned_memory_size() { return get("max_pinned_memory_size") / KiB; }
  [[nodiscard]] static std::size_t get_max_batch_io_size() { return get("max_batch_io_size"); }

  // Call these setters before the driver is first used.
  static void set_nvfs_poll_mode(bool enable) { set("poll_mode", enable); }
  static void set_nvfs_poll_thresh_size(std::size_t size_in_kb) { set("poll_threshold", size_in_kb * KiB); }
  static void set_max_device_cache_size(std::size_t size_in_kb) { set("max_device_cache_size", size_in_kb * KiB); }
  static void set_max_pinned_memory_size(std::size_t size_in_kb) { set("max_pinned_memory_size", size_in_kb * KiB); }

  // Returns the control flags that are on, out of poll mode and compat mode.
  [[nodiscard]] static std::vector<CUfileDriverControlFlags> get_nvfs_statusflags() {
    std::vector<CUfileDriverControlFlags> flags;
    if (get_nvfs_poll_mode()) flags.push_back(CU_FILE_USE_POLL_MODE);
    if (get_nvfs_allow_compat_mode()) flags.push_back(CU_FILE_ALLOW_COMPAT_MODE);
    return flags;
  }

 private:
  static constexpr std::size_t KiB = 1024;

  static uint64_t get(char const* name) {
    uint64_t value;
    detail::check(kvikio_cufile_get_property(name, &value));
    return value;
  }

  static void set(char const* name, uint64_t value) {
    if (kvikio_cufile_set_property(name, value)) throw CUfileException(kvikio_last_error());
  }
};

}  // namespace rs_1
}  // namespace kvikio
