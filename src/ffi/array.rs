use std::ffi::{CString, c_char};
use std::ptr;
use std::sync::{Arc, OnceLock};

use super::boundary::{self, guard};
use super::extensible;
use super::file::{file_options, kvikio_file_options};
use super::status::kvikio_status;
use crate::array::{Array, Description, Format, MOST_RANK};
use crate::error::{Error, Result};

/// An open array, in Zarr or HDF5. Its dimensions are in C order: the last varies fastest.
pub struct kvikio_array {
    array: Arc<Array>,
    dimension_names: Vec<CString>,
    attributes: OnceLock<CString>,
}

/// The most dimensions of an array.
pub const KVIKIO_MAX_ARRAY_RANK: usize = 32;

/// Zarr v3.
pub const KVIKIO_FORMAT_ZARR: i32 = 1;
/// Zarr v2, which can only be read.
pub const KVIKIO_FORMAT_ZARR_V2: i32 = 2;
/// HDF5, which NetCDF-4 files are too.
pub const KVIKIO_FORMAT_HDF5: i32 = 3;
/// NetCDF-4: an HDF5 file with shared dimensions.
pub const KVIKIO_FORMAT_NETCDF4: i32 = 4;

const _: () = assert!(
    KVIKIO_MAX_ARRAY_RANK == MOST_RANK
        && Format::Zarr3 as i32 == KVIKIO_FORMAT_ZARR
        && Format::Zarr2 as i32 == KVIKIO_FORMAT_ZARR_V2
        && Format::Hdf5 as i32 == KVIKIO_FORMAT_HDF5
        && Format::NetCdf4 as i32 == KVIKIO_FORMAT_NETCDF4
);

/// What an array is. Each shape has `rank` entries.
#[repr(C)]
pub struct kvikio_array_info {
    /// sizeof(kvikio_array_info). The caller sets it.
    pub struct_size: usize,
    /// A KVIKIO_FORMAT_ constant.
    pub format: i32,
    /// A KVIKIO_TYPE_ constant.
    pub element_type: i32,
    /// In bytes.
    pub element_size: usize,
    /// 0 for a scalar.
    pub rank: usize,
    /// The number of elements in each dimension.
    pub shape: [u64; KVIKIO_MAX_ARRAY_RANK],
    /// What is compressed together. Without chunks it is the shape, with 1 for 0.
    pub chunk_shape: [u64; KVIKIO_MAX_ARRAY_RANK],
    /// What is written together. Without shards it is the chunk shape.
    pub shard_shape: [u64; KVIKIO_MAX_ARRAY_RANK],
    /// What an element holds until it is written, in the first `element_size` bytes.
    pub fill_value: [u8; 16],
    /// 1 if its numbers are stored with their highest byte first, and else 0.
    pub is_big_endian: i32,
    /// 0.
    pub reserved: i32,
}

extensible::sizes!(kvikio_array_info: 824);

/// Text from a file may have a NUL, at which it ends.
pub(super) fn c_string(text: &str) -> CString {
    CString::new(text.split('\0').next().unwrap_or_default()).unwrap_or_default()
}

impl kvikio_array {
    pub(super) fn of(array: Array) -> Self {
        let dimension_names =
            array.description.dimension_names.iter().map(|name| c_string(name)).collect();
        Self { array: Arc::new(array), dimension_names, attributes: OnceLock::new() }
    }
}

/// A reference of the call's own, since another thread may close the array while the call waits.
pub(super) unsafe fn borrow_array(array: *const kvikio_array) -> Result<Arc<Array>> {
    unsafe { boundary::required(array, "array") }.map(|handle| handle.array.clone())
}

/// NULL stands for the root.
pub(super) unsafe fn node_name<'a>(name: *const c_char) -> Result<&'a str> {
    if name.is_null() { Ok("") } else { unsafe { boundary::text(name, "name") } }
}

/// Opens an array: a Zarr folder or URL, or a dataset in an HDF5 or NetCDF-4 file. `mode` is r or r+.
///
/// `name` is the array's path in its group, such as "run/air"; NULL stands for the root. The options'
/// only flag is KVIKIO_OPEN_SPARSE. Damaged metadata gives KVIKIO_ERROR_DAMAGED, and an unsupported
/// type or codec KVIKIO_ERROR_UNAVAILABLE. In mode r, an HDF5 file stays locked against writers until
/// the close.
///
/// Errors: those of storage, DAMAGED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_open(
    path_or_url: *const c_char,
    name: *const c_char,
    mode: *const c_char,
    options: *const kvikio_file_options,
    out: *mut *mut kvikio_array,
) -> kvikio_status {
    unsafe {
        boundary::produce_handle(out, || {
            let (path, mode) =
                (boundary::path(path_or_url, "path_or_url")?, boundary::text(mode, "mode")?);
            Array::open(path, node_name(name)?, mode, &file_options(options)?).map(kvikio_array::of)
        })
    }
}

