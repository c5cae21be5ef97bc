cmake_minimum_required(VERSION 3.20...4.0)

file(STRINGS Cargo.toml kvikio_version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" kvikio_version "${kvikio_version}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Cargo.toml)

project(kvikio VERSION ${kvikio_version} LANGUAGES C
        DESCRIPTION "Fast file I/O to and from GPU and host memory")

include(GNUInstallDirs)
include(cmake/libraries.cmake)
include(cmake/install.cmake)

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  include(cmake/tarball.cmake)
  enable_testing()
  add_subdirectory(tests/install)
  add_subdirectory(tests/kernels)
endif()
