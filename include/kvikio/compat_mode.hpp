// The choice between cuFile and bounce buffers.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string_view>

#include <kvikio/detail/text.hpp>
#include <kvikio/kvikio.h>

namespace kvikio {
inline namespace rs_1 {

// ON moves device memory through bounce buffers, OFF through cuFile, and AUTO uses cuFile only where there is GDS.
enum class CompatMode : uint8_t { OFF, ON, AUTO };

namespace detail {

static_assert(KVIKIO_COMPAT_ON == KVIKIO_COMPAT_OFF + 1 && KVIKIO_COMPAT_AUTO == KVIKIO_COMPAT_OFF + 2);

// Returns the mode's KVIKIO_COMPAT_ constant.
inline int32_t to_c(CompatMode mode) { return KVIKIO_COMPAT_OFF + static_cast<int32_t>(mode); }

// Parses ON, OFF, AUTO or a synonym, in any case. Throws std::invalid_argument for other text.
inline CompatMode parse_compat_mode_str(std::string_view compat_mode_str) {
  std::string const word = normalised(compat_mode_str);
  if (word == "1" || means_on(word)) return CompatMode::ON;
  if (word == "0" || means_off(word)) return CompatMode::OFF;
  if (word == "AUTO") return CompatMode::AUTO;
  throw std::invalid_argument('"' + std::string(compat_mode_str) + "\" is not ON, OFF or AUTO");
}

}  // namespace detail

}  // namespace rs_1
}  // namespace kvikio
