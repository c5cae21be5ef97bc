/* The heat solver's run time with output at half of the disk's rate, as a ratio to its time with none. With
 * WITH_PEERS, ADIOS2 and parallel HDF5 write the same steps. docs/performance.md gives the method.
 * Usage: mpiexec -n RANKS output FOLDER N OUTPUTS ROUNDS [host] */
#define _GNU_SOURCE
#include <ftw.h>
#include <string.h>

#include "output_writers.h"

enum { MOST_ROUNDS = 99, WRITERS = sizeof writers / sizeof *writers };

static int remove_entry(const char *path, const struct stat *found, int kind, struct FTW *place) {
  (void)found, (void)kind, (void)place;
  return remove(path);
}

/* Removes a run's files, and lets the disk finish, so that the next run pays for nothing of it. */
static void clean_up(const Job *job) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (job->solver.rank == 0) {
    nftw(job->path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    sync();
  }
}

/* Returns the time at which all ranks, and their GPUs, have ended their work. */
static double time_of_all(const Job *job) {
  if (job->on_gpu) check(kvikio_stream_synchronize(NULL));
  MPI_Barrier(MPI_COMM_WORLD);
  double time = MPI_Wtime();
  MPI_Bcast(&time, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  return time;
}

static int by_value(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, int count) {
  qsort(values, count, sizeof *values, by_value);
  return values[count / 2];
}

/* Returns how long the disk takes for one step, as plain bytes that each rank writes to a file and syncs. */
static double disk_time(const Job *job) {
  char path[sizeof job->path + 20];
  snprintf(path, sizeof path, "%s.%d", job->path, job->solver.rank);
  double times[5];
  for (int round = 0; round < 5; round++) {
    kvikio_file *file;
    const double start = time_of_all(job);
    check(kvikio_file_open(path, "w", NULL, &file));
    check(kvikio_file_write(file, job->solver.u, job->solver.bytes, 0, NULL));
    check(kvikio_file_sync(file));
    check(kvikio_file_close(file));
    times[round] = time_of_all(job) - start;
    require(remove(path) == 0, "cannot remove a file");
    clean_up(job);
  }
  return median(times, 5);
}

static double run_time(Job *job, const Writer *writer, int outputs, int every) {
  const double start = time_of_all(job);
  if (writer) writer->open(job);
  for (int step = 0; step < outputs; step++) {
    if (writer) writer->write(job, step);
    advance(&job->solver, every);
  }
  if (writer) writer->close(job);
  const double time = time_of_all(job) - start;
  clean_up(job);
  return time;
}

int main(int argc, char **argv) {
  Job job = {.on_gpu = argc == 5 && kvikio_device_select_by_rank(NULL) == KVIKIO_OK};
  int provided;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  require(argc >= 5 && atoi(argv[4]) > 0 && atoi(argv[4]) <= MOST_ROUNDS, "usage: output FOLDER N OUTPUTS ROUNDS [host]");
  const int outputs = atoi(argv[3]), rounds = atoi(argv[4]);
  snprintf(job.path, sizeof job.path, "%s/output", argv[1]);
  job.solver = make_solver(atoi(argv[2]), job.on_gpu);
  if (job.on_gpu) job.staging = zeros_of(KVIKIO_MEMORY_PINNED, job.solver.bytes / sizeof(double));
  advance(&job.solver, 40);
  const double disk = disk_time(&job), step = run_time(&job, NULL, 1, 20) / 20;
  const int every = (int)(2 * disk / step + 0.5) + (disk < step / 4);

  double alone[MOST_ROUNDS], ratios[WRITERS][MOST_ROUNDS];
  for (int round = 0; round < rounds; round++) {
    alone[round] = run_time(&job, NULL, outputs, every);
    for (int at = 0; at < WRITERS; at++) {
      if (job.on_gpu || !writers[at].needs_gpu) ratios[at][round] = run_time(&job, &writers[at], outputs, every) / alone[round];
    }
  }
  if (job.solver.rank == 0) {
    const double bytes = 8.0 * job.solver.shape[0] * job.solver.shape[1] * job.solver.shape[2], time = median(alone, rounds);
    printf("%d ranks, %s memory: %.1f s without output; %.2f GB/s of output, on a disk of %.2f GB/s\n", job.solver.ranks,
           job.on_gpu ? "device" : "host", time, outputs * bytes / time / 1e9, bytes / disk / 1e9);
    for (int at = 0; at < WRITERS; at++) {
      if (!job.on_gpu && writers[at].needs_gpu) continue;
      const double ratio = median(ratios[at], rounds);
      printf("| %s | %.3f | %.3f to %.3f |\n", writers[at].name, ratio, ratios[at][0], ratios[at][rounds - 1]);
    }
  }
  MPI_Finalize();
  return 0;
}
