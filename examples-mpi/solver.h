/* Heat flow in a cube with cold walls, by explicit steps. Each rank has a slab of planes, with a halo of 1. */
#ifndef SOLVER_H
#define SOLVER_H

#include "check.h"

typedef struct {
  int rank, ranks;
  /* The whole field's shape, and the first indices and the shape of this rank's slab, in the order z, y, x. */
  uint64_t shape[3], start[3], count[3];
  /* The elements in a row and in a plane, and the bytes in the slab, all with the halo. */
  int64_t row, plane;
  size_t bytes;
  double *u, *next;
  /* Two planes of host memory, for MPI. */
  double *border;
  kvikio_kernel *kernel;
} Solver;

/* Stands in for the kernel where there is no GPU. */
static inline int32_t diffuse_on_host(void *user, const kvikio_argument *arguments, size_t length) {
  const int64_t row = *(const int64_t *)arguments[1].data, plane = row * row;
  const double *u = (const double *)arguments[0].data + plane;
  double *next = (double *)arguments[2].data;
  (void)user;
  for (int64_t first = 0; first < (int64_t)length; first += row) {
    if (first % plane == 0 || first % plane == plane - row) continue;
    for (int64_t i = first + 1; i < first + row - 1; i++) {
      next[i] = (2 * u[i] + u[i - 1] + u[i + 1] + u[i - row] + u[i + row] + u[i - plane] + u[i + plane]) / 8;
    }
  }
  return 0;
}

static inline double *zeros_of(int32_t kind, size_t count) {
  const double zero = 0;
  void *memory;
  check(kvikio_memory_alloc(kind, KVIKIO_DEVICE_CURRENT, count * sizeof zero, NULL, &memory));
  check(kvikio_memory_fill(memory, &zero, sizeof zero, count, NULL));
  return memory;
}

/* Makes a solver for N x N x N cells, whose temperatures start as a fixed pattern. */
static inline Solver make_solver(int n, int on_gpu) {
  Solver it = {.shape = {n, n, n}, .count = {0, n, n}, .row = n + 2, .plane = (int64_t)(n + 2) * (n + 2)};
  MPI_Comm_rank(MPI_COMM_WORLD, &it.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &it.ranks);
  require(n >= it.ranks, "each rank needs a plane");
  it.start[0] = (uint64_t)it.rank * n / it.ranks;
  it.count[0] = (uint64_t)(it.rank + 1) * n / it.ranks - it.start[0];
  const size_t elements = (it.count[0] + 2) * it.plane;
  it.bytes = elements * sizeof(double);
  it.u = zeros_of(on_gpu ? KVIKIO_MEMORY_DEVICE : KVIKIO_MEMORY_PAGEABLE, elements);
  it.next = zeros_of(on_gpu ? KVIKIO_MEMORY_DEVICE : KVIKIO_MEMORY_PAGEABLE, elements);
  it.border = zeros_of(KVIKIO_MEMORY_PAGEABLE, 2 * it.plane);
  for (uint64_t z = 1; z <= it.count[0]; z++) {
    for (int y = 1; y <= n; y++) {
      for (int x = 1; x <= n; x++) it.border[y * it.row + x] = (double)((x + 3 * y + 7 * (it.start[0] + z)) % 19) / 3;
    }
    check(kvikio_memory_copy(it.u + z * it.plane, it.border, it.plane * sizeof(double), NULL));
  }
  const kvikio_kernel_options options = {.struct_size = sizeof options, .host_function = diffuse_on_host};
  check(kvikio_kernel_create_elementwise(
      "raw float64 u, int64 row", "float64 next",
      "const int64 plane = row * row, x = i % row, y = i / row % row, at = i + plane;"
      "if (x == 0 || y == 0 || x == row - 1 || y == row - 1) return;"
      "next = (2 * u[at] + u[at - 1] + u[at + 1] + u[at - row] + u[at + row] + u[at - plane] + u[at + plane]) / 8",
      &options, &it.kernel));
  return it;
}

/* Sends one plane to the neighbour in a direction, and fills another from the opposite neighbour. */
static inline void exchange(const Solver *it, int direction, uint64_t sent, uint64_t filled) {
  const int to = it->rank + direction, from = it->rank - direction;
  const int sends = to >= 0 && to < it->ranks, receives = from >= 0 && from < it->ranks;
  const size_t bytes = it->plane * sizeof(double);
  if (sends) check(kvikio_memory_copy(it->border, it->u + sent * it->plane, bytes, NULL));
  MPI_Sendrecv(it->border, (int)it->plane, MPI_DOUBLE, sends ? to : MPI_PROC_NULL, 0, it->border + it->plane,
               (int)it->plane, MPI_DOUBLE, receives ? from : MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (receives) check(kvikio_memory_copy(it->u + filled * it->plane, it->border + it->plane, bytes, NULL));
}

/* Takes so many time steps, on the default stream. */
static inline void advance(Solver *it, int steps) {
  for (int step = 0; step < steps; step++) {
    exchange(it, 1, it->count[0], 0);
    exchange(it, -1, 1, it->count[0] + 1);
    const kvikio_argument arguments[] = {
        {KVIKIO_ARGUMENT_ARRAY, KVIKIO_TYPE_FLOAT64, it->u, it->bytes / sizeof(double)},
        {KVIKIO_ARGUMENT_VALUE, KVIKIO_TYPE_INT64, &it->row, 1},
        {KVIKIO_ARGUMENT_ARRAY, KVIKIO_TYPE_FLOAT64, it->next + it->plane, it->count[0] * it->plane}};
    check(kvikio_kernel_launch(it->kernel, arguments, 3, NULL));
    double *const old = it->u;
    it->u = it->next;
    it->next = old;
  }
}

static inline void free_solver(const Solver *it) {
  kvikio_kernel_free(it->kernel);
  check(kvikio_memory_free(it->u, NULL));
  check(kvikio_memory_free(it->next, NULL));
  check(kvikio_memory_free(it->border, NULL));
}

#endif
