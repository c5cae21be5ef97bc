//! Mapping files into memory.

use std::ffi::c_void;
use std::ptr;

use super::boundary::{self, guard};
use super::device::{KVIKIO_DEVICE_CURRENT, context_of};
use super::extensible;
use super::file::{borrow, kvikio_file};
use super::status::kvikio_status;

/// Read the range from the disk at once.
pub const KVIKIO_MAP_POPULATE: u64 = 0x2000000;
/// Pin the range, and register it with the current device now, as the setting MMAP_REGISTER would
/// at the first read to a device. If that fails, the call fails, but the file stays mapped.
pub const KVIKIO_MAP_REGISTER: u64 = 0x4000000;

/// Options for mapping a file.
#[repr(C)]
pub struct kvikio_map_options {
    /// Set this to sizeof(kvikio_map_options).
    pub struct_size: usize,
    /// KVIKIO_MAP_ flags.
    pub flags: u64,
}

extensible::sizes!(kvikio_map_options: 16);

/// Maps a range of a readable file, until the file is closed or published. A file can be mapped
/// only once. A `size` of 0 means the rest of the file. `address`, unless NULL, gets the address at
/// which the range can be read.
///
/// Once the mapping is registered, and until the file changes, a single read from the range to
/// device memory is one copy from the page cache, with no work for the CPU. Closing the file then
/// waits for all running kernels. If the file shrinks, the library's reads are safe, but the
/// caller's own reads through `address` get SIGBUS.
///
/// Errors: storage errors, CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_map(
    file: *mut kvikio_file,
    offset: u64,
    size: usize,
    options: *const kvikio_map_options,
    address: *mut *const c_void,
) -> kvikio_status {
    guard(|| {
        boundary::store(address, ptr::null());
        let (file, flags) = (borrow(file)?, extensible::read(options)?.flags);
        boundary::check_flags(flags, KVIKIO_MAP_POPULATE | KVIKIO_MAP_REGISTER, "KVIKIO_MAP_")?;
        boundary::store(address, file.map(offset, size, flags & KVIKIO_MAP_POPULATE != 0)? as _);
        match flags & KVIKIO_MAP_REGISTER {
            0 => Ok(()),
            _ => file.register_mapping(context_of(KVIKIO_DEVICE_CURRENT)?),
        }
    })
}
