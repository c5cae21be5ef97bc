//! Arrays in any of the formats. `format` says where a chunk is and which `codec`s it has, and
//! `transfer` moves a selection between those chunks and the caller's memory.

// Most of this module is unused in a build without formats.
#![cfg_attr(not(all(feature = "zarr", feature = "hdf5")), allow(dead_code, unused_imports))]

mod buffers;
mod cell_grid;
mod cell_table;
mod cells_outside;
mod chunk_cache;
mod codec;
mod data_type;
mod dataset;
mod description;
mod format;
mod handle;
mod index_list;
mod json;
mod partition;
mod ranges;
mod region;
mod resizing;
mod save;
mod selection;
mod series;
mod series_store;
mod spec;
mod transfer;
mod unpacking;

pub(crate) use codec::Compression;
pub use data_type::{DataType, TypeKind};
pub use description::{Description, format_list, unravel};
pub(crate) use description::{Format, MAX_RANK, Shape, check_rank, fill_from};
pub use format::hdf5_library;
pub use handle::{Array, Node, OpenGroup};
pub(crate) use handle::{create_group, update_attributes};
pub(crate) use json::Attributes;
pub(crate) use resizing::Appendage;
pub(crate) use save::{Tensor, save_tensors};
pub use selection::Selection;
pub(crate) use series::{Block, FieldSpec, Series, SeriesOptions};
pub(crate) use series_store::SeriesAttributes;
pub(crate) use spec::{ArraySpec, SourceTile};
pub use transfer::{ArrayItem, ArrayRequest};
