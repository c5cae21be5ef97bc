/* Transfers wait on a stream, and then a library's constructor waits for that stream while it holds
 * the loader's lock. Built with -DPLUGIN, this is that library. */
#define _POSIX_C_SOURCE 200809L
void wait_for_stream(void);

#ifdef PLUGIN
__attribute__((constructor)) static void at_load(void) { wait_for_stream(); }
#else
#include <dlfcn.h>
#include <kvikio/kvikio.h>
#include <semaphore.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define CHECK(call) if (call) fprintf(stderr, "%s\n", kvikio_last_error()), _exit(1)

enum { SIZE = 8 << 20, ARRAYS = 6 };
static void *stream;
static sem_t loading;

static void wait_for_constructor(void *unused) { (void)unused, sem_wait(&loading); }

void wait_for_stream(void) {
  sem_post(&loading);
  CHECK(kvikio_stream_synchronize(stream));
}

int main(void) {
  static char bytes[SIZE];
  kvikio_array *arrays[ARRAYS];
  kvikio_future *futures[2 * ARRAYS];
  void *device;
  for (int index = 0; index < ARRAYS; ++index) {
    kvikio_array_spec spec = {.struct_size = sizeof spec, .element_type = KVIKIO_TYPE_UINT8, .rank = 1,
                              .shape = (uint64_t[]){SIZE}, .chunk_shape = (uint64_t[]){300000},
                              .compression = index % 4};
    CHECK(kvikio_array_create(index < 4 ? "a.zarr" : "a.h5", (char[]){'a' + index, 0}, &spec, NULL, &arrays[index]));
    CHECK(kvikio_array_write(arrays[index], bytes, SIZE, NULL));
  }
  CHECK(kvikio_device_select(0) || kvikio_memory_alloc(KVIKIO_MEMORY_DEVICE, 0, SIZE, NULL, &device));
  /* Loading the stream kernel later would wait for the blocked stream. */
  CHECK(kvikio_stream_create(0, NULL, &stream) || kvikio_context_prepare_stream(NULL, stream));
  CHECK(kvikio_stream_notify(stream, wait_for_constructor, NULL));
  kvikio_io_options on = {.struct_size = sizeof on, .flags = KVIKIO_IO_ON_STREAM, .stream = stream};
  for (int index = 0; index < ARRAYS; ++index) {
    CHECK(kvikio_array_pread(arrays[index], device, SIZE, NULL, &on, &futures[2 * index]));
    CHECK(kvikio_array_pwrite(arrays[index], device, SIZE, NULL, &on, &futures[2 * index + 1]));
  }
  nanosleep(&(struct timespec){0, 200000000}, NULL);
  if (!dlopen("./plugin.so", RTLD_NOW)) return 2;
  for (int index = 0; index < 2 * ARRAYS; ++index) CHECK(kvikio_future_wait(futures[index], NULL));
  return 0;
}
#endif
