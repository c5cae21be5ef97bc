/* What the examples share: error handling, and memory on the GPU if there is one. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <kvikio/kvikio.h>
#include <stdio.h>
#include <stdlib.h>

static inline void require(int holds, const char *problem) {
  if (!holds) {
    fprintf(stderr, "error: %s\n", problem);
    exit(EXIT_FAILURE);
  }
}

static inline void check(kvikio_status status) { require(status == KVIKIO_OK, kvikio_last_error()); }

/* Also says which kind of memory the example will use. */
static inline int find_gpu(void) {
  int32_t devices;
  if (kvikio_device_count(&devices) == KVIKIO_OK) {
    puts("Using device memory on GPU 0.");
    return 1;
  }
  printf("Using host memory (%s).\n", kvikio_last_error());
  return 0;
}

static inline void *allocate(int on_gpu, size_t size) {
  void *buffer = NULL;
  if (on_gpu) {
    check(kvikio_device_alloc(0, size, &buffer));
  } else {
    buffer = malloc(size);
    require(buffer != NULL, "out of memory");
  }
  return buffer;
}

static inline void release(int on_gpu, void *buffer) {
  if (on_gpu) {
    check(kvikio_device_free(buffer));
  } else {
    free(buffer);
  }
}

#endif
