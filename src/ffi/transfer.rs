//! Reading and writing one range of a file.

use std::ffi::c_void;
use std::sync::Arc;

use super::boundary;
use super::extensible;
use super::file::{borrow, kvikio_file};
use super::future::kvikio_future;
use super::status::{KVIKIO_OK, kvikio_status, last_message};
use crate::engine::{File, Future, IoOptions, RequestOrder};
use crate::error::{Error, Result};
use crate::storage::{Direction, Piece};

// These share no bit with the KVIKIO_OPEN_ flags, so that a flag in the wrong options is refused.

/// Do not wait for earlier work on the default stream. Use this if no such work uses the buffer.
pub const KVIKIO_IO_UNORDERED: u64 = 0x10000;
/// Order the request on the options' `stream`, instead of after the default stream. The request
/// starts after earlier work on the stream, and later work waits for the request, whether it
/// succeeds or fails. A stream without this flag is refused, and so is this flag with
/// KVIKIO_IO_UNORDERED.
///
/// After a read on a stream has failed, writes on that stream fail too, until a wait or a poll has
/// returned the read's failure.
///
/// If the stream is being captured, the request goes into the graph, and runs at each replay. Keep
/// the buffer valid, and the files open, for as long as the graph may run. Calls on the future and
/// the files see only replays that have begun, so wait for the stream first. If a replay failed and
/// no wait has reported that, kvikio_future_wait returns the earliest such error. Otherwise it
/// returns the latest replay's result.
pub const KVIKIO_IO_ON_STREAM: u64 = 0x20000;

/// For a write: copy the memory first, and write the copy in the background. The memory is free when
/// the call returns. With KVIKIO_IO_ON_STREAM, later work on the stream waits only for the copy.
///
/// The call waits if the settings SNAPSHOT_BUDGET and SNAPSHOT_DEVICE_BUDGET have no room left. A
/// write that is larger than both, captured in a graph or indirect makes no copy: its stream, or else
/// its call, waits for the write itself.
///
/// A handle's snapshots are written in order, and its other requests for the same bytes wait for them
/// in the call. A sync, a publish, a close and the exit wait for them too, and report their failures.
pub const KVIKIO_IO_SNAPSHOT: u64 = 0x40000;

/// Options for one request.
#[repr(C)]
pub struct kvikio_io_options {
    /// Set this to sizeof(kvikio_io_options).
    pub struct_size: usize,
    /// KVIKIO_IO_ flags.
    pub flags: u64,
    /// The most bytes in each task that the request is split into. The default is the setting
    /// TASK_SIZE.
    pub task_size: usize,
    /// With KVIKIO_IO_ON_STREAM: a CUstream or a cudaStream_t. NULL is the legacy default stream,
    /// however the caller was compiled. Pass cudaStreamPerThread for the per-thread one.
    pub stream: *mut c_void,
    /// Replaces the setting GDS_THRESHOLD for this request. For no threshold, give 1.
    pub gds_threshold: usize,
}

extensible::sizes!(kvikio_io_options: 40);

/// Checks and converts a `kvikio_io_options`. NULL gives the defaults.
pub(super) unsafe fn io_options(options: *const kvikio_io_options) -> Result<IoOptions> {
    let given = extensible::read(options)?;
    boundary::check_flags(
        given.flags,
        KVIKIO_IO_UNORDERED | KVIKIO_IO_ON_STREAM | KVIKIO_IO_SNAPSHOT,
        "KVIKIO_IO_",
    )?;
    let order = match given.flags & !KVIKIO_IO_SNAPSHOT {
        KVIKIO_IO_ON_STREAM => RequestOrder::OnStream(given.stream as usize),
        flags if flags & KVIKIO_IO_ON_STREAM != 0 => {
            return Err(Error::invalid("a request on a stream cannot be unordered"));
        }
        _ if !given.stream.is_null() => {
            return Err(Error::invalid("the options name a stream")
                .with_remedy("also set KVIKIO_IO_ON_STREAM"));
        }
        KVIKIO_IO_UNORDERED => RequestOrder::Unordered,
        _ => RequestOrder::AfterDefaultStream,
    };
    let [task_size, gds_threshold] =
        [given.task_size, given.gds_threshold].map(|size| (size != 0).then_some(size));
    Ok(IoOptions {
        task_size,
        gds_threshold,
        order,
        is_snapshot: given.flags & KVIKIO_IO_SNAPSHOT != 0,
    })
}

