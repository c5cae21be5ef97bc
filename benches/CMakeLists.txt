# The benchmark. `make bench` builds it against an installed tree and the peer's unpacked wheels.
cmake_minimum_required(VERSION 3.20)
project(kvikio_benchmark LANGUAGES CXX)

set(WHEELS "" CACHE PATH "The unpacked wheels of benches/requirements.txt")
set(NVCC "" CACHE PATH "The unpacked wheels of tests/requirements/nvcc.txt")
set(CUDA_STUB "" CACHE FILEPATH "A libcuda.so.1 to link against; the real one is used at run time")

find_package(kvikio REQUIRED)

set(CMAKE_CXX_STANDARD 20)
add_compile_options(-O2 -Wall -Wextra -Werror)
include_directories(SYSTEM "${WHEELS}/nvidia/cu13/include")

add_library(nvidia INTERFACE)
target_include_directories(nvidia SYSTEM INTERFACE
  "${WHEELS}/libkvikio/include" "${WHEELS}/rapids_logger/include")
target_compile_definitions(nvidia INTERFACE
  KVIKIO_CUFILE_FOUND KVIKIO_CUFILE_VERSION_API_FOUND KVIKIO_LIBCURL_FOUND BS_THREAD_POOL_ENABLE_PAUSE=1)
target_link_libraries(nvidia INTERFACE
  "${WHEELS}/libkvikio/lib64/libkvikio.so" "${WHEELS}/rapids_logger/lib64/librapids_logger.so")

add_library(peer OBJECT peer.cpp)
target_compile_definitions(peer PRIVATE SIDE=nvidia)
target_link_libraries(peer PRIVATE nvidia)

add_library(rebuilt OBJECT peer.cpp)
target_compile_definitions(rebuilt PRIVATE SIDE=rebuilt)
target_link_libraries(rebuilt PRIVATE kvikio::kvikio_static)

add_executable(compare compare.cpp beside_rows.cpp computation.cpp drop_in_rows.cpp first_use_rows.cpp node_rows.cpp range_rows.cpp
  request_rows.cpp snapshot_rows.cpp report.cpp ours.cpp workbench.cpp)
target_link_libraries(compare PRIVATE peer rebuilt kvikio::kvikio_static "${CUDA_STUB}" dl)

# For remote/compare.py.
add_executable(remote_with_ours remote/reader.cpp)
target_link_libraries(remote_with_ours PRIVATE kvikio::kvikio)
add_executable(remote_with_peer remote/reader.cpp)
target_link_libraries(remote_with_peer PRIVATE nvidia)

set_target_properties(compare remote_with_peer PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/peer")

file(GLOB peer_libraries "${WHEELS}/libkvikio/lib64/*.so" "${WHEELS}/libkvikio_cu13.libs/*"
                         "${WHEELS}/rapids_logger/lib64/*.so")
file(COPY ${peer_libraries} DESTINATION peer)

# This library's side of beside_cupy.py.
add_library(kernel_work MODULE kernel_work.cpp)
target_link_libraries(kernel_work PRIVATE kvikio::kvikio)
set_target_properties(kernel_work PROPERTIES SKIP_BUILD_RPATH ON)

# The decoding kernels beside nvCOMP's, and their test for a GPU. Both include the kernels' source.
add_executable(decoders decoders.cpp)
add_executable(decoder_tests EXCLUDE_FROM_ALL ../tests/kernels/decoders.cpp)
foreach(target decoders decoder_tests)
  target_compile_options(${target} PRIVATE -Wno-unknown-pragmas -fno-strict-aliasing)
  target_link_libraries(${target} PRIVATE blosc lz4 zstd z dl pthread)
  set_target_properties(${target} PROPERTIES SKIP_BUILD_RPATH ON)
endforeach()
target_include_directories(decoders SYSTEM PRIVATE "${WHEELS}/nvidia/libnvcomp/include" "${NVCC}/nvidia/cu13/include")
target_link_libraries(decoders PRIVATE "${WHEELS}/nvidia/libnvcomp/lib64/libnvcomp.so.6")
