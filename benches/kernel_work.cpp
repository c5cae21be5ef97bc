// This library's side of beside_cupy.py, as a C program would do it.
#include <dlfcn.h>
#include <kvikio/kvikio.h>

#include <cstdio>
#include <cstdlib>

namespace {

void check(kvikio_status status) {
  if (status == KVIKIO_OK) return;
  std::fprintf(stderr, "%s\n", kvikio_last_error());
  std::exit(1);
}

kvikio_launch_options on(void* stream) { return {sizeof(kvikio_launch_options), 0, nullptr, stream}; }

kvikio_argument array(void* data, size_t count, size_t element_size) {
  return {KVIKIO_ARGUMENT_ARRAY, element_size == 4 ? KVIKIO_TYPE_FLOAT32 : KVIKIO_TYPE_FLOAT64, data, count};
}

template <typename Create, typename... Texts>
kvikio_kernel* made_by(Create create, Texts... texts) {
  kvikio_kernel* kernel;
  check(create(texts..., nullptr, &kernel));
  return kernel;
}

}  // namespace

extern "C" {

void elementwise(void* x, void* y, void* z, size_t count, size_t size, void* stream) {
  static auto* kernel = made_by(kvikio_kernel_create_elementwise, "T x, T y", "T z", "z = 2 * x + y");
  kvikio_argument const arguments[] = {array(x, count, size), array(y, count, size), array(z, count, size)};
  auto const options = on(stream);
  check(kvikio_kernel_launch(kernel, arguments, 3, &options));
}

void sum(void* x, void* total, size_t count, size_t size, void* stream) {
  static auto* kernel = made_by(kvikio_kernel_create_reduction, "T x", "T y", "x", "a + b", "y = a", "0");
  kvikio_argument const arguments[] = {array(x, count, size), array(total, 1, size)};
  auto const options = on(stream);
  check(kvikio_kernel_launch(kernel, arguments, 2, &options));
}

kvikio_function* load(char const* source, char const* name) {
  kvikio_module* module;
  kvikio_function* function;
  check(kvikio_module_compile(source, nullptr, &module));
  check(kvikio_function_create(module, name, KVIKIO_DEVICE_CURRENT, &function));
  kvikio_module_free(module);
  return function;
}

uint64_t counter(char const* name) {
  uint64_t value;
  check(kvikio_context_get_counter(nullptr, name, &value));
  return value;
}

// Launches the function `times` times. The scalar differs each time, and the grid cycles through `most_blocks`
// sizes.
void launch(kvikio_function* function, void* x, void* y, void* z, int32_t times, int32_t most_blocks, void* stream) {
  for (int32_t number = 0; number < times; ++number) {
    kvikio_geometry const geometry{{1u + number % most_blocks, 1, 1}, {32, 1, 1}, 0};
    kvikio_argument const arguments[] = {array(x, 32, 4), array(y, 32, 4), array(z, 32, 4),
                                         {KVIKIO_ARGUMENT_VALUE, KVIKIO_TYPE_INT32, &number, 1}};
    auto const options = on(stream);
    check(kvikio_function_launch(function, &geometry, arguments, 4, &options));
  }
}

void launch_as_graphs(int is_on) { check(kvikio_context_set_number(nullptr, "GRAPH_LAUNCH", is_on)); }

// Makes the same launches with cuLaunchKernel itself, without any library.
void launch_bare(kvikio_function* function, void* x, void* y, void* z, int32_t times, int32_t most_blocks, void* stream) {
  using Launch = int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**);
  static auto* call = reinterpret_cast<Launch*>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuLaunchKernel"));
  void* handle;
  check(kvikio_function_handle(function, KVIKIO_DEVICE_CURRENT, &handle));
  for (int32_t number = 0; number < times; ++number) {
    void* arguments[] = {&x, &y, &z, &number};
    if (call(handle, 1 + number % most_blocks, 1, 1, 32, 1, 1, 0, stream, arguments, nullptr)) std::abort();
  }
}
}
