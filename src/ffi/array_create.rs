use std::ffi::{c_char, c_void};

use super::array::{kvikio_array, node_name};
use super::boundary::{self, guard};
use super::element::element_of;
use super::extensible;
use super::file::{file_options, kvikio_file_options};
use super::status::kvikio_status;
use crate::array::{
    Array, ArraySpec, Attributes, Compression, Format, Shape, SourceTile, check_rank,
};
use crate::compute::Bytes;
use crate::error::{Error, Result};

/// Remove an array that has the name already. A group is never replaced, nor is a remote array.
pub const KVIKIO_CREATE_REPLACE: u64 = 0x1000;
/// Shuffle the bytes of the numbers, which helps compression. In Zarr, it needs blosc.
pub const KVIKIO_CREATE_SHUFFLE: u64 = 0x2000;
/// Give each chunk a checksum: CRC32C in Zarr, and Fletcher-32 in HDF5.
pub const KVIKIO_CREATE_CHECKSUM: u64 = 0x4000;

/// For either format. Its levels are 1 to 9, and 4 by default.
pub const KVIKIO_COMPRESSION_GZIP: i32 = 1;
/// For Zarr. Its levels are -99 to 22, and 3 by default.
pub const KVIKIO_COMPRESSION_ZSTD: i32 = 2;
/// For Zarr, with zstd inside. Its levels are 1 to 9, and 5 by default.
pub const KVIKIO_COMPRESSION_BLOSC: i32 = 3;

/// What a new array is to be. Each list has `rank` entries, and everything is copied.
#[repr(C)]
pub struct kvikio_array_spec {
    /// sizeof(kvikio_array_spec).
    pub struct_size: usize,
    /// KVIKIO_CREATE_ flags.
    pub flags: u64,
    /// A KVIKIO_FORMAT_ constant. The default is NetCDF-4 for a path that ends in .nc or .nc4, HDF5
    /// for another file or for .h5, .hdf5, .hdf and .he5, and else Zarr. A NetCDF-4 file stays one.
    pub format: i32,
    /// A KVIKIO_TYPE_ constant. It has no default.
    pub element_type: i32,
    /// 0 for a scalar.
    pub rank: usize,
    /// The number of elements in each dimension.
    pub shape: *const u64,
    /// The default has up to 4 MiB, and one step if the first dimension's name says that it is time.
    /// An HDF5 dataset without it, compression or a flag for its chunks is contiguous.
    pub chunk_shape: *const u64,
    /// For Zarr: a whole number of chunks, which share a file. The default is no shards.
    pub shard_shape: *const u64,
    /// A KVIKIO_COMPRESSION_ constant. The default is none.
    pub compression: i32,
    /// That of the compression.
    pub level: i32,
    /// One element in host memory. The default is zero, for which NetCDF-4 takes any _FillValue.
    pub fill_value: *const c_void,
    /// An entry may be NULL.
    pub dimension_names: *const *const c_char,
    /// A JSON object. HDF5 takes text, numbers and booleans, and lists of one of those.
    pub attributes: *const c_char,
}

extensible::sizes!(kvikio_array_spec: 88);

/// An HDF5 dataset that is a box of a larger array.
#[repr(C)]
pub struct kvikio_tile {
    /// Its file.
    pub path: *const c_char,
    /// Its name there.
    pub name: *const c_char,
    /// The index of its first element in the larger array, with an entry for each dimension.
    pub start: *const u64,
}

pub(super) fn format_of(number: i32) -> Result<Option<Format>> {
    let found = [Format::Zarr3, Format::Zarr2, Format::Hdf5, Format::NetCdf4]
        .into_iter()
        .find(|&format| format as i32 == number);
    if found.is_some() || number == 0 {
        Ok(found)
    } else {
        Err(Error::invalid(format!("{number} is no KVIKIO_FORMAT_ constant")))
    }
}

