// Small helpers for the benchmark's own calls of the CUDA driver.
#pragma once

#include <cuda.h>

#include <stdexcept>
#include <string>

inline void check(CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error("CUDA error " + std::to_string(result));
}

inline CUdeviceptr address(char const* device) { return reinterpret_cast<CUdeviceptr>(device); }

inline CUstream new_stream() {
  CUstream stream;
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

inline CUfunction load_kernel(char const* ptx, char const* name) {
  CUmodule module;
  CUfunction kernel;
  check(cuModuleLoadData(&module, ptx));
  check(cuModuleGetFunction(&kernel, module, name));
  return kernel;
}
