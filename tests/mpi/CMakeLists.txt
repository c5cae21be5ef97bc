# Tests of examples-mpi, with MPICH.

add_case(mpi_build FIXTURES_REQUIRED installed)
set_property(TEST mpi_build PROPERTY FIXTURES_SETUP mpi)
foreach(name mpi_restarts mpi_killed_rank mpi_failed_write mpi_shared_cores
             mpi_series_restarts mpi_series_kills mpi_series_full_disk)
  add_case(${name} FIXTURES_REQUIRED mpi)
endforeach()
