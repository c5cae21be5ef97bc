// Registering device memory with cuFile. Without cuFile, these functions do nothing.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include <kvikio/defaults.hpp>
#include <kvikio/utils.hpp>

namespace kvikio {
inline namespace rs_1 {

// Registers a range of device memory. Throws unless cuFile succeeds or gives one of `errors_to_ignore`.
inline void buffer_register(void const* devPtr_base, std::size_t size, int flags = 0,
                            std::vector<int> const& errors_to_ignore = {}) {
  if (kvikio_cufile_register_buffer(nullptr, devPtr_base, size, flags) == KVIKIO_OK) return;
  bool const is_ignored = kvikio_last_error_source() == KVIKIO_SOURCE_CUFILE &&
                          std::count(errors_to_ignore.begin(), errors_to_ignore.end(), kvikio_last_error_code());
  if (!is_ignored) throw CUfileException(kvikio_last_error());
}

// Undoes buffer_register for the range that starts at this pointer.
inline void buffer_deregister(void const* devPtr_base) { detail::check(kvikio_cufile_deregister_buffer(devPtr_base)); }

// Registers the whole allocation that the pointer lies in.
inline void memory_register(void const* devPtr, int flags = 0, std::vector<int> const& errors_to_ignore = {}) {
  auto const allocation = get_alloc_info(devPtr);
  buffer_register(std::get<0>(allocation), std::get<1>(allocation), flags, errors_to_ignore);
}

// Undoes memory_register for the allocation that the pointer lies in.
inline void memory_deregister(void const* devPtr) { buffer_deregister(std::get<0>(get_alloc_info(devPtr))); }

}  // namespace rs_1
}  // namespace kvikio
