# Builds the examples against an installed library:
#   cmake -S examples-mpi -B build/mpi -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.20)
project(kvikio_mpi_examples LANGUAGES C Fortran)

find_package(kvikio REQUIRED COMPONENTS Fortran)
find_package(MPI REQUIRED)

add_executable(checkpoint_c checkpoint.c)
target_link_libraries(checkpoint_c PRIVATE kvikio::kvikio MPI::MPI_C)

add_executable(checkpoint_fortran checkpoint.f90)
target_link_libraries(checkpoint_fortran PRIVATE kvikio::fortran MPI::MPI_Fortran)

add_executable(heat_c heat.c)
target_link_libraries(heat_c PRIVATE kvikio::kvikio MPI::MPI_C)

add_executable(heat_fortran heat.f90 solver.f90)
target_link_libraries(heat_fortran PRIVATE kvikio::fortran MPI::MPI_Fortran)
