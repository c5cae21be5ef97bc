//! Opening and describing arrays.

use std::ffi::{CString, c_char, c_void};
use std::sync::{Arc, Mutex, OnceLock};

use super::boundary::{self, guard};
use super::extensible;
use super::file::{file_options, kvikio_file_options};
use super::future::kvikio_future;
use super::status::kvikio_status;
use crate::array::{Array, Description, Format, MAX_RANK};
use crate::error::{Error, Result};
use crate::sync::lock;

/// An open array, in any format. The dimensions are in C order: the last varies fastest.
pub struct kvikio_array {
    array: Arc<Array>,
    dimension_names: Vec<CString>,
    /// Keeps the fill value at its address.
    as_opened: Arc<Description>,
    /// The text that was last given out.
    attributes: Mutex<CString>,
    type_description: OnceLock<CString>,
}

/// The most dimensions of an array.
pub const KVIKIO_MAX_ARRAY_RANK: usize = 32;

/// Zarr v3.
pub const KVIKIO_FORMAT_ZARR: i32 = 1;
/// Zarr v2. Its arrays can be read and written, but not created.
pub const KVIKIO_FORMAT_ZARR_V2: i32 = 2;
/// HDF5. A NetCDF-4 file is an HDF5 file too.
pub const KVIKIO_FORMAT_HDF5: i32 = 3;
/// NetCDF-4: an HDF5 file with shared dimensions.
pub const KVIKIO_FORMAT_NETCDF4: i32 = 4;
/// NetCDF's classic formats CDF-1, CDF-2 and CDF-5, which can only be read.
pub const KVIKIO_FORMAT_NETCDF_CLASSIC: i32 = 5;
/// NumPy's .npy. The file's one array has the empty name.
pub const KVIKIO_FORMAT_NPY: i32 = 6;
/// safetensors. The file, or the index.json of several, is a group of its tensors.
pub const KVIKIO_FORMAT_SAFETENSORS: i32 = 7;

const _: () = assert!(
    KVIKIO_MAX_ARRAY_RANK == MAX_RANK
        && Format::Zarr3 as i32 == KVIKIO_FORMAT_ZARR
        && Format::Zarr2 as i32 == KVIKIO_FORMAT_ZARR_V2
        && Format::Hdf5 as i32 == KVIKIO_FORMAT_HDF5
        && Format::NetCdf4 as i32 == KVIKIO_FORMAT_NETCDF4
        && Format::NetCdfClassic as i32 == KVIKIO_FORMAT_NETCDF_CLASSIC
        && Format::Npy as i32 == KVIKIO_FORMAT_NPY
        && Format::Safetensors as i32 == KVIKIO_FORMAT_SAFETENSORS
);

/// No element can change while the array is open, so what has been read may be kept. That holds for
/// an HDF5 dataset in mode r that is remote, or that has chunks and a locked file.
pub const KVIKIO_ARRAY_IMMUTABLE: u64 = 0x1;

/// A description of an array. Each shape has `rank` entries.
#[repr(C)]
pub struct kvikio_array_info {
    /// Set this to sizeof(kvikio_array_info).
    pub struct_size: usize,
    /// A KVIKIO_FORMAT_ constant.
    pub format: i32,
    /// A KVIKIO_TYPE_ constant.
    pub element_type: i32,
    /// The size of one element, in bytes.
    pub element_size: usize,
    /// The number of dimensions; 0 for a scalar.
    pub rank: usize,
    /// The number of elements in each dimension.
    pub shape: [u64; KVIKIO_MAX_ARRAY_RANK],
    /// The shape of a chunk, the unit of compression. Without chunks: `shape`, with 1 for each 0.
    pub chunk_shape: [u64; KVIKIO_MAX_ARRAY_RANK],
    /// The shape of a shard, the unit of writing. Without shards this is `chunk_shape`.
    pub shard_shape: [u64; KVIKIO_MAX_ARRAY_RANK],
    /// The value of an element that has not been written, in the first `element_size` bytes.
    /// kvikio_array_fill_value gives all of a larger element.
    pub fill_value: [u8; 16],
    /// 1 if the numbers are stored big-endian, and otherwise 0.
    pub is_big_endian: i32,
    /// Always 0.
    pub reserved: i32,
    /// KVIKIO_ARRAY_ flags.
    pub flags: u64,
}

