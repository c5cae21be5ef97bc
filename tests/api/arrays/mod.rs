//! Zarr and HDF5 through the C API. tests/python checks both against other libraries.

mod command;
mod converting;
mod creating;
mod damage;
mod gpu_decoding;
mod model;
mod remote;
mod requests;
mod resizing;
mod tiles;
