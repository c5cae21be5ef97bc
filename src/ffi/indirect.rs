use std::ffi::c_void;

use super::boundary;
use super::file::kvikio_file;
use super::future::kvikio_future;
use super::status::kvikio_status;
use super::transfer::{io_options, kvikio_io_options, start_on};
use crate::cuda::{Location, MemoryKind};
use crate::engine::IndirectArguments;
use crate::error::Error;
use crate::storage::Direction;

/// Where a request on a stream finds its range when the stream gets to it, and leaves its result. All
/// four are in host memory, and stay valid until it completes. They have the types of cuFileReadAsync's.
#[repr(C)]
pub struct kvikio_indirect_range {
    /// The number of bytes.
    pub size: *const usize,
    /// In the file.
    pub offset: *const i64,
    /// From the start of the buffer.
    pub buffer_offset: *const i64,
    /// Gets the count, or a negated errno, before the stream goes on.
    pub result: *mut i64,
}

const _: () = assert!(size_of::<kvikio_indirect_range>() == 32);

unsafe fn submit(
    file: *mut kvikio_file,
    direction: Direction,
    buffer: usize,
    range: *const kvikio_indirect_range,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    let place = |address: usize, name: &str| match Location::of(address, 0)?.kind {
        MemoryKind::Device => Err(Error::invalid(format!("`{name}` is device memory"))),
        _ => boundary::not_null(address as *const u8, name).map(|()| address),
    };
    unsafe {
        start_on(file, direction, out, |file| {
            let range = boundary::required(range, "range")?;
            let places = IndirectArguments {
                size: place(range.size as usize, "size")?,
                offset: place(range.offset as usize, "offset")?,
                buffer_offset: place(range.buffer_offset as usize, "buffer_offset")?,
                result: place(range.result as usize, "result")?,
            };
            file.submit_indirect(direction, buffer, places, io_options(options)?)
        })
    }
}

/// As kvikio_file_pread with KVIKIO_IO_ON_STREAM, which the options must have, for a range that earlier
/// work on the stream may set. In a graph, each replay reads it again. It never uses cuFile.
///
/// Errors: CUDA. The rest come through the future.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_pread_indirect(
    file: *mut kvikio_file,
    buffer: *mut c_void,
    range: *const kvikio_indirect_range,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    unsafe { submit(file, Direction::Read, buffer as usize, range, options, out) }
}

/// As kvikio_file_pread_indirect, for a write.
///
/// Errors: CUDA. The rest come through the future.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_pwrite_indirect(
    file: *mut kvikio_file,
    buffer: *const c_void,
    range: *const kvikio_indirect_range,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    unsafe { submit(file, Direction::Write, buffer as usize, range, options, out) }
}
