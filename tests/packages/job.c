/* The main job: saves compressed steps, and reads them back as an array. */
#include <kvikio/kvikio.h>
#include <stdio.h>
#include <string.h>

enum { STEPS = 3, LENGTH = 300000 };

int main(void) {
  static float saved[STEPS][LENGTH], back[STEPS][LENGTH];
  const kvikio_field_spec field = {.struct_size = sizeof field, .element_type = KVIKIO_TYPE_FLOAT32, .rank = 1,
                                   .shape = (uint64_t[]){LENGTH}, .compression = KVIKIO_COMPRESSION_ZSTD};
  kvikio_series *series;
  kvikio_array *array;
  int failed = kvikio_series_open("from_c.zarr", "w", NULL, &series) || kvikio_series_add_field(series, "u", &field);
  for (int step = 0; step < STEPS && !failed; step++) {
    for (int at = 0; at < LENGTH; at++) saved[step][at] = (float)(step + at % 1000);
    failed = kvikio_series_put(series, "u", saved[step], sizeof *saved, NULL) || kvikio_series_end_step(series, step);
  }
  if (failed || kvikio_series_close(series) || kvikio_array_open("from_c.zarr", "u", "r", NULL, &array) ||
      kvikio_array_read(array, back, sizeof back, NULL) || kvikio_array_close(array)) {
    fprintf(stderr, "%s\n", kvikio_last_error());
    return 1;
  }
  return memcmp(saved, back, sizeof back) != 0;
}
