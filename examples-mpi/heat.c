/* Solves heat flow on N x N x N cells up to step STEPS, and saves each EVERY-th step in the series PATH. It goes on
 * from the last step there, on any number of ranks. With KEEP, the series is a checkpoint of so many steps.
 * Usage: mpiexec -n RANKS heat_c PATH N STEPS EVERY [KEEP] */
#include "solver.h"

static void run(Solver *it, const char *path, int steps, int every, int keep) {
  const kvikio_series_options options = {sizeof options, .process_rank = it->rank, .process_count = it->ranks, .keep_last = keep};
  const kvikio_field_spec field = {sizeof field, KVIKIO_TYPE_FLOAT64, .rank = 3, .shape = it->shape,
                                   .start = it->start, .count = it->count, .halo = (uint64_t[]){1, 1, 1}};
  kvikio_series *series;
  uint64_t saved;
  double time = 0;
  check(kvikio_series_open(path, "a", &options, &series));
  check(kvikio_series_add_field(series, "u", &field));
  check(kvikio_series_step_count(series, &saved));
  if (saved) check(kvikio_series_time(series, -1, &time));
  if (saved) check(kvikio_series_get(series, "u", -1, it->u, it->bytes, NULL));
  if (it->rank == 0) printf("Starting at step %.0f.\n", time);
  while (time + every <= steps) {
    advance(it, every);
    check(kvikio_series_put(series, "u", it->u, it->bytes, NULL));
    check(kvikio_series_end_step(series, time += every));
  }
  check(kvikio_series_close(series));
}

int main(int argc, char **argv) {
  /* Before MPI_Init, in which a CUDA-aware MPI may start on the current device. */
  const int on_gpu = kvikio_device_select_by_rank(NULL) == KVIKIO_OK;
  int provided;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  require((argc == 5 || argc == 6) && atoi(argv[4]) > 0, "usage: heat_c PATH N STEPS EVERY [KEEP]");
  Solver solver = make_solver(atoi(argv[2]), on_gpu);
  run(&solver, argv[1], atoi(argv[3]), atoi(argv[4]), argc == 6 ? atoi(argv[5]) : 0);
  if (solver.rank == 0) printf("Saved from %s memory.\n", on_gpu ? "device" : "host");
  free_solver(&solver);
  MPI_Finalize();
  return 0;
}
