// The CUDA driver's functions, found at run time.
#pragma once

#include <cstddef>
#include <functional>

#include <kvikio/detail/cuda_types.hpp>
#include <kvikio/kvikio.h>
#include <kvikio/shim/utils.hpp>

namespace kvikio {
inline namespace rs_1 {

namespace detail {

// Looks up a function of the CUDA driver, which is null if the driver lacks it. Throws if there is no driver.
inline Symbol driver_symbol(char const* name) {
  static void* const driver = load_library("libcuda.so.1");
  return {::dlsym(driver, name)};
}

}  // namespace detail

// Returns whether a CUDA driver can be loaded.
inline bool is_cuda_available() {
  int32_t version;
  return kvikio_driver_version(&version) == KVIKIO_OK;
}

#ifdef __cuda_cuda_h__
// Pointers to the driver's functions, named without their "cu". The class exists only where cuda.h does.
class cudaAPI {
 public:
// cuda.h turns some of the names into those of newer versions.
#define KVIKIO_RS_BIND(name) decltype(cu##name)* name = detail::driver_symbol(KVIKIO_STRINGIFY(cu##name))
  KVIKIO_RS_BIND(Init);
  KVIKIO_RS_BIND(DriverGetVersion);
  KVIKIO_RS_BIND(GetErrorName);
  KVIKIO_RS_BIND(GetErrorString);
  KVIKIO_RS_BIND(DeviceGet);
  KVIKIO_RS_BIND(DeviceGetCount);
  KVIKIO_RS_BIND(DeviceGetAttribute);
  KVIKIO_RS_BIND(DevicePrimaryCtxRetain);
  KVIKIO_RS_BIND(DevicePrimaryCtxRelease);
  KVIKIO_RS_BIND(CtxCreate);
  KVIKIO_RS_BIND(CtxDestroy);
  KVIKIO_RS_BIND(CtxPushCurrent);
  KVIKIO_RS_BIND(CtxPopCurrent);
  KVIKIO_RS_BIND(CtxGetCurrent);
  KVIKIO_RS_BIND(CtxGetDevice);
  KVIKIO_RS_BIND(MemHostAlloc);
  KVIKIO_RS_BIND(MemFreeHost);
  KVIKIO_RS_BIND(MemHostRegister);
  KVIKIO_RS_BIND(MemHostUnregister);
  KVIKIO_RS_BIND(MemGetAddressRange);
  KVIKIO_RS_BIND(MemcpyAsync);
  KVIKIO_RS_BIND(MemcpyHtoDAsync);
  KVIKIO_RS_BIND(MemcpyDtoHAsync);
  KVIKIO_RS_BIND(PointerGetAttribute);
  KVIKIO_RS_BIND(PointerGetAttributes);
  KVIKIO_RS_BIND(StreamCreate);
  KVIKIO_RS_BIND(StreamDestroy);
  KVIKIO_RS_BIND(StreamSynchronize);
  KVIKIO_RS_BIND(EventCreate);
  KVIKIO_RS_BIND(EventDestroy);
  KVIKIO_RS_BIND(EventRecord);
  KVIKIO_RS_BIND(EventQuery);
  KVIKIO_RS_BIND(EventSynchronize);
  KVIKIO_RS_BIND(LaunchHostFunc);
#undef KVIKIO_RS_BIND
  int driver_version = 0;

  cudaAPI(cudaAPI const&) = delete;
  void operator=(cudaAPI const&) = delete;

  // Returns the one table. Throws if there is no driver.
  static cudaAPI& instance() {
    static cudaAPI singleton;
    return singleton;
  }

  // Queues a copy between any two kinds of memory on a stream.
  static CUresult cuda_memcpy_async(CUdeviceptr dst, CUdeviceptr src, std::size_t size, CUstream stream) {
    return instance().MemcpyAsync(dst, src, size, stream);
  }

 private:
  cudaAPI() { kvikio_driver_version(&driver_version); }
};
#endif

}  // namespace rs_1
}  // namespace kvikio
