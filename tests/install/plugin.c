/* A plugin that leaves a write in flight. */
#include <kvikio/kvikio.h>

int start_writing(const char *path, const void *bytes, size_t size) {
  kvikio_file *file;
  kvikio_future *future;
  if (kvikio_file_open(path, "w", NULL, &file) != KVIKIO_OK) return 1;
  if (kvikio_file_pwrite(file, bytes, size, 0, NULL, &future) != KVIKIO_OK) return 1;
  kvikio_future_detach(future);
  return 0;
}
