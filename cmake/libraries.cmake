# Runs cargo, and makes kvikio::kvikio and kvikio::kvikio_static from the archive that it builds.

find_program(KVIKIO_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT KVIKIO_CARGO)
  message(FATAL_ERROR "Building kvikio needs Rust's cargo. Install it (https://rustup.rs), "
                      "or pass its path as -DKVIKIO_CARGO=...")
endif()
set(KVIKIO_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")
set(KVIKIO_CARGO_FLAGS "" CACHE STRING "More flags for cargo build, such as --offline")
separate_arguments(kvikio_cargo_flags UNIX_COMMAND "${KVIKIO_CARGO_FLAGS}")
if(NOT (KvikIO_REMOTE_SUPPORT AND KvikIO_ZARR_SUPPORT AND KvikIO_HDF5_SUPPORT))
  list(APPEND kvikio_cargo_flags --no-default-features)
  foreach(feature remote zarr hdf5)
    string(TOUPPER ${feature} kvikio_option)
    if(KvikIO_${kvikio_option}_SUPPORT)
      list(APPEND kvikio_cargo_flags --features=${feature})
    endif()
  endforeach()
endif()

set(KVIKIO_CARGO_TARGET "$ENV{CARGO_BUILD_TARGET}" CACHE STRING "The triple that cargo builds for, if not its own")
set(kvikio_cargo_output "${KVIKIO_CARGO_TARGET_DIR}/release")
if(KVIKIO_CARGO_TARGET)
  list(APPEND kvikio_cargo_flags --target=${KVIKIO_CARGO_TARGET})
  set(kvikio_cargo_output "${KVIKIO_CARGO_TARGET_DIR}/${KVIKIO_CARGO_TARGET}/release")
endif()
set(kvikio_archive "${kvikio_cargo_output}/libkvikio.a")
set(kvikio_command "${kvikio_cargo_output}/kvikio")
set(kvikio_system_libraries pthread dl m rt util)

add_custom_target(kvikio_cargo ALL
  COMMAND "${KVIKIO_CARGO}" build --release --locked --target-dir "${KVIKIO_CARGO_TARGET_DIR}"
          ${kvikio_cargo_flags}
  BYPRODUCTS "${kvikio_archive}" "${kvikio_command}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

# CMake can export only libraries that it builds, and each needs a source. Through this one, both
# are also rebuilt whenever the archive changes, or cargo brings back an older one for other flags.
set(kvikio_anchor "${PROJECT_BINARY_DIR}/anchor.c")
file(CONFIGURE OUTPUT "${kvikio_anchor}" CONTENT "/* ${kvikio_cargo_flags} */\ntypedef int kvikio_anchor;\n")
set_source_files_properties("${kvikio_anchor}" PROPERTIES OBJECT_DEPENDS "${kvikio_archive}")

function(kvikio_add_shared target)
  # Not cargo's own shared library, which takes no version script.
  add_library(${target} SHARED "${kvikio_anchor}")
  target_link_libraries(${target} PRIVATE
    -Wl,--whole-archive "${kvikio_archive}" -Wl,--no-whole-archive ${kvikio_system_libraries})
  # For the C++ headers.
  target_link_libraries(${target} INTERFACE pthread dl)
  target_link_options(${target} PRIVATE
    "-Wl,--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map"
    LINKER:--gc-sections,--strip-debug,-z,nodelete,-z,defs,-z,noexecstack)
  set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)
endfunction()

function(kvikio_add_static target)
  add_library(${target} STATIC "${kvikio_anchor}")
  add_custom_command(TARGET ${target} POST_BUILD
    COMMAND "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" "-DOBJCOPY=${CMAKE_OBJCOPY}"
            "-DFROM=${kvikio_archive}" "-DTO=$<TARGET_FILE:${target}>"
            -P "${PROJECT_SOURCE_DIR}/cmake/make-archive.cmake" VERBATIM)
  target_link_libraries(${target} INTERFACE ${kvikio_system_libraries})
  # A shared library that links the archive must not export Rust's runtime.
  target_link_options(${target} INTERFACE "$<HOST_LINK:LINKER:--exclude-libs,libkvikio.a>")
endfunction()

# As in KvikIO, it is shared unless the parent says otherwise.
if(DEFINED BUILD_SHARED_LIBS AND NOT BUILD_SHARED_LIBS)
  kvikio_add_static(kvikio)
  add_library(kvikio_static INTERFACE)
  target_link_libraries(kvikio_static INTERFACE kvikio)
  set(kvikio_built kvikio)
else()
  kvikio_add_shared(kvikio)
  kvikio_add_static(kvikio_static)
  set(kvikio_built kvikio kvikio_static)
endif()
add_library(kvikio::kvikio ALIAS kvikio)
add_library(kvikio::kvikio_static ALIAS kvikio_static)

foreach(library IN LISTS kvikio_built)
  add_dependencies(${library} kvikio_cargo)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME kvikio DEBUG_POSTFIX "")
  target_include_directories(${library} INTERFACE
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
    "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
  # A project of C or Fortran alone could not know this feature.
  target_compile_features(${library} INTERFACE "$<$<NOT:$<CXX_COMPILER_ID:>>:cxx_std_17>")
endforeach()

include("${CMAKE_CURRENT_LIST_DIR}/kvikio-toolkit.cmake")
kvikio_offer_toolkit(${kvikio_built})
