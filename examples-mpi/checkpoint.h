/* Saves and loads all ranks' blocks as one file, which holds the global array and nothing else. */
#ifndef CHECKPOINT_H
#define CHECKPOINT_H

#include "block.h"
#include "check.h"

/* Moves the block, without its halo, after the earlier work on the default stream. */
static inline void move_block(kvikio_file *file, const Block *block, double *field, int is_write) {
  kvikio_dimension dimensions[3];
  int64_t memory_stride = sizeof(double), file_stride = sizeof(double);
  for (int axis = 0; axis < 3; axis++) {
    dimensions[axis] = (kvikio_dimension){block->count[axis], memory_stride, file_stride};
    memory_stride *= block->padded[axis];
    file_stride *= block->global[axis];
  }
  double *inner = field + index_in(block->padded, HALO, HALO, HALO);
  const uint64_t offset = sizeof(double) * index_in(block->global, block->start[0], block->start[1], block->start[2]);
  kvikio_future *future;
  size_t done;
  check(is_write ? kvikio_file_pwrite_strided(file, inner, sizeof(double), offset, dimensions, 3, NULL, &future)
                 : kvikio_file_pread_strided(file, inner, sizeof(double), offset, dimensions, 3, NULL, &future));
  check(kvikio_future_wait(future, &done));
  kvikio_future_free(future);
  require(done == sizeof(double) * elements_in(block->count), "the checkpoint ends early");
}

/* Writes all ranks' blocks to a temporary file, and then renames it to `path`. All ranks must call this. */
static inline void save_checkpoint(const char *path, const Block *block, double *field) {
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  char temporary[4096];
  require(snprintf(temporary, sizeof temporary, "%s.new", path) < (int)sizeof temporary, "the path is too long");

  /* One rank makes the file, and empties what a killed run may have left. */
  kvikio_file *file;
  if (rank == 0) check(kvikio_file_open(temporary, "w", NULL, &file));
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank != 0) check(kvikio_file_open(temporary, "r+", NULL, &file));
  move_block(file, block, field, 1);
  check(kvikio_file_sync(file));
  check(kvikio_file_close(file));

  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) check(kvikio_path_publish(temporary, path));
  MPI_Barrier(MPI_COMM_WORLD);
}

/* Reads this rank's block, or returns 0 on all ranks if there is no checkpoint. Any number of ranks may have
 * saved it. */
static inline int load_checkpoint(const char *path, const Block *block, double *field) {
  kvikio_file *file;
  const kvikio_status opened = kvikio_file_open(path, "r", NULL, &file);
  int is_mine_missing = opened == KVIKIO_ERROR_NOT_FOUND, are_all_missing;
  MPI_Allreduce(&is_mine_missing, &are_all_missing, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
  if (are_all_missing) return 0;
  check(opened);
  uint64_t size;
  check(kvikio_file_size(file, &size));
  require(size == sizeof(double) * elements_in(block->global), "the checkpoint is of an array of another size");
  move_block(file, block, field, 0);
  check(kvikio_file_close(file));
  return 1;
}

#endif
