// cuFile's functions, found at run time.
#pragma once

#include <kvikio/error.hpp>
#include <kvikio/shim/cufile_h_wrapper.hpp>
#include <kvikio/shim/utils.hpp>

namespace kvikio {
inline namespace rs_1 {

namespace detail {

// Looks up a function of libcufile, which is null if the library lacks it. Throws if there is no libcufile.
inline Symbol cufile_symbol(char const* name) {
  static void* const library = load_library("libcufile.so.0");
  return {::dlsym(library, name)};
}

}  // namespace detail

// Returns 1000 * major + 10 * minor, or 0 if libcufile is missing or too old to report its version.
inline int cufile_version() noexcept {
  int32_t version;
  kvikio_cufile_version(&version);
  return version;
}

// Returns whether libcufile can be loaded.
inline bool is_cufile_library_available() noexcept {
  try {
    return detail::cufile_symbol("cuFileRead").address != nullptr;
  } catch (std::exception const&) {
    return false;
  }
}

// Returns whether cuFile can work here, with GDS or without.
inline bool is_cufile_available() noexcept {
  return run_udev_readable() && !is_running_in_wsl() && is_cufile_library_available();
}

#ifdef __CUFILE_H_
// Pointers to cuFile's functions, named without their "cuFile". The class exists only where cufile.h does.
class cuFileAPI {
 public:
#define KVIKIO_RS_BIND(name) decltype(cuFile##name)* name = detail::cufile_symbol("cuFile" #name)
  KVIKIO_RS_BIND(HandleRegister);
  KVIKIO_RS_BIND(HandleDeregister);
  KVIKIO_RS_BIND(BufRegister);
  KVIKIO_RS_BIND(BufDeregister);
  KVIKIO_RS_BIND(Read);
  KVIKIO_RS_BIND(Write);
  KVIKIO_RS_BIND(ReadAsync);
  KVIKIO_RS_BIND(WriteAsync);
  KVIKIO_RS_BIND(StreamRegister);
  KVIKIO_RS_BIND(StreamDeregister);
  KVIKIO_RS_BIND(BatchIOSetUp);
  KVIKIO_RS_BIND(BatchIOSubmit);
  KVIKIO_RS_BIND(BatchIOGetStatus);
  KVIKIO_RS_BIND(BatchIOCancel);
  KVIKIO_RS_BIND(BatchIODestroy);
  KVIKIO_RS_BIND(DriverGetProperties);
  KVIKIO_RS_BIND(DriverSetPollMode);
  KVIKIO_RS_BIND(DriverSetMaxCacheSize);
  KVIKIO_RS_BIND(DriverSetMaxPinnedMemSize);
#undef KVIKIO_RS_BIND
  int version = cufile_version();

  cuFileAPI(cuFileAPI const&) = delete;
  void operator=(cuFileAPI const&) = delete;

  // Returns the one table. Throws if there is no libcufile.
  static cuFileAPI& instance() {
    static cuFileAPI singleton;
    return singleton;
  }

  void driver_open() { detail::check(kvikio_cufile_open()); }

  // Leaves the driver open, since libcufile can crash in its teardown.
  void driver_close() {}

 private:
  cuFileAPI() = default;
};
#endif

}  // namespace rs_1
}  // namespace kvikio