/// Runs the body of an export that starts a request on one file.
pub(super) unsafe fn start_request(
    file: *mut kvikio_file,
    direction: Direction,
    out: *mut *mut kvikio_future,
    start: impl FnOnce(&Arc<File>) -> Result<Future>,
) -> kvikio_status {
    // Another thread may free the handle meanwhile.
    let file = borrow(file);
    let start = || start(file.as_ref().map_err(Error::clone)?).map(kvikio_future);
    note_refusal(boundary::produce_handle(out, start), direction, file.iter())
}

/// Tells the files if the call has failed, as a refused write forbids publishing. Returns `status`.
pub(super) fn note_refusal<'a>(
    status: kvikio_status,
    direction: Direction,
    files: impl Iterator<Item = &'a Arc<File>>,
) -> kvikio_status {
    if status != KVIKIO_OK {
        let error = Error::invalid(last_message());
        files.for_each(|file| file.note_refusal(direction, &error));
    }
    status
}

unsafe fn submit(
    file: *mut kvikio_file,
    direction: Direction,
    whole: Piece,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    start_request(file, direction, out, |file| file.submit(direction, whole, io_options(options)?))
}

/// Reads `size` bytes at `offset` into host or device memory, in parallel, and waits.
///
/// `done`, unless NULL, gets the number of bytes read, counted from the start of the buffer, on
/// failure too. On success the count is less than `size` only at the end of the file.
///
/// Errors: storage errors, CUDA, CUFILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_read(
    file: *mut kvikio_file,
    buffer: *mut c_void,
    size: usize,
    offset: u64,
    done: *mut usize,
) -> kvikio_status {
    let whole = Piece { offset, address: buffer as usize, size };
    boundary::produce_count(done, || Ok(borrow(file)?.transfer(Direction::Read, whole)))
}

/// Writes `size` bytes from host or device memory at `offset`, in parallel, and waits.
///
/// `done`, unless NULL, gets `size` on success. On failure it gets the number of leading bytes that
/// were written; the rest of the range may then hold old bytes, new bytes or zeros.
///
/// Errors: storage errors, CUDA, CUFILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_write(
    file: *mut kvikio_file,
    buffer: *const c_void,
    size: usize,
    offset: u64,
    done: *mut usize,
) -> kvikio_status {
    let whole = Piece { offset, address: buffer as usize, size };
    boundary::produce_count(done, || Ok(borrow(file)?.transfer(Direction::Write, whole)))
}

/// Starts a read like kvikio_file_read, and gets its future. The buffer belongs to the request
/// until the request completes.
///
/// An invalid argument fails this call, and an I/O failure is kept in the future. A request smaller
/// than the setting GDS_THRESHOLD usually runs before this call returns.
///
/// Errors: CUDA. The future reports the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_pread(
    file: *mut kvikio_file,
    buffer: *mut c_void,
    size: usize,
    offset: u64,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    let whole = Piece { offset, address: buffer as usize, size };
    submit(file, Direction::Read, whole, options, out)
}

/// Starts a write like kvikio_file_write, and gets its future. The rules of kvikio_file_pread
/// apply.
///
/// Errors: CUDA. The future reports the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_pwrite(
    file: *mut kvikio_file,
    buffer: *const c_void,
    size: usize,
    offset: u64,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    let whole = Piece { offset, address: buffer as usize, size };
    submit(file, Direction::Write, whole, options, out)
}
