//! Creating arrays, and joining HDF5 datasets into a virtual one.

use std::ffi::{c_char, c_void};

use super::array::{kvikio_array, node_name};
use super::boundary::{self, guard};
use super::element::kind_of;
use super::extensible;
use super::file::{file_options, kvikio_file_options};
use super::status::kvikio_status;
use crate::array::{
    Array, ArraySpec, Attributes, Compression, DataType, Format, Shape, SourceTile, check_rank,
    fill_from,
};
use crate::error::{Error, Result};

/// Replace an existing array of the same name. A group or a remote array is never replaced.
pub const KVIKIO_CREATE_REPLACE: u64 = 0x1000;
/// Shuffle the bytes of the numbers, which helps compression. In Zarr, this needs blosc.
pub const KVIKIO_CREATE_SHUFFLE: u64 = 0x2000;
/// Give each chunk a checksum: CRC32C in Zarr, and Fletcher-32 in HDF5.
pub const KVIKIO_CREATE_CHECKSUM: u64 = 0x4000;

/// gzip, for Zarr or HDF5. The levels are 1 to 9, and the default is 4.
pub const KVIKIO_COMPRESSION_GZIP: i32 = 1;
/// zstd, for Zarr. The levels are -99 to 22, and the default is 3.
pub const KVIKIO_COMPRESSION_ZSTD: i32 = 2;
/// Blosc with zstd inside, for Zarr. The levels are 1 to 9, and the default is 5.
pub const KVIKIO_COMPRESSION_BLOSC: i32 = 3;

/// A description of a new array. Each list has `rank` entries, and everything is copied.
#[repr(C)]
pub struct kvikio_array_spec {
    /// Set this to sizeof(kvikio_array_spec).
    pub struct_size: usize,
    /// KVIKIO_CREATE_ flags.
    pub flags: u64,
    /// A KVIKIO_FORMAT_ constant. The default is NetCDF-4 for a path that ends in .nc or .nc4, the
    /// format of that name for .npy and .safetensors, HDF5 for any other existing file or for .h5, .hdf5, .hdf and .he5, and otherwise Zarr. An
    /// existing NetCDF-4 file stays NetCDF-4.
    pub format: i32,
    /// A KVIKIO_TYPE_ constant. There is no default.
    pub element_type: i32,
    /// The number of dimensions; 0 for a scalar.
    pub rank: usize,
    /// The number of elements in each dimension.
    pub shape: *const u64,
    /// The shape of a chunk. A default chunk has up to 4 MiB, and one step of the first dimension
    /// if that dimension's name means time; very small steps are grouped. An HDF5 dataset is
    /// contiguous if it has no chunk shape, no compression, no shuffle and no checksum.
    pub chunk_shape: *const u64,
    /// For Zarr: the shape of a shard, which is a file of whole chunks. The default is no shards.
    pub shard_shape: *const u64,
    /// A KVIKIO_COMPRESSION_ constant. The default is no compression.
    pub compression: i32,
    /// The compression level. The default depends on the compression.
    pub level: i32,
    /// The value of unwritten elements: one element in host memory. The default is zero, or in
    /// NetCDF-4 the attribute _FillValue if there is one.
    pub fill_value: *const c_void,
    /// The name of each dimension. An entry may be NULL.
    pub dimension_names: *const *const c_char,
    /// The attributes, as a JSON object. HDF5 takes text, numbers and booleans, and lists whose
    /// entries all have one of these types.
    pub attributes: *const c_char,
    /// For a time, text or a compound: the type, as kvikio_array_type_description gives it.
    /// `element_type` may then be 0. Only Zarr and .npy take such types, and only .npy a compound.
    pub type_description: *const c_char,
    /// For HDF5 and NetCDF-4: a bit for each dimension that can grow, the lowest for the first. A
    /// dimension of length 0 always can, and so can any in Zarr.
    pub unlimited_dimensions: u64,
}

extensible::sizes!(kvikio_array_spec: 88, 96, 104);

/// An HDF5 dataset that is a rectangular part of a larger array.
#[repr(C)]
pub struct kvikio_tile {
    /// The path of the tile's file.
    pub path: *const c_char,
    /// The dataset's name in that file.
    pub name: *const c_char,
    /// The index of the tile's first element in the larger array, with an entry for each dimension.
    pub start: *const u64,
}

/// Converts a KVIKIO_FORMAT_ constant. 0 gives `None`, for the default.
pub(super) fn format_of(number: i32) -> Result<Option<Format>> {
    use Format::*;
    let formats = [Zarr3, Zarr2, Hdf5, NetCdf4, NetCdfClassic, Npy, Safetensors];
    match formats.into_iter().find(|&format| format as i32 == number) {
        None if number != 0 => {
            Err(Error::invalid(format!("{number} is no KVIKIO_FORMAT_ constant")))
        }
        found => Ok(found),
    }
}