unsafe fn blueprint_of(spec: *const kvikio_array_spec) -> Result<ArraySpec> {
    boundary::not_null(spec, "spec")?;
    let given = unsafe { extensible::read(spec) }?;
    boundary::check_flags(
        given.flags,
        KVIKIO_CREATE_REPLACE | KVIKIO_CREATE_SHUFFLE | KVIKIO_CREATE_CHECKSUM,
        "KVIKIO_CREATE_",
    )?;
    let (element, rank) = (element_of(given.element_type)?, given.rank);
    check_rank(rank)?;
    let name = |&name| {
        Ok(unsafe { boundary::optional_text(name, "dimension_names") }?
            .unwrap_or_default()
            .to_owned())
    };
    unsafe {
        Ok(ArraySpec {
            format: format_of(given.format)?,
            element,
            shape: boundary::array(given.shape, rank, "shape")?.into(),
            chunk_shape: boundary::optional_array(given.chunk_shape, rank).map(Shape::from),
            shard_shape: boundary::optional_array(given.shard_shape, rank).map(Shape::from),
            compression: match given.compression {
                0 => None,
                KVIKIO_COMPRESSION_GZIP => Some(Compression::Gzip),
                KVIKIO_COMPRESSION_ZSTD => Some(Compression::Zstd),
                KVIKIO_COMPRESSION_BLOSC => Some(Compression::Blosc),
                number => {
                    return Err(Error::invalid(format!(
                        "{number} is no KVIKIO_COMPRESSION_ constant"
                    )));
                }
            },
            level: (given.level != 0).then_some(given.level),
            shuffles: given.flags & KVIKIO_CREATE_SHUFFLE != 0,
            has_checksum: given.flags & KVIKIO_CREATE_CHECKSUM != 0,
            replaces: given.flags & KVIKIO_CREATE_REPLACE != 0,
            fill: boundary::optional_array(given.fill_value.cast(), element.size())
                .map(Bytes::of)
                .unwrap_or_default(),
            dimension_names: boundary::optional_array(given.dimension_names, rank)
                .map(|names| names.iter().map(name).collect::<Result<_>>())
                .transpose()?,
            attributes: Attributes::from_given(boundary::optional_text(
                given.attributes,
                "attributes",
            )?)?,
        })
    }
}

/// Makes an array that holds its fill value, and any missing groups above it, and opens it as with
/// mode r+. The other arguments are as for kvikio_array_open. A name that is taken gives
/// KVIKIO_ERROR_EXISTS. Of several processes, one makes an array, and the others then open it.
///
/// Errors: those of storage, DAMAGED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_create(
    path_or_url: *const c_char,
    name: *const c_char,
    spec: *const kvikio_array_spec,
    options: *const kvikio_file_options,
    out: *mut *mut kvikio_array,
) -> kvikio_status {
    unsafe {
        boundary::produce_handle(out, || {
            let path = boundary::path(path_or_url, "path_or_url")?;
            Array::create(path, node_name(name)?, &blueprint_of(spec)?, &file_options(options)?)
                .map(kvikio_array::of)
        })
    }
}

/// Makes a virtual HDF5 dataset of tiles, which must exist, have the spec's type, and lie within its
/// shape. No element is copied: it names their files relative to its own. What no tile covers holds
/// the fill value, and where tiles overlap, the later one counts.
///
/// Errors: those of storage, DAMAGED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_join(
    path: *const c_char,
    name: *const c_char,
    spec: *const kvikio_array_spec,
    tiles: *const kvikio_tile,
    count: usize,
    options: *const kvikio_file_options,
) -> kvikio_status {
    guard(|| unsafe {
        let spec = blueprint_of(spec)?;
        let tiles = boundary::list((tiles, count), "tiles", |tile, entry| {
            Ok(SourceTile {
                path: boundary::path(tile.path, &format!("{entry}.path"))?.into(),
                name: boundary::text(tile.name, &format!("{entry}.name"))?.into(),
                start: boundary::array(tile.start, spec.shape.len(), &format!("{entry}.start"))?
                    .into(),
            })
        })?;
        Array::join(
            boundary::path(path, "path")?,
            node_name(name)?,
            &spec,
            &tiles,
            &file_options(options)?,
        )
    })
}
