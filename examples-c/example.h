/* What the examples share: error handling, and memory on the GPU if there is one. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <kvikio/kvikio.h>
#include <stdio.h>
#include <stdlib.h>

/* Exits with the message unless the condition holds. */
static inline void require(int holds, const char *problem) {
  if (!holds) {
    fprintf(stderr, "error: %s\n", problem);
    exit(EXIT_FAILURE);
  }
}

/* Exits with the library's message if a call has failed. */
static inline void check(kvikio_status status) { require(status == KVIKIO_OK, kvikio_last_error()); }

/* Selects a GPU if there is one. Prints and returns the kind of memory that the example will use. */
static inline int32_t choose_memory(void) {
  int32_t device;
  if (kvikio_device_select_by_rank(&device) == KVIKIO_OK) {
    printf("Using device memory on GPU %d.\n", (int)device);
    return KVIKIO_MEMORY_DEVICE;
  }
  printf("Using host memory (%s).\n", kvikio_last_error());
  return KVIKIO_MEMORY_PAGEABLE;
}

/* Allocates memory of a KVIKIO_MEMORY_ kind, which kvikio_memory_free releases. */
static inline void *allocate(int32_t kind, size_t size) {
  void *buffer;
  check(kvikio_memory_alloc(kind, KVIKIO_DEVICE_CURRENT, size, NULL, &buffer));
  return buffer;
}

#endif
