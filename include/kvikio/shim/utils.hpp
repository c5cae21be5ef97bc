// Loading libraries, and checking what cuFile needs of the system.
#pragma once

#if __cplusplus < 201703L
#error "KvikIO's C++ API needs C++17. With an older standard, use <kvikio/kvikio.h>"
#endif

#include <dlfcn.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#define KVIKIO_EXPORT __attribute__((visibility("default")))
#define KVIKIO_HIDDEN __attribute__((visibility("hidden")))
#define KVIKIO_STRINGIFY_DETAIL(text) #text
#define KVIKIO_STRINGIFY(text) KVIKIO_STRINGIFY_DETAIL(text)

// The inner namespace keeps these names apart from those of NVIDIA's library in the same process.
namespace kvikio {
inline namespace rs_1 {

// Returns dlopen's handle, or throws std::runtime_error.
inline void* load_library(std::string const& name, int mode = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE) {
  void* const library = ::dlopen(name.c_str(), mode);
  if (!library) throw std::runtime_error(::dlerror());
  return library;
}

// Stores the address of a library's function in `handle`, or throws std::runtime_error.
template <typename T>
void get_symbol(T& handle, void* lib, std::string const& name) {
  void* const address = ::dlsym(lib, name.c_str());
  if (!address) throw std::runtime_error("the library has no symbol " + name);
  handle = reinterpret_cast<T>(address);
}

// Returns whether this is the Windows Subsystem for Linux, where cuFile does not work.
[[nodiscard]] inline bool is_running_in_wsl() noexcept {
  utsname system{};
  return ::uname(&system) == 0 && std::string_view(system.release).find("icrosoft") != std::string_view::npos;
}

// Returns whether /run/udev can be read, which cuFile needs.
[[nodiscard]] inline bool run_udev_readable() noexcept { return ::access("/run/udev/.", R_OK) == 0; }

namespace detail {

// An address from dlsym, which converts to a pointer to any type of function.
struct Symbol {
  void* address;

  template <typename Function>
  operator Function*() const {
    return reinterpret_cast<Function*>(address);
  }
};

}  // namespace detail

}  // namespace rs_1
}  // namespace kvikio
