# A test that is a function in the calling folder's cases.sh. Its label is that folder's name.
# Those of one folder share what they build, and so take turns.
function(add_case name)
  add_test(NAME ${name} COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/cases.sh" ${name})
  get_filename_component(label "${CMAKE_CURRENT_SOURCE_DIR}" NAME)
  set(environment "BUILD=${PROJECT_BINARY_DIR}" "CMAKE=${CMAKE_COMMAND}" "CPACK=${CMAKE_CPACK_COMMAND}"
                  "C_COMPILER=${CMAKE_C_COMPILER}" "CARGO_TARGET_DIR=${KVIKIO_CARGO_TARGET_DIR}")
  set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 600 ENVIRONMENT "${environment}"
                       RESOURCE_LOCK ${label} ${ARGN})
endfunction()

# fetch_NAME makes these targets of the Makefile, for the tests that require the fixture NAME.
function(add_fetch name)
  add_test(NAME fetch_${name} COMMAND make -s ${ARGN} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  get_filename_component(label "${CMAKE_CURRENT_SOURCE_DIR}" NAME)
  set_tests_properties(fetch_${name} PROPERTIES LABELS ${label} FIXTURES_SETUP ${name} RESOURCE_LOCK fetching)
endfunction()

# A module of tests/api that needs what a fixture fetches.
function(add_api_tests module fixture)
  add_test(NAME ${module} COMMAND tests/cargo_test.sh --test api ${module}::
           WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  get_filename_component(label "${CMAKE_CURRENT_SOURCE_DIR}" NAME)
  set_tests_properties(${module} PROPERTIES LABELS ${label} FIXTURES_REQUIRED ${fixture}
    FAIL_REGULAR_EXPRESSION "running 0 tests" RESOURCE_LOCK api
    ENVIRONMENT "CARGO=${KVIKIO_CARGO};CARGO_TARGET_DIR=${KVIKIO_CARGO_TARGET_DIR}")
endfunction()

add_subdirectory(install)
add_subdirectory(fortran)
add_subdirectory(drop_in)
add_subdirectory(kernels)
add_subdirectory(julia)
add_subdirectory(mpi)
add_subdirectory(remote)
add_subdirectory(python)
add_subdirectory(released)
