/* One rank's block of a 3-D array of doubles. The first axis is the fastest, as in Fortran. */
#ifndef BLOCK_H
#define BLOCK_H

#include <mpi.h>
#include <stddef.h>

enum { HALO = 2 };

/* The global array's shape, and the shape and first indices of this rank's block. */
typedef struct {
  int global[3], count[3], start[3];
  /* The block's shape in memory, with the halo on both sides. */
  int padded[3];
} Block;

/* Returns this rank's block. `ranks` says among how many ranks each axis is split, and MPI fills in any 0. */
static inline Block block_of(const int global[3], int ranks[3]) {
  int rank, size;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Dims_create(size, 3, ranks);
  Block block;
  for (int axis = 0; axis < 3; rank /= ranks[axis++]) {
    const long long place = rank % ranks[axis];
    block.global[axis] = global[axis];
    block.start[axis] = (int)(place * global[axis] / ranks[axis]);
    block.count[axis] = (int)((place + 1) * global[axis] / ranks[axis]) - block.start[axis];
    block.padded[axis] = block.count[axis] + 2 * HALO;
  }
  return block;
}

static inline size_t elements_in(const int shape[3]) { return (size_t)shape[0] * shape[1] * shape[2]; }

/* Returns the position of an element in a contiguous array of this shape. */
static inline size_t index_in(const int shape[3], int x, int y, int z) {
  return x + (size_t)shape[0] * (y + (size_t)shape[1] * z);
}

/* Gives each element its index in the global array, plus `step`, and the halo -1. */
static inline void fill_block(const Block *block, double *host, int step) {
  for (size_t at = 0; at < elements_in(block->padded); at++) host[at] = -1;
  for (int z = 0; z < block->count[2]; z++) {
    for (int y = 0; y < block->count[1]; y++) {
      const size_t first = index_in(block->global, block->start[0], block->start[1] + y, block->start[2] + z);
      double *row = host + index_in(block->padded, HALO, HALO + y, HALO + z);
      for (int x = 0; x < block->count[0]; x++) row[x] = (double)(first + x + step);
    }
  }
}

#endif