/// Waits for the array's requests, and frees it. It fails if a write has failed that no wait has
/// reported, and the array is freed even then.
///
/// Errors: those of a write.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_close(array: *mut kvikio_array) -> kvikio_status {
    guard(|| {
        // Callbacks may use the handle until then.
        let closed = unsafe { borrow_array(array) }.map_or(Ok(()), |array| array.close());
        drop(unsafe { boundary::consume_handle(array) });
        closed
    })
}

/// Waits for the writes so far, and makes them durable. For Zarr, that syncs the whole file system.
///
/// Errors: those of a write.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_sync(array: *mut kvikio_array) -> kvikio_status {
    guard(|| unsafe { borrow_array(array) }?.sync())
}

/// Describes the array as it was at the open.
///
/// Errors: only the common ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_get_info(
    array: *const kvikio_array,
    out: *mut kvikio_array_info,
) -> kvikio_status {
    let padded = |shape: &[u64]| std::array::from_fn(|at| shape.get(at).copied().unwrap_or(0));
    unsafe {
        extensible::fill(out, || {
            let found: &Description = &borrow_array(array)?.description;
            Ok(kvikio_array_info {
                struct_size: 0,
                format: found.format as i32,
                element_type: found.element as i32,
                element_size: found.element.size(),
                rank: found.shape.len(),
                shape: padded(&found.shape),
                chunk_shape: padded(&found.chunk_shape),
                shard_shape: padded(&found.shard_shape),
                fill_value: found.fill.0,
                is_big_endian: found.is_big_endian.into(),
                reserved: 0,
            })
        })
    }
}

/// The name of one dimension, which is empty if it has none. The text is the array's.
///
/// Errors: only the common ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_dimension_name(
    array: *const kvikio_array,
    dimension: usize,
    out: *mut *const c_char,
) -> kvikio_status {
    unsafe {
        boundary::produce(out, ptr::null(), || {
            let names = &boundary::required(array, "array")?.dimension_names;
            let missing = || {
                Error::invalid(format!("there is no dimension {dimension} among {}", names.len()))
            };
            Ok(names.get(dimension).ok_or_else(missing)?.as_ptr())
        })
    }
}

/// The attributes, as a JSON object. The text is the array's. "NaN", "Infinity" and "-Infinity" stand
/// for those numbers, and HDF5 attributes that JSON has no form for are left out.
///
/// Errors: only the common ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_attributes(
    array: *const kvikio_array,
    out: *mut *const c_char,
) -> kvikio_status {
    unsafe {
        boundary::produce(out, ptr::null(), || {
            let kvikio_array { array, attributes, .. } = boundary::required(array, "array")?;
            Ok(attributes.get_or_init(|| c_string(array.description.attributes.text())).as_ptr())
        })
    }
}

unsafe fn block_shape_of(array: &Description, given: *const u64) -> Result<&[u64]> {
    if given.is_null() {
        Ok(&array.shard_shape)
    } else {
        unsafe { boundary::array(given, array.shape.len(), "block_shape") }
    }
}

/// How many blocks of a shape cover the array. `block_shape` has an entry for each dimension,
/// and NULL stands for the shard shape.
///
/// Errors: only the common ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_block_count(
    array: *const kvikio_array,
    block_shape: *const u64,
    out: *mut u64,
) -> kvikio_status {
    unsafe {
        boundary::produce(out, 0, || {
            let array = &borrow_array(array)?.description;
            array.block_count(block_shape_of(array, block_shape)?)
        })
    }
}

/// One of those blocks, in C order: where it starts, and its counts as the array's edges clip them.
/// Both outputs get an entry for each dimension, and suit a kvikio_selection.
///
/// Errors: only the common ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_block(
    array: *const kvikio_array,
    block_shape: *const u64,
    index: u64,
    start: *mut u64,
    count: *mut u64,
) -> kvikio_status {
    guard(|| unsafe {
        let array = &borrow_array(array)?.description;
        let (starts, counts) = array.block(block_shape_of(array, block_shape)?, index)?;
        if !starts.is_empty() {
            boundary::not_null(start, "start").and(boundary::not_null(count, "count"))?;
        }
        boundary::store_all(start, starts.into_iter());
        boundary::store_all(count, counts.into_iter());
        Ok(())
    })
}
