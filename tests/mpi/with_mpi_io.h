/* The same checkpoint, written as MPI-IO programs write it. */
#ifndef WITH_MPI_IO_H
#define WITH_MPI_IO_H

#include "checkpoint.h"

static inline void check_mpi(int status) { require(status == MPI_SUCCESS, "an MPI-IO call has failed"); }

static inline MPI_Datatype part_of(const int whole[3], const int count[3], const int start[3]) {
  MPI_Datatype type;
  MPI_Type_create_subarray(3, whole, count, start, MPI_ORDER_FORTRAN, MPI_DOUBLE, &type);
  MPI_Type_commit(&type);
  return type;
}

/* Writes and syncs all ranks' blocks with one collective call. */
static inline void write_with_mpi_io(const char *path, const Block *block, const double *host) {
  const int inner[3] = {HALO, HALO, HALO};
  MPI_Datatype in_file = part_of(block->global, block->count, block->start);
  MPI_Datatype in_memory = part_of(block->padded, block->count, inner);
  MPI_File file;
  check_mpi(MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
  check_mpi(MPI_File_set_view(file, 0, MPI_DOUBLE, in_file, "native", MPI_INFO_NULL));
  check_mpi(MPI_File_write_all(file, host, 1, in_memory, MPI_STATUS_IGNORE));
  check_mpi(MPI_File_sync(file));
  check_mpi(MPI_File_close(&file));
  MPI_Type_free(&in_file);
  MPI_Type_free(&in_memory);
}

#endif
