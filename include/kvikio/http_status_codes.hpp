// Parsing lists of HTTP status codes.
#pragma once

#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <kvikio/detail/text.hpp>

namespace kvikio {
inline namespace rs_1 {

namespace detail {

// Parses a list such as "429,503". Throws std::invalid_argument, with the variable's name, for other text.
inline std::vector<int> parse_http_status_codes(std::string_view env_var_name, std::string const& status_codes) {
  std::vector<int> codes;
  std::istringstream list(status_codes);
  for (std::string code; std::getline(list, code, ',');) {
    code = normalised(code);
    if (code.size() != 3 || code.find_first_not_of("0123456789") != code.npos) {
      throw std::invalid_argument(std::string(env_var_name) + "=\"" + status_codes + "\" is not a list such as 429,503");
    }
    codes.push_back(std::stoi(code));
  }
  return codes;
}

}  // namespace detail

}  // namespace rs_1
}  // namespace kvikio