extensible::sizes!(kvikio_array_info: 824, 832);

/// Converts text from a file, and cuts it at the first NUL.
pub(super) fn c_string(text: &str) -> CString {
    CString::new(text.split('\0').next().unwrap_or_default()).unwrap_or_default()
}

impl kvikio_array {
    /// Wraps an open array.
    pub(super) fn of(array: Array) -> Self {
        let as_opened = array.description();
        let dimension_names = as_opened.dimension_names.iter().map(|name| c_string(name)).collect();
        let (attributes, type_description) = Default::default();
        Self { array: Arc::new(array), dimension_names, as_opened, attributes, type_description }
    }
}

/// Returns a new reference to the array, since another thread may free the handle during the call.
pub(super) unsafe fn borrow_array(array: *const kvikio_array) -> Result<Arc<Array>> {
    boundary::required(array, "array").map(|handle| handle.array.clone())
}

/// Reads the name of an array or a group. NULL gives the root's name, which is empty.
pub(super) unsafe fn node_name<'a>(name: *const c_char) -> Result<&'a str> {
    if name.is_null() { Ok("") } else { boundary::text(name, "name") }
}

/// Opens an array in Zarr, HDF5, NetCDF, .npy or safetensors, by its path or URL. `mode` is r or r+.
///
/// `name` is the array's path in its group, such as "run/air"; NULL means the root. The only flag
/// that the options may have is KVIKIO_OPEN_SPARSE. Damaged metadata gives KVIKIO_ERROR_DAMAGED,
/// and an unsupported format, type or codec gives KVIKIO_ERROR_UNAVAILABLE. In mode r, an HDF5 file stays
/// locked against writers until the close.
///
/// Errors: storage errors, DAMAGED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_open(
    path_or_url: *const c_char,
    name: *const c_char,
    mode: *const c_char,
    options: *const kvikio_file_options,
    out: *mut *mut kvikio_array,
) -> kvikio_status {
    boundary::produce_handle(out, || {
        let (path, mode) =
            (boundary::path(path_or_url, "path_or_url")?, boundary::text(mode, "mode")?);
        Array::open(path, node_name(name)?, mode, &file_options(options)?).map(kvikio_array::of)
    })
}

/// Waits for the array's requests, closes the array and frees the handle. The handle is freed on
/// failure too. Fails if a write has failed and no wait has reported that failure.
///
/// Errors: write errors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_close(array: *mut kvikio_array) -> kvikio_status {
    guard(|| {
        // A callback may still use the handle, so the handle is freed last.
        let closed = borrow_array(array).map_or(Ok(()), |array| array.close());
        drop(boundary::consume_handle(array));
        closed
    })
}

/// Waits for earlier writes, and makes them durable. For Zarr, this syncs the whole file system.
///
/// Errors: write errors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_sync(array: *mut kvikio_array) -> kvikio_status {
    guard(|| borrow_array(array)?.sync())
}

/// Starts a sync like kvikio_array_sync, and gets its future, whose count is 0.
///
/// Errors: common errors only. The future reports write errors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_start_sync(
    array: *mut kvikio_array,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    boundary::produce_handle(out, || borrow_array(array)?.start_sync().map(kvikio_future))
}

/// Gets the array's format, type and shapes, as they were when it was opened, resized or refreshed.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_get_info(
    array: *const kvikio_array,
    out: *mut kvikio_array_info,
) -> kvikio_status {
    let padded = |shape: &[u64]| std::array::from_fn(|at| shape.get(at).copied().unwrap_or(0));
    extensible::fill(out, || {
        let array = borrow_array(array)?;
        let found = array.description();
        Ok(kvikio_array_info {
            struct_size: 0,
            format: found.format as i32,
            element_type: found.element.kind.number(),
            element_size: found.element.size(),
            rank: found.shape.len(),
            shape: padded(&found.shape),
            chunk_shape: padded(&found.chunk_shape),
            shard_shape: padded(&found.shard_shape),
            fill_value: std::array::from_fn(|at| found.fill.get(at).copied().unwrap_or(0)),
            is_big_endian: found.is_big_endian.into(),
            reserved: 0,
            flags: if array.is_immutable { KVIKIO_ARRAY_IMMUTABLE } else { 0 },
        })
    })
}

