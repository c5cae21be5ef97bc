# Runs cargo, and makes kvikio::kvikio and kvikio::kvikio_static from the archive that it builds.

find_program(KVIKIO_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT KVIKIO_CARGO)
  message(FATAL_ERROR "Building kvikio needs Rust's cargo. Install it (https://rustup.rs), "
                      "or pass its path as -DKVIKIO_CARGO=...")
endif()
set(KVIKIO_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")
set(KVIKIO_CARGO_FLAGS "" CACHE STRING "More flags for cargo build, such as --offline")
separate_arguments(kvikio_cargo_flags UNIX_COMMAND "${KVIKIO_CARGO_FLAGS}")

set(kvikio_archive "${KVIKIO_CARGO_TARGET_DIR}/release/libkvikio.a")
set(kvikio_command "${KVIKIO_CARGO_TARGET_DIR}/release/kvikio")
set(kvikio_system_libraries pthread dl m rt util)

add_custom_target(kvikio_cargo ALL
  COMMAND "${KVIKIO_CARGO}" build --release --locked --target-dir "${KVIKIO_CARGO_TARGET_DIR}"
          ${kvikio_cargo_flags}
  BYPRODUCTS "${kvikio_archive}" "${kvikio_command}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

# CMake can export only libraries that it builds, and each needs a source. Through this one, both
# are also rebuilt whenever the archive changes.
set(kvikio_anchor "${PROJECT_BINARY_DIR}/anchor.c")
file(CONFIGURE OUTPUT "${kvikio_anchor}" CONTENT "typedef int kvikio_anchor;\n")
set_source_files_properties("${kvikio_anchor}" PROPERTIES OBJECT_DEPENDS "${kvikio_archive}")

# Not cargo's own shared library, which takes no version script.
add_library(kvikio SHARED "${kvikio_anchor}")
target_link_libraries(kvikio PRIVATE
  -Wl,--whole-archive "${kvikio_archive}" -Wl,--no-whole-archive ${kvikio_system_libraries})
target_link_options(kvikio PRIVATE
  "-Wl,--version-script=${PROJECT_SOURCE_DIR}/abi/exports.map"
  LINKER:--gc-sections,--strip-debug,-z,nodelete,-z,defs,-z,noexecstack)
set_target_properties(kvikio PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)

add_library(kvikio_static STATIC "${kvikio_anchor}")
add_custom_command(TARGET kvikio_static POST_BUILD
  COMMAND "${CMAKE_COMMAND}" -E copy "${kvikio_archive}" "$<TARGET_FILE:kvikio_static>" VERBATIM)
target_link_libraries(kvikio_static INTERFACE ${kvikio_system_libraries})
# A shared library that links the archive must not export Rust's runtime.
target_link_options(kvikio_static INTERFACE LINKER:--exclude-libs,libkvikio.a)
set_target_properties(kvikio_static PROPERTIES OUTPUT_NAME kvikio)

foreach(library kvikio kvikio_static)
  add_dependencies(${library} kvikio_cargo)
  add_library(kvikio::${library} ALIAS ${library})
  target_include_directories(${library} INTERFACE
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
    "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
endforeach()
