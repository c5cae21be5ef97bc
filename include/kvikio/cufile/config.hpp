// Finding cuFile's configuration file.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <string>

#include <kvikio/utils.hpp>

namespace kvikio {
inline namespace rs_1 {

// Returns the path of cufile.json, or an empty string if there is none. Only the first call searches.
[[nodiscard]] inline std::string const& config_path() {
  static std::string const& path = *new std::string([] {
    for (char const* candidate : {static_cast<char const*>(std::getenv("CUFILE_ENV_PATH_JSON")), "/etc/cufile.json"}) {
      if (candidate && ::access(candidate, F_OK) == 0) return candidate;
    }
    return "";
  }());
  return path;
}

}  // namespace rs_1
}  // namespace kvikio
