# What each release has promised: its programs still run, and its data still reads.

add_case(released_programs FIXTURES_REQUIRED installed)
add_case(released_python_programs FIXTURES_REQUIRED wheel)
add_case(released_data FIXTURES_REQUIRED wheel)
set_property(TEST released_programs released_python_programs APPEND PROPERTY FIXTURES_REQUIRED nvrtc)
