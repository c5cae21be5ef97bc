# Tests of the installed tree. Each is a function in cases.sh.

add_case(install_and_move FIXTURES_SETUP installed)
foreach(name
    a_close_beside_other_calls a_stream_beside_dlopen exit_during_the_first_compile
    examples_by_cmake examples_by_pkg_config examples_in_the_docs examples_under_valgrind exported_symbols
    header_in_c_and_cpp links_in_the_docs pkg_config_through_cmake the_baseline_notices_each_kind_of_change
    unloading_in_flight tarball)
  add_case(${name} FIXTURES_REQUIRED installed)
endforeach()
set_property(TEST examples_in_the_docs exit_during_the_first_compile APPEND PROPERTY FIXTURES_REQUIRED nvrtc)
