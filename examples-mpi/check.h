/* Ends the whole job at the first failure of any rank. */
#ifndef CHECK_H
#define CHECK_H

#include <kvikio/kvikio.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static inline void require(int holds, const char *problem) {
  if (holds) return;
  fprintf(stderr, "error: %s\n", problem);
  /* An abort ends mpiexec too, and with it any output that it has not passed on yet. */
  sleep(1);
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  exit(EXIT_FAILURE);
}

static inline void check(kvikio_status status) { require(status == KVIKIO_OK, kvikio_last_error()); }

#endif