/// Gets the name of one dimension. The text is empty if the dimension has no name, and lasts until
/// the array is closed.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_dimension_name(
    array: *const kvikio_array,
    dimension: usize,
    out: *mut *const c_char,
) -> kvikio_status {
    boundary::produce(out, || {
        let names = &boundary::required(array, "array")?.dimension_names;
        let missing =
            || Error::invalid(format!("there is no dimension {dimension} among {}", names.len()));
        Ok(names.get(dimension).ok_or_else(missing)?.as_ptr())
    })
}

/// Gets the array's attributes, as a JSON object. The text lasts until the array is closed, or
/// until this call has found other attributes after an update, a resize or a refresh. "NaN",
/// "Infinity" and "-Infinity" stand for those numbers. HDF5 attributes that JSON cannot express are
/// left out.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_attributes(
    array: *const kvikio_array,
    out: *mut *const c_char,
) -> kvikio_status {
    boundary::produce(out, || {
        let kvikio_array { array, attributes, .. } = boundary::required(array, "array")?;
        let (mut given, now) = (lock(attributes), array.description());
        if given.to_bytes() != now.attributes.text().as_bytes() {
            *given = c_string(now.attributes.text());
        }
        Ok(given.as_ptr())
    })
}

/// Gets the type of the array's elements, as JSON in NumPy's terms. The text lasts until the array
/// is closed.
///
/// It is a code such as "<f4", "<M8[ns]" for a time, or "|S8" for text; a name such as "bfloat16";
/// a list of a description and a shape; or for a compound an object with names, formats, offsets and
/// itemsize. It describes the elements as a read delivers them. A time's `element_type` is
/// KVIKIO_TYPE_INT64.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_type_description(
    array: *const kvikio_array,
    out: *mut *const c_char,
) -> kvikio_status {
    boundary::produce(out, || {
        let kvikio_array { array, type_description, .. } = boundary::required(array, "array")?;
        let text = || c_string(&array.description().element.description(false).to_string());
        Ok(type_description.get_or_init(text).as_ptr())
    })
}

/// Gets the address of the array's fill value, which is one element. It lasts until the array is
/// closed.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_fill_value(
    array: *const kvikio_array,
    out: *mut *const c_void,
) -> kvikio_status {
    boundary::produce(out, || {
        Ok(boundary::required(array, "array")?.as_opened.fill.as_ptr().cast())
    })
}

unsafe fn block_shape_of(array: &Description, given: *const u64) -> Result<&[u64]> {
    if given.is_null() {
        Ok(&array.shard_shape)
    } else {
        boundary::array(given, array.shape.len(), "block_shape")
    }
}

/// Gets the number of blocks of a given shape that cover the array. `block_shape` has an entry for
/// each dimension, and NULL means the shard shape.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_block_count(
    array: *const kvikio_array,
    block_shape: *const u64,
    out: *mut u64,
) -> kvikio_status {
    boundary::produce(out, || {
        let array = &borrow_array(array)?.description();
        array.block_count(block_shape_of(array, block_shape)?)
    })
}

/// Gets the start and the counts of one of the blocks that kvikio_array_block_count counts. Blocks
/// are numbered in C order, and are clipped at the array's edges. Both outputs get an entry for
/// each dimension, and can be used in a kvikio_selection.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_block(
    array: *const kvikio_array,
    block_shape: *const u64,
    index: u64,
    start: *mut u64,
    count: *mut u64,
) -> kvikio_status {
    guard(|| {
        let array = &borrow_array(array)?.description();
        let (starts, counts) = array.block(block_shape_of(array, block_shape)?, index)?;
        if !starts.is_empty() {
            boundary::not_null(start, "start").and(boundary::not_null(count, "count"))?;
        }
        boundary::store_all(start, starts.into_iter());
        boundary::store_all(count, counts.into_iter());
        Ok(())
    })
}
