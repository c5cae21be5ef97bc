cmake_minimum_required(VERSION 3.20...4.0)

file(STRINGS Cargo.toml kvikio_version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" kvikio_version "${kvikio_version}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Cargo.toml)

project(kvikio VERSION ${kvikio_version} LANGUAGES C
        DESCRIPTION "Fast file I/O to and from GPU and host memory")

# The release of KvikIO whose C++ API this has. It is the version that find_package and pkg-config see.
set(kvikio_api_version 26.10.0)
# What KvikIO's own build tells its parent. cuFile is found at run time.
set(KvikIO_CUFILE_SUPPORT ON CACHE INTERNAL "")
option(KvikIO_REMOTE_SUPPORT "Read and write URLs. Without it, there is no network stack" ON)
option(KvikIO_ZARR_SUPPORT "Read and write Zarr arrays" ON)
option(KvikIO_HDF5_SUPPORT "Read and write HDF5 and NetCDF-4. libhdf5, which makes new datasets, is found at run time" ON)
# Reading these keeps CMake from calling them unused.
if(KvikIO_BUILD_EXAMPLES OR KvikIO_BUILD_BENCHMARKS OR KvikIO_BUILD_TESTS OR KvikIO_CUDA_SUPPORT)
  message(VERBOSE "kvikio needs no toolkit, and builds no examples, benchmarks or tests here")
endif()

include(GNUInstallDirs)
include(cmake/libraries.cmake)
include(cmake/kvikio-fortran.cmake)
include(cmake/install.cmake)
if(CMAKE_Fortran_COMPILER_LOADED)
  kvikio_add_fortran("${PROJECT_SOURCE_DIR}/bindings/fortran")
endif()

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  include(cmake/tarball.cmake)
  enable_testing()
  add_subdirectory(tests)
endif()
