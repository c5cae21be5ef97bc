// Integer conversions, pointer queries, and helpers for futures.
#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstring>
#include <future>
#include <limits>
#include <optional>
#include <stdexcept>
#include <tuple>
#include <type_traits>
#include <utility>

#include <kvikio/error.hpp>
#include <kvikio/shim/cuda.hpp>

namespace kvikio {
inline namespace rs_1 {

// Returns the size of a host memory page, in bytes.
inline std::size_t get_page_size() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

// These two convert a size to a signed type, and throw if it does not fit.
[[nodiscard]] inline off_t convert_size2off(std::size_t x) {
  KVIKIO_EXPECT(x <= static_cast<std::size_t>(std::numeric_limits<off_t>::max()), std::to_string(x) + " is past 2^63 - 1");
  return static_cast<off_t>(x);
}

[[nodiscard]] inline ssize_t convert_size2ssize(std::size_t x) { return convert_size2off(x); }

// Returns a pointer as the driver API's integer address.
[[nodiscard]] inline CUdeviceptr convert_void2deviceptr(void const* devPtr) {
  return reinterpret_cast<CUdeviceptr>(devPtr);
}

// These overloads widen a number to 64 bits, and throw std::overflow_error if it does not fit.
[[nodiscard]] inline std::uint64_t convert_to_64bit(std::uint64_t value) { return value; }

template <typename T, std::enable_if_t<std::is_integral_v<T>>* = nullptr>
[[nodiscard]] std::int64_t convert_to_64bit(T value) {
  auto const converted = static_cast<std::int64_t>(value);
  KVIKIO_EXPECT(std::is_signed_v<T> || converted >= 0, "the number is past 2^63 - 1", std::overflow_error);
  return converted;
}

template <typename T, std::enable_if_t<std::is_floating_point_v<T>>* = nullptr>
[[nodiscard]] double convert_to_64bit(T value) {
  return static_cast<double>(value);
}

namespace detail {

// Describes the allocation at an address. Throws if CUDA does not know the address.
inline kvikio_memory_info cuda_memory_at(CUdeviceptr address) {
  auto info = sized<kvikio_memory_info>();
  check(kvikio_memory_get_info(reinterpret_cast<void const*>(address), &info));
  KVIKIO_EXPECT(info.kind != KVIKIO_MEMORY_PAGEABLE, "CUDA does not know this pointer");
  return info;
}

// Gets an attribute of a pointer. Returns false if the driver has no answer for this pointer.
template <typename T>
bool get_pointer_attribute(T& value, int attribute, CUdeviceptr address) {
  CUresult (*const ask)(void*, int, CUdeviceptr) = driver_symbol("cuPointerGetAttribute");
  CUresult const result = ask(&value, attribute, address);
  if (result != CUDA_ERROR_INVALID_VALUE) KVIKIO_CUDA_DRIVER_TRY(result);
  return result == CUDA_SUCCESS;
}

}  // namespace detail

// Returns whether the memory is pageable or pinned. Managed memory counts as the device's.
inline bool is_host_memory(void const* ptr) {
  int32_t kind;
  detail::check(kvikio_memory_kind(ptr, &kind));
  return kind == KVIKIO_MEMORY_PAGEABLE || kind == KVIKIO_MEMORY_PINNED;
}

// Returns the number of the device that owns the memory. Throws if CUDA does not know the address.
[[nodiscard]] inline int get_device_ordinal_from_pointer(CUdeviceptr dev_ptr) {
  return detail::cuda_memory_at(dev_ptr).device;
}

// Returns a device's primary context, which the caller need not release.
[[nodiscard]] inline CUcontext get_primary_cuda_context(int ordinal) {
  void* context;
  if (kvikio_device_handle(ordinal, &context)) throw CUfileException(kvikio_last_error());
  return static_cast<CUcontext>(context);
}

// Returns the context that allocated the memory. Memory from a pool has none.
[[nodiscard]] inline std::optional<CUcontext> get_context_associated_pointer(CUdeviceptr dev_ptr) {
  constexpr int context_attribute = 1;
  CUcontext context = nullptr;
  if (detail::get_pointer_attribute(context, context_attribute, dev_ptr) && context) return context;
  return std::nullopt;
}

// Returns whether the current context can use the memory at this same address.
[[nodiscard]] inline bool current_context_can_access_pointer(CUdeviceptr dev_ptr) {
  constexpr int device_pointer_attribute = 3;
  CUdeviceptr seen = 0;
  return detail::get_pointer_attribute(seen, device_pointer_attribute, dev_ptr) && seen == dev_ptr;
}

// Returns a context in which the memory can be used. Throws if CUDA does not know the address.
[[nodiscard]] inline CUcontext get_context_from_pointer(void const* devPtr) {
  return static_cast<CUcontext>(detail::cuda_memory_at(convert_void2deviceptr(devPtr)).cuda_context);
}

// Returns the start and the size of the pointer's allocation, and the pointer's offset in it.
inline std::tuple<void*, std::size_t, std::size_t> get_alloc_info(void const* devPtr, CUcontext* = nullptr) {
  auto const info = detail::cuda_memory_at(convert_void2deviceptr(devPtr));
  return {info.base, info.size, convert_void2deviceptr(devPtr) - convert_void2deviceptr(info.base)};
}

// Makes a CUDA context current until the end of the scope.
class PushAndPopContext {
 public:
  PushAndPopContext(CUcontext ctx) {
    CUresult (*const push)(CUcontext) = detail::driver_symbol("cuCtxPushCurrent_v2");
    KVIKIO_CUDA_DRIVER_TRY(push(ctx));
  }

  PushAndPopContext(PushAndPopContext const&) = delete;
  PushAndPopContext& operator=(PushAndPopContext const&) = delete;

  ~PushAndPopContext() {
    CUresult (*const pop)(CUcontext*) = detail::driver_symbol("cuCtxPopCurrent_v2");
    CUcontext popped;
    pop(&popped);
  }
};

// Returns a future that holds the value already.
template <typename T>
std::future<std::decay_t<T>> make_ready_future(T&& t) {
  std::promise<std::decay_t<T>> promise;
  promise.set_value(std::forward<T>(t));
  return promise.get_future();
}

// Returns whether the future has its result, without waiting. A deferred future counts as done.
template <typename T>
bool is_future_done(T const& future) {
  KVIKIO_EXPECT(future.valid(), "the future is not valid", std::invalid_argument);
  return future.wait_for(std::chrono::seconds::zero()) != std::future_status::timeout;
}

}  // namespace rs_1
}  // namespace kvikio
