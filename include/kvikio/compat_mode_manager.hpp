// The route that one file takes to device memory.
#pragma once

#include <sys/types.h>

#include <string>

#include <kvikio/compat_mode.hpp>

namespace kvikio {
inline namespace rs_1 {

class FileHandle;

// Records the mode that a FileHandle asked for, and whether the file then uses cuFile.
class CompatModeManager {
 public:
  CompatModeManager() noexcept = default;

  // Opens `file_handle`. The definition is in file_handle.hpp.
  CompatModeManager(std::string const& file_path, std::string const& flags, mode_t mode,
                    CompatMode compat_mode_requested, FileHandle* file_handle);

  // Both return whether the file uses bounce buffers, and not cuFile.
  bool is_compat_mode_preferred() const noexcept { return !uses_cufile_; }
  bool is_compat_mode_preferred_for_async() const noexcept { return !uses_cufile_; }
  CompatMode compat_mode_requested() const noexcept { return requested_; }

  // Does nothing, since transfers on a stream work in every mode.
  void validate_compat_mode_for_async() const {}

 private:
  CompatMode requested_ = CompatMode::AUTO;
  bool uses_cufile_ = false;
};

}  // namespace rs_1
}  // namespace kvikio
