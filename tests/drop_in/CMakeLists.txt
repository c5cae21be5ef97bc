# Tests of the C++ layer and the CMake package as a stand-in for NVIDIA's, whose wheels they fetch.

add_fetch(peer peer)

foreach(name clients_beside_the_peer cpp_headers cpp_in_the_docs missing_declarations)
  add_case(${name} FIXTURES_REQUIRED installed)
  set_property(TEST ${name} APPEND PROPERTY FIXTURES_REQUIRED peer)
endforeach()
add_case(package_names_and_versions FIXTURES_REQUIRED installed)
# This test replaces the library in cargo's folder, so it follows the tests that take it from there.
add_case(fetched_from_git RESOURCE_LOCK cargo COST 100)
set_property(TEST fetched_from_git PROPERTY DEPENDS tarball fortran_by_cmake)