/// Converts a KVIKIO_COMPRESSION_ constant. 0 gives `None`.
pub(super) fn compression_of(number: i32) -> Result<Option<Compression>> {
    match number {
        0 => Ok(None),
        KVIKIO_COMPRESSION_GZIP => Ok(Some(Compression::Gzip)),
        KVIKIO_COMPRESSION_ZSTD => Ok(Some(Compression::Zstd)),
        KVIKIO_COMPRESSION_BLOSC => Ok(Some(Compression::Blosc)),
        _ => Err(Error::invalid(format!("{number} is no KVIKIO_COMPRESSION_ constant"))),
    }
}

/// Parses the attributes of a new array or group. NULL means no attributes.
pub(super) unsafe fn attributes_of(json: *const c_char) -> Result<Attributes> {
    Attributes::from_given(boundary::optional_text(json, "attributes")?)
}

unsafe fn data_type_of(spec: &kvikio_array_spec) -> Result<DataType> {
    let description = boundary::optional_text(spec.type_description, "type_description")?;
    let is_left_out = spec.element_type == 0 && description.is_some();
    DataType::from_given(
        (!is_left_out).then(|| kind_of(spec.element_type)).transpose()?,
        description,
    )
}

unsafe fn spec_of(spec: *const kvikio_array_spec) -> Result<ArraySpec> {
    boundary::not_null(spec, "spec")?;
    let given = extensible::read(spec)?;
    let known = KVIKIO_CREATE_REPLACE | KVIKIO_CREATE_SHUFFLE | KVIKIO_CREATE_CHECKSUM;
    boundary::check_flags(given.flags, known, "KVIKIO_CREATE_")?;
    let (element, rank) = (data_type_of(&given)?, given.rank);
    check_rank(rank)?;
    if given.unlimited_dimensions >> rank != 0 {
        return Err(Error::invalid(format!(
            "`unlimited_dimensions` has a bit past the rank of {rank}"
        )));
    }
    let name = |&name| Ok(boundary::optional_text(name, "dimension_names")?.unwrap_or("").into());
    let fill = boundary::optional_array(given.fill_value.cast(), element.size());
    Ok(ArraySpec {
        format: format_of(given.format)?,
        shape: boundary::array(given.shape, rank, "shape")?.into(),
        unlimited: (0..rank)
            .map(|dimension| given.unlimited_dimensions >> dimension & 1 != 0)
            .collect(),
        chunk_shape: boundary::optional_array(given.chunk_shape, rank).map(Shape::from),
        shard_shape: boundary::optional_array(given.shard_shape, rank).map(Shape::from),
        compression: compression_of(given.compression)?,
        level: (given.level != 0).then_some(given.level),
        shuffles: given.flags & KVIKIO_CREATE_SHUFFLE != 0,
        has_checksum: given.flags & KVIKIO_CREATE_CHECKSUM != 0,
        replaces: given.flags & KVIKIO_CREATE_REPLACE != 0,
        fill: fill_from(fill.unwrap_or_default(), &element),
        element,
        dimension_names: boundary::optional_array(given.dimension_names, rank)
            .map(|names| names.iter().map(name).collect::<Result<_>>())
            .transpose()?,
        attributes: attributes_of(given.attributes)?,
    })
}

/// Creates an array, and any missing groups above it, and opens the array in mode r+. Every element
/// starts with the fill value. The other arguments are as for kvikio_array_open. A name that is
/// taken gives KVIKIO_ERROR_EXISTS. If several processes share an array, one creates it, and the
/// others then open it.
///
/// Errors: storage errors, DAMAGED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_create(
    path_or_url: *const c_char,
    name: *const c_char,
    spec: *const kvikio_array_spec,
    options: *const kvikio_file_options,
    out: *mut *mut kvikio_array,
) -> kvikio_status {
    boundary::produce_handle(out, || {
        let path = boundary::path(path_or_url, "path_or_url")?;
        Array::create(path, node_name(name)?, &spec_of(spec)?, &file_options(options)?)
            .map(kvikio_array::of)
    })
}

/// Creates a virtual HDF5 dataset that joins existing datasets, its tiles. Each tile must have the
/// spec's type, and lie within the spec's shape. No element is copied: the dataset refers to the
/// tiles' files by paths relative to its own file. Elements that no tile covers have the fill
/// value. Where tiles overlap, the later tile wins.
///
/// Errors: storage errors, DAMAGED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_join(
    path: *const c_char,
    name: *const c_char,
    spec: *const kvikio_array_spec,
    tiles: *const kvikio_tile,
    count: usize,
    options: *const kvikio_file_options,
) -> kvikio_status {
    guard(|| {
        let spec = spec_of(spec)?;
        let tiles = boundary::list((tiles, count), "tiles", |tile, entry| {
            Ok(SourceTile {
                path: boundary::path(tile.path, &format!("{entry}.path"))?.into(),
                name: boundary::text(tile.name, &format!("{entry}.name"))?.into(),
                start: boundary::array(tile.start, spec.shape.len(), &format!("{entry}.start"))?
                    .into(),
            })
        })?;
        let path = boundary::path(path, "path")?;
        Array::join(path, node_name(name)?, &spec, &tiles, &file_options(options)?)
    })
}
