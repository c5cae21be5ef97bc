//! What an array is, in any format, and arithmetic on shapes.

use std::fmt::Display;
use std::sync::Arc;

use super::data_type::DataType;
use super::json::Attributes;
use crate::error::{Error, Result};

/// The most dimensions that an array may have, as in HDF5.
pub(crate) const MAX_RANK: usize = 32;

/// A number for each dimension: a shape, a position or strides.
pub(crate) type Shape = smallvec::SmallVec<[u64; 4]>;

/// The bytes of the element that stands wherever nothing was written.
pub type Fill = Arc<[u8]>;

/// Returns a fill value that starts with `bytes`, and is cut or padded with zeros to its type's size.
pub(crate) fn fill_from(bytes: &[u8], element: &DataType) -> Fill {
    bytes.iter().copied().chain(std::iter::repeat(0)).take(element.size()).collect()
}

/// A file format. The numbers are those of the C ABI.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Zarr3 = 1,
    Zarr2 = 2,
    Hdf5 = 3,
    NetCdf4 = 4,
    NetCdfClassic = 5,
    Npy = 6,
    Safetensors = 7,
}

impl Format {
    /// Returns whether this is either version of Zarr.
    pub fn is_zarr(self) -> bool {
        matches!(self, Self::Zarr3 | Self::Zarr2)
    }

    /// Returns the format's name for display.
    pub fn name(self) -> &'static str {
        match self {
            Self::Zarr3 => "Zarr v3",
            Self::Zarr2 => "Zarr v2",
            Self::Hdf5 => "HDF5",
            Self::NetCdf4 => "NetCDF-4",
            Self::NetCdfClassic => "NetCDF classic",
            Self::Npy => "NumPy's .npy",
            Self::Safetensors => "safetensors",
        }
    }

    /// Returns the error for a new array or group in a format that the library does not make.
    pub(crate) fn cannot_create(self) -> Error {
        Error::unavailable(format!(
            "no array or group can be created or replaced in {}",
            self.name()
        ))
    }

    /// Returns the error for writing to a format that the library only reads.
    pub(crate) fn read_only(self) -> Error {
        Error::unavailable(format!("{} can only be read", self.name()))
    }
}

/// An array's type, shape and attributes.
#[derive(Clone)]
pub struct Description {
    pub format: Format,
    pub element: DataType,
    pub is_big_endian: bool,
    pub shape: Shape,
    /// An array without chunks has its own shape here, with 1 in place of any 0.
    pub chunk_shape: Shape,
    /// Equals `chunk_shape` if the array has no shards.
    pub shard_shape: Shape,
    /// The fill value, in this machine's byte order.
    pub fill: Fill,
    /// Whether readers take the fill value to mean "no data", as xarray does in Zarr v2.
    pub fill_is_mask: bool,
    /// A dimension without a name has an empty string.
    pub dimension_names: Vec<String>,
    pub attributes: Attributes,
    /// The codecs or the layout, in words.
    pub storage: String,
}

/// Formats values as "(1, 2, 3)".
pub fn format_list(values: &[impl Display]) -> String {
    format!("({})", values.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
}

/// Fails if `rank` is over [`MAX_RANK`].
pub(crate) fn check_rank(rank: usize) -> Result<()> {
    let too_many = || format!("{rank} dimensions are more than the limit of {MAX_RANK}");
    if rank > MAX_RANK { Err(Error::invalid(too_many())) } else { Ok(()) }
}

/// Returns the size of an array of this shape. Fails if the size overflows an `i64` with each 0
/// taken as 1, so that no product of some of the lengths can overflow either.
pub(crate) fn bytes_of(shape: &[u64], element_size: usize) -> Result<u64> {
    let all =
        shape.iter().try_fold(element_size as u64, |all, &count| all.checked_mul(count.max(1)));
    let too_large =
        || Error::invalid(format!("the shape {} has more than 2^63 - 1 bytes", format_list(shape)));
    let all = all.filter(|&all| all <= i64::MAX as u64).ok_or_else(too_large)?;
    Ok(if shape.contains(&0) { 0 } else { all })
}

/// Returns the byte strides of an array of this shape in C order.
pub(crate) fn packed_strides(shape: &[u64], element_size: usize) -> Shape {
    let mut strides = Shape::from_elem(element_size as u64, shape.len());
    for dimension in (1..shape.len()).rev() {
        strides[dimension - 1] = strides[dimension] * shape[dimension];
    }
    strides
}

/// Returns the indices of the first element of one cell of a grid whose cells have this `shape`.
pub(crate) fn cell_start(cell: &[u64], shape: &[u64]) -> Shape {
    cell.iter().zip(shape).map(|(at, size)| at * size).collect()
}

/// Returns the position of the `index`th cell, in C order, of a box of `counts` cells.
pub fn unravel(mut index: u64, counts: &[u64]) -> Shape {
    let mut indices = Shape::from(counts);
    for at in indices.iter_mut().rev() {
        (*at, index) = (index % *at, index / *at);
    }
    indices
}

/// Returns the shape of a slab: up to `room` consecutive elements of an array in C order. The
/// lengths are chosen so that the slabs cover the array evenly.
pub(crate) fn slab_shape(shape: &[u64], room: u64) -> Shape {
    let (mut slab, mut room) = (without_zeros(shape), room.max(1));
    for size in slab.iter_mut().rev() {
        let is_cut = *size > room;
        *size = size.div_ceil(size.div_ceil(room));
        room = if is_cut { 1 } else { room / *size };
    }
    slab
}

/// Returns the shape with 1 in place of each 0.
pub(crate) fn without_zeros(shape: &[u64]) -> Shape {
    shape.iter().map(|&count| count.max(1)).collect()
}

impl Description {
    fn block_counts(&self, block: &[u64]) -> Result<Shape> {
        if block.len() != self.shape.len() || block.contains(&0) {
            let [block, shape] = [block, &self.shape].map(format_list);
            let message = format!("an array of shape {shape} has no blocks of shape {block}");
            return Err(Error::invalid(message));
        }
        Ok(self.shape.iter().zip(block).map(|(&length, &size)| length.div_ceil(size)).collect())
    }

    /// Returns how many blocks of this shape cover the array.
    pub fn block_count(&self, block: &[u64]) -> Result<u64> {
        Ok(self.block_counts(block)?.iter().product())
    }

    /// Returns the start of the `index`th block, and its shape as the array's edges clip it.
    pub fn block(&self, block: &[u64], index: u64) -> Result<(Shape, Shape)> {
        let all = self.block_count(block)?;
        if index >= all {
            return Err(Error::invalid(format!("there is no block {index} among {all}")));
        }
        let indices = unravel(index, &self.block_counts(block)?);
        let clip =
            |((at, &size), &length): ((u64, &u64), &u64)| (at * size, size.min(length - at * size));
        Ok(indices.into_iter().zip(block).zip(&self.shape).map(clip).unzip())
    }
}
