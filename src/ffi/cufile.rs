//! cuFile's driver, properties and registered buffers.

use std::ffi::{c_char, c_void};

use super::boundary::{self, guard};
use super::context::{kvikio_context, or_default};
use super::file::{borrow, kvikio_file};
use super::status::kvikio_status;
use crate::cuda::cufile::{self, buffers, properties};
use crate::cuda::gds;
use crate::error::Error;

/// Gets libcufile's version, as 1000 * major + 10 * minor. Loads libcufile, in any compat mode.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_cufile_version(out: *mut i32) -> kvikio_status {
    boundary::produce(out, cufile::version)
}

/// Opens cuFile's driver, in any compat mode, unless it is open. The driver is never closed.
///
/// Errors: CUFILE.
#[unsafe(no_mangle)]
pub extern "C" fn kvikio_cufile_open() -> kvikio_status {
    guard(cufile::open)
}

/// Returns KVIKIO_OK if this machine has GPUDirect Storage, and otherwise fails with the reason.
/// Opens cuFile's driver only if every other check has passed.
///
/// Errors: CUFILE.
#[unsafe(no_mangle)]
pub extern "C" fn kvikio_cufile_check_gds() -> kvikio_status {
    guard(|| gds::confirmed().map(drop))
}

/// Gets the file's CUfileHandle_t, which lasts until the file is closed or published. Fails with
/// KVIKIO_ERROR_UNAVAILABLE unless the file's route is KVIKIO_ROUTE_CUFILE.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_cufile_handle(
    file: *const kvikio_file,
    out: *mut *mut c_void,
) -> kvikio_status {
    boundary::produce(out, || {
        borrow(file)?.route(|route| {
            let missing = || format!("the file has no cuFile handle, since it uses {route}");
            Ok(route.cufile.as_ref().ok_or_else(|| Error::unavailable(missing()))?.raw() as _)
        })?
    })
}

/// Returns the name of the cuFile property at `index`, or NULL past the last. The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn kvikio_cufile_property_name(index: usize) -> *const c_char {
    boundary::name_or_null(properties::names().nth(index))
}

/// Gets a property of cuFile's driver. Sizes are in bytes. Opens the driver, in any compat mode.
///
/// Errors: CUFILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_cufile_get_property(
    name: *const c_char,
    out: *mut u64,
) -> kvikio_status {
    boundary::produce(out, || properties::get(boundary::text(name, "name")?))
}

/// Sets a property of cuFile's driver. `name` is poll_mode, poll_threshold, max_direct_io_size,
/// max_device_cache_size or max_pinned_memory_size. Call this before any other use of cuFile:
/// cuFile 1.14 and later refuse changes once the driver is open.
///
/// Errors: CUFILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_cufile_set_property(
    name: *const c_char,
    value: u64,
) -> kvikio_status {
    guard(|| properties::set(boundary::text(name, "name")?, value))
}

/// Registers device memory that will be used often, so that GDS can reach it without a copy.
/// `flags` go to cuFileBufRegister. Does nothing if the context's compat mode avoids cuFile.
///
/// Errors: CUFILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_cufile_register_buffer(
    context: *const kvikio_context,
    buffer: *const c_void,
    size: usize,
    flags: i32,
) -> kvikio_status {
    guard(|| or_default(context)?.register_buffer(buffer as usize, size, flags))
}

/// Undoes kvikio_cufile_register_buffer. Call this before freeing the memory. Does nothing for a
/// buffer that is not registered.
///
/// Errors: CUFILE.
#[unsafe(no_mangle)]
pub extern "C" fn kvikio_cufile_deregister_buffer(buffer: *const c_void) -> kvikio_status {
    guard(|| buffers::deregister(buffer as usize))
}
