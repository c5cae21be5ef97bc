// Parsing the application's own environment variables.
#pragma once

#include <cstdlib>
#include <initializer_list>
#include <sstream>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include <kvikio/compat_mode.hpp>
#include <kvikio/http_status_codes.hpp>

namespace kvikio {
inline namespace rs_1 {

// KvikIO's values for the settings REMOTE_IO_BACKEND and REMOTE_IO_REACTOR_DISPATCH.
enum class RemoteIOBackend : uint8_t { EASY_THREADPOOL, MULTI_POLL };
enum class RemoteReactorDispatch : uint8_t { PER_CHUNK, PER_PREAD };

namespace detail {

// These two return a value as its environment variable spells it.
inline char const* name_of(RemoteIOBackend backend) {
  return backend == RemoteIOBackend::MULTI_POLL ? "MULTI_POLL" : "EASY_THREADPOOL";
}

inline char const* name_of(RemoteReactorDispatch dispatch) {
  return dispatch == RemoteReactorDispatch::PER_PREAD ? "PER_PREAD" : "PER_CHUNK";
}

// Parses the text of the variable `name` as a T, or throws std::invalid_argument. Only lists use `if_empty`.
template <typename T>
T parse(std::string_view name, std::string const& text, T const& if_empty) {
  if constexpr (std::is_same_v<T, CompatMode>) {
    return parse_compat_mode_str(text);
  } else if constexpr (std::is_same_v<T, std::vector<int>>) {
    return text.empty() ? if_empty : parse_http_status_codes(name, text);
  } else {
    if constexpr (std::is_same_v<T, RemoteIOBackend> || std::is_same_v<T, RemoteReactorDispatch>) {
      for (T const choice : {T{0}, T{1}}) {
        if (normalised(text) == name_of(choice)) return choice;
      }
    } else if constexpr (std::is_same_v<T, bool>) {
      std::string const word = normalised(text);
      return means_on(word) || (!means_off(word) && parse<long long>(name, text, 0) != 0);
    } else {
      T value{};
      std::istringstream stream(text);
      if (stream >> value || std::is_same_v<T, std::string>) return value;
    }
    throw std::invalid_argument(std::string(name) + "=\"" + text + "\" is not valid");
  }
}

}  // namespace detail

// Returns the variable's value, or the default if it is not set. Throws std::invalid_argument if it cannot be
// parsed.
template <typename T>
T getenv_or(std::string_view env_var_name, T default_val) {
  char const* const text = std::getenv(std::string(env_var_name).c_str());
  return text ? detail::parse(env_var_name, text, default_val) : default_val;
}

// Reads a variable that has several names. Returns the last name that is set, the value, and whether any is set.
// Throws if two of the names have different values.
template <typename T>
std::tuple<std::string_view, T, bool> getenv_or(std::initializer_list<std::string_view> env_var_names, T default_val) {
  if (env_var_names.size() == 0) throw std::invalid_argument("getenv_or was given no name");
  std::string_view found, value;
  for (std::string_view const name : env_var_names) {
    char const* const text = std::getenv(std::string(name).c_str());
    if (!text) continue;
    if (!found.empty() && value != text) {
      throw std::invalid_argument(std::string(name) + " and its alias " + std::string(found) + " differ");
    }
    found = name;
    value = text;
  }
  return {found, found.empty() ? default_val : getenv_or(found, default_val), !found.empty()};
}

}  // namespace rs_1
}  // namespace kvikio
