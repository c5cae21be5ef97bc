//! Requests on a stream whose range is read when the stream reaches them.

use std::ffi::c_void;

use super::boundary;
use super::file::kvikio_file;
use super::future::kvikio_future;
use super::status::kvikio_status;
use super::transfer::{io_options, kvikio_io_options, start_request};
use crate::cuda::{Location, MemoryKind};
use crate::engine::IndirectArguments;
use crate::error::Error;
use crate::storage::Direction;

/// The addresses at which a request on a stream reads its range, and stores its result. All four
/// must point to host memory, and stay valid until the request completes. The types are those of
/// cuFileReadAsync's arguments.
#[repr(C)]
pub struct kvikio_indirect_range {
    /// The number of bytes.
    pub size: *const usize,
    /// The offset in the file.
    pub offset: *const i64,
    /// The offset from the start of the buffer.
    pub buffer_offset: *const i64,
    /// Gets the count, or a negated errno, before the stream continues.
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
    let on_host = |address: usize, name: &str| match Location::of(address, 0)?.kind {
        MemoryKind::Device => Err(Error::invalid(format!("`{name}` is device memory"))),
        _ => boundary::not_null(address as *const u8, name).map(|()| address),
    };
    start_request(file, direction, out, |file| {
        let range = boundary::required(range, "range")?;
        let arguments = IndirectArguments {
            size: on_host(range.size as usize, "size")?,
            offset: on_host(range.offset as usize, "offset")?,
            buffer_offset: on_host(range.buffer_offset as usize, "buffer_offset")?,
            result: on_host(range.result as usize, "result")?,
        };
        file.submit_indirect(direction, buffer, arguments, io_options(options)?)
    })
}

/// Queues a read on a stream, whose size and offsets are read when the stream reaches it. Earlier
/// work on the stream may therefore set them, and each replay of a graph reads them again. The
/// options must have KVIKIO_IO_ON_STREAM, and the rules of kvikio_file_pread apply. The read never
/// uses cuFile.
///
/// Errors: CUDA. The future reports the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_pread_indirect(
    file: *mut kvikio_file,
    buffer: *mut c_void,
    range: *const kvikio_indirect_range,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    submit(file, Direction::Read, buffer as usize, range, options, out)
}

/// Queues a write on a stream, whose size and offsets are read when the stream reaches it. The
/// rules of kvikio_file_pread_indirect apply.
///
/// Errors: CUDA. The future reports the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_pwrite_indirect(
    file: *mut kvikio_file,
    buffer: *const c_void,
    range: *const kvikio_indirect_range,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    submit(file, Direction::Write, buffer as usize, range, options, out)
}
