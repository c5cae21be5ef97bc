/* The ways in which output.c saves the solver's steps. */
#include "solver.h"

#ifdef WITH_PEERS
#include <adios2_c.h>
#include <hdf5.h>
#endif

typedef struct {
  Solver solver;
  int on_gpu;
  char path[4000];
  /* Pinned memory, for a writer that cannot take device memory. */
  double *staging;
} Job;

typedef struct {
  const char *name;
  void (*open)(const Job *), (*write)(const Job *, int step), (*close)(const Job *);
  int needs_gpu;
} Writer;

static kvikio_series *series;

static void open_series(const Job *job, size_t device_budget) {
  const Solver *it = &job->solver;
  const kvikio_series_options options = {sizeof options, .process_rank = it->rank, .process_count = it->ranks};
  const kvikio_field_spec field = {sizeof field, KVIKIO_TYPE_FLOAT64, .rank = 3, .shape = it->shape,
                                   .start = it->start, .count = it->count, .halo = (uint64_t[]){1, 1, 1}};
  check(kvikio_context_set_number(NULL, "SNAPSHOT_DEVICE_BUDGET", device_budget));
  check(kvikio_series_open(job->path, "w", &options, &series));
  check(kvikio_series_add_field(series, "u", &field));
}

static void open_with_defaults(const Job *job) { open_series(job, 0); }
static void open_with_device_budget(const Job *job) { open_series(job, 2 * job->solver.bytes); }

static void write_series(const Job *job, int step) {
  const kvikio_io_options on_default_stream = {sizeof on_default_stream, .flags = KVIKIO_IO_ON_STREAM};
  check(kvikio_series_put(series, "u", job->solver.u, job->solver.bytes, job->on_gpu ? &on_default_stream : NULL));
  check(kvikio_series_end_step(series, step));
}

static void close_series(const Job *job) {
  (void)job;
  check(kvikio_series_close(series));
}

#ifdef WITH_PEERS

static const double *field_on_host(const Job *job) {
  if (job->on_gpu) check(kvikio_memory_copy(job->staging, job->solver.u, job->solver.bytes, NULL));
  return job->on_gpu ? job->staging : job->solver.u;
}

static adios2_adios *adios;
static adios2_variable *variable;
static adios2_engine *engine;

static void open_adios2(const Job *job) {
  const Solver *it = &job->solver;
  adios2_io *io = adios2_declare_io(adios = adios2_init_mpi(MPI_COMM_WORLD), "output");
  require(!adios2_set_engine(io, "BP5") && !adios2_set_parameters(io, "AsyncWrite=On,StatsLevel=0"), "ADIOS2 has no BP5");
  variable = adios2_define_variable(io, "u", adios2_type_double, 3, it->shape, it->start, it->count, adios2_constant_dims_true);
  require(!adios2_set_memory_selection(variable, 3, (size_t[]){1, 1, 1}, (size_t[]){it->count[0] + 2, it->row, it->row}) &&
              (engine = adios2_open(io, job->path, adios2_mode_write)),
          "ADIOS2 cannot open its file");
}

static void write_adios2(const Job *job, int step) {
  adios2_step_status status;
  (void)step;
  require(!adios2_begin_step(engine, adios2_step_mode_append, -1, &status) &&
              !adios2_put(engine, variable, field_on_host(job), adios2_mode_deferred) && !adios2_end_step(engine),
          "ADIOS2 cannot write a step");
}

static void close_adios2(const Job *job) {
  (void)job;
  require(!adios2_close(engine) && !adios2_finalize(adios), "ADIOS2 cannot close its file");
}

static hid_t file;

static void open_hdf5(const Job *job) {
  const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
  require((file = H5Fcreate(job->path, H5F_ACC_TRUNC, H5P_DEFAULT, access)) >= 0, "HDF5 cannot create its file");
  H5Pclose(access);
}

/* A contiguous dataset for each step is HDF5's fastest layout. */
static void write_hdf5(const Job *job, int step) {
  const Solver *it = &job->solver;
  const hsize_t n = it->shape[0], count[] = {it->count[0], n, n};
  const hid_t whole = H5Screate_simple(3, (hsize_t[]){n, n, n}, NULL), collective = H5Pcreate(H5P_DATASET_XFER);
  const hid_t memory = H5Screate_simple(3, (hsize_t[]){count[0] + 2, n + 2, n + 2}, NULL);
  char name[20];
  snprintf(name, sizeof name, "u%d", step);
  const hid_t dataset = H5Dcreate2(file, name, H5T_NATIVE_DOUBLE, whole, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
  H5Sselect_hyperslab(whole, H5S_SELECT_SET, (hsize_t[]){it->start[0], 0, 0}, NULL, count, NULL);
  H5Sselect_hyperslab(memory, H5S_SELECT_SET, (hsize_t[]){1, 1, 1}, NULL, count, NULL);
  H5Pset_dxpl_mpio(collective, H5FD_MPIO_COLLECTIVE);
  require(H5Dwrite(dataset, H5T_NATIVE_DOUBLE, memory, whole, collective, field_on_host(job)) >= 0, "HDF5 cannot write a step");
  H5Dclose(dataset), H5Sclose(whole), H5Sclose(memory), H5Pclose(collective);
}

static void close_hdf5(const Job *job) {
  (void)job;
  require(H5Fclose(file) >= 0, "HDF5 cannot close its file");
}

#endif

static const Writer writers[] = {
    {"A series", open_with_defaults, write_series, close_series, 0},
    {"A series, with a device budget", open_with_device_budget, write_series, close_series, 1},
#ifdef WITH_PEERS
    {"ADIOS2, BP5 with AsyncWrite", open_adios2, write_adios2, close_adios2, 0},
    {"Parallel HDF5", open_hdf5, write_hdf5, close_hdf5, 0},
#endif
};
