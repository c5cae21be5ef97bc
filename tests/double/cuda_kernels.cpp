// The library's built-in kernels, done by the CPU. Only a real GPU tests the kernels themselves.
#include <cstdlib>
#include <cstring>

#include "cuda.hpp"

extern "C" {

// A module, and its function, is the id of the context that it was loaded into.
int cuModuleLoadData(uint64_t* module, uint32_t const* image) {
  constexpr uint32_t kFatbinMagic = 0xBA55ED50;
  NEEDS_CONTEXT();
  *module = current_context()->id;
  return *image == kFatbinMagic ? kSuccess : kInvalidValue;
}

int cuModuleGetFunction(uint64_t* function, uint64_t module, char const* name) {
  NEEDS_CONTEXT();
  *function = module;
  return std::strcmp(name, "kvikio_copy") == 0 ? kSuccess : kInvalidValue;
}

int cuLaunchKernel(uint64_t function, unsigned blocks, unsigned, unsigned, unsigned, unsigned,
                   unsigned, unsigned, Stream* stream, uintptr_t** arguments, void**) {
  NEEDS_CONTEXT();
  if (function != current_context()->id) return kInvalidHandle;
  if (blocks == 0) return kInvalidValue;
  return enqueue(stream, [to = *arguments[0], from = *arguments[1], size = *arguments[2]] {
    fault_take("running kernel");
    char* target = backing(to, size);
    char const* source = backing(from, size);
    if (!target || !source) std::abort();
    std::memcpy(target, source, size);
  });
}
}
