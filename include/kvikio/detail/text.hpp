// Reading the values of environment variables.
#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>

namespace kvikio {
inline namespace rs_1 {

namespace detail {

// Returns the text in capitals, and without white space around it.
inline std::string normalised(std::string_view text) {
  constexpr char const* spaces = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(spaces)));
  std::string word(text.substr(0, text.find_last_not_of(spaces) + 1));
  for (char& letter : word) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return word;
}

// These two recognise the normalised words for true and false.
inline bool means_on(std::string const& word) { return word == "ON" || word == "TRUE" || word == "YES"; }
inline bool means_off(std::string const& word) { return word == "OFF" || word == "FALSE" || word == "NO"; }

}  // namespace detail

}  // namespace rs_1
}  // namespace kvikio
