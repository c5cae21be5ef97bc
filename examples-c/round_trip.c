/* Writes a buffer to a new file, reads it into another, and compares the two.
 * Usage: round_trip [NEW_FILE] */
#include <string.h>

#include "example.h"

int main(int argc, char **argv) {
  const char *path = argc > 1 ? argv[1] : "round-trip.bin";
  const size_t count = 16 << 20, size = count * sizeof(uint32_t);
  const int32_t kind = choose_memory();

  uint32_t *original = allocate(KVIKIO_MEMORY_PAGEABLE, size), *result = allocate(KVIKIO_MEMORY_PAGEABLE, size);
  void *source = allocate(kind, size), *target = allocate(kind, size);
  for (size_t i = 0; i < count; i++) original[i] = (uint32_t)i * 2654435761u;
  check(kvikio_memory_copy(source, original, size, NULL));

  /* The x in the mode refuses a file that exists. The same calls take host and device memory. */
  kvikio_file *file;
  size_t written, read;
  check(kvikio_file_open(path, "w+x", NULL, &file));
  remove(path);
  check(kvikio_file_write(file, source, size, 0, &written));
  check(kvikio_file_sync(file));
  check(kvikio_file_read(file, target, size, 0, &read));
  check(kvikio_file_close(file));

  check(kvikio_memory_copy(result, target, size, NULL));
  require(read == size && memcmp(original, result, size) == 0, "the bytes differ");
  printf("kvikio %s wrote %zu bytes and read them back: they match.\n", kvikio_version(), written);

  check(kvikio_memory_free(source, NULL));
  check(kvikio_memory_free(target, NULL));
  check(kvikio_memory_free(original, NULL));
  check(kvikio_memory_free(result, NULL));
  return 0;
}
