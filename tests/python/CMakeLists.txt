# The Python package, and arrays as zarr-python, h5py and xarray judge them.

add_fetch(python python peer)

# Of the builds from git it is the last, since it leaves cargo's folder with the default features.
add_case(python_from_git FIXTURES_REQUIRED python FIXTURES_SETUP wheel DEPENDS fetched_from_git COST 100)
add_case(python_package FIXTURES_REQUIRED wheel)
add_case(python_kills FIXTURES_REQUIRED wheel)
add_case(python_every_export FIXTURES_REQUIRED wheel)
set_property(TEST python_every_export APPEND PROPERTY FIXTURES_REQUIRED nvrtc)
add_case(python_on_an_object_store FIXTURES_REQUIRED wheel)
set_property(TEST python_on_an_object_store APPEND PROPERTY FIXTURES_REQUIRED servers)
