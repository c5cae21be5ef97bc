//! Arrays in Zarr, HDF5 and NetCDF-4. `format` says where a chunk is and which `codec`s it has, and
//! `transfer` moves a selection between those chunks and the caller's memory.

// Most of this module is unused in a build without formats.
#![cfg_attr(not(all(feature = "zarr", feature = "hdf5")), allow(dead_code, unused_imports))]

mod buffers;
mod codec;
mod dataset;
mod description;
mod format;
mod handle;
mod json;
mod partition;
mod ranges;
mod region;
mod selection;
mod spec;
mod transfer;
mod unpacking;

pub(crate) use codec::Compression;
pub use dataset::Group;
pub use description::{Description, format_list, unravel};
pub(crate) use description::{Format, MAX_RANK, Shape, check_rank};
pub use format::hdf5_library;
pub(crate) use handle::create_group;
pub use handle::{Array, Node};
pub(crate) use json::Attributes;
pub use selection::Selection;
pub(crate) use spec::{ArraySpec, SourceTile};
