/* The C read that each binding is compared with, in the binding's own process and on its own buffer. */
#include <kvikio/kvikio.h>
#include <sys/resource.h>

/* Returns the bytes read, or 0 after a failure. */
size_t read_in_c(kvikio_file *file, void *buffer, size_t size) {
  size_t done;
  return kvikio_file_read(file, buffer, size, 0, &done) == KVIKIO_OK ? done : 0;
}

int64_t peak_mib(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss / 1024;
}
