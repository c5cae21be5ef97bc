/* The layouts and versions that compiled programs rely on. This is both C and C++. */
#include <kvikio/kvikio.h>

#include <assert.h>
#include <string.h>

int main(void) {
  assert(sizeof(kvikio_status) == 4 && KVIKIO_OK == 0);

  assert(sizeof(kvikio_file_options) == 32);
  assert(offsetof(kvikio_file_options, flags) == 8);
  assert(offsetof(kvikio_file_options, context) == 16);
  assert(offsetof(kvikio_file_options, compat_mode) == 24);
  assert(offsetof(kvikio_file_options, permissions) == 28);

  assert(sizeof(kvikio_io_options) == 32);
  assert(offsetof(kvikio_io_options, flags) == 8);
  assert(offsetof(kvikio_io_options, task_size) == 16);
  assert(offsetof(kvikio_io_options, stream) == 24);

  assert(sizeof(kvikio_range) == 32 && offsetof(kvikio_range, buffer) == 8);
  assert(offsetof(kvikio_range, size) == 16 && offsetof(kvikio_range, offset) == 24);

  assert(sizeof(kvikio_path_range) == 32 && offsetof(kvikio_path_range, buffer) == 8);
  assert(offsetof(kvikio_path_range, size) == 16 && offsetof(kvikio_path_range, offset) == 24);

  assert(sizeof(kvikio_dimension) == 24 && offsetof(kvikio_dimension, memory_stride) == 8);
  assert(offsetof(kvikio_dimension, file_stride) == 16);

  assert(sizeof(kvikio_header) == 16 && offsetof(kvikio_header, text) == 8);

  assert(sizeof(kvikio_compile_options) == 88);
  assert(offsetof(kvikio_compile_options, flags) == 8);
  assert(offsetof(kvikio_compile_options, context) == 16);
  assert(offsetof(kvikio_compile_options, architecture) == 24);
  assert(offsetof(kvikio_compile_options, file_name) == 32);
  assert(offsetof(kvikio_compile_options, arguments) == 40);
  assert(offsetof(kvikio_compile_options, argument_count) == 48);
  assert(offsetof(kvikio_compile_options, instances) == 56);
  assert(offsetof(kvikio_compile_options, instance_count) == 64);
  assert(offsetof(kvikio_compile_options, headers) == 72);
  assert(offsetof(kvikio_compile_options, header_count) == 80);

  assert(strcmp(kvikio_version(), KVIKIO_RS_VERSION) == 0);
  assert(kvikio_version_number() == KVIKIO_RS_VERSION_NUMBER);
  assert(KVIKIO_RS_VERSION_NUMBER == KVIKIO_RS_VERSION_MAJOR * 1000000 +
                                         KVIKIO_RS_VERSION_MINOR * 1000 + KVIKIO_RS_VERSION_PATCH);
  return 0;
}
