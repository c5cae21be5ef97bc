//! Arrays in Zarr and HDF5. A format says where a chunk is and how it is coded; `transfer` does the rest.

// Without a format, most of this has nothing to work on.
#![cfg_attr(not(all(feature = "zarr", feature = "hdf5")), allow(dead_code, unused_imports))]

mod buffers;
mod codec;
mod cut;
mod dataset;
#[cfg(any(feature = "zarr", feature = "hdf5"))]
mod deflate;
mod description;
mod formats;
mod handle;
#[cfg(feature = "hdf5")]
mod hdf5;
#[cfg(feature = "hdf5")]
mod host;
mod json;
mod place;
mod region;
mod replacement;
mod selection;
mod spec;
mod transfer;
mod turn;
mod unpacking;
mod window;
#[cfg(feature = "zarr")]
mod zarr;

pub use dataset::Group;
pub use description::{Description, Format, MOST_RANK, Shape, check_rank, format_list, unravel};
pub use formats::hdf5_library;
pub use handle::{Array, Node, create_group};
pub use json::Attributes;
pub use selection::Selection;
pub use spec::{ArraySpec, Compression, SourceTile};
