//! Reading and writing many ranges as one request.

use std::ffi::{c_char, c_void};

use smallvec::SmallVec;

use super::boundary;
use super::file::{file_options, kvikio_file, kvikio_file_options};
use super::future::{self, kvikio_future};
use super::status::kvikio_status;
use super::transfer::{io_options, kvikio_io_options, note_refusal};
use crate::engine::{BatchBuilder, MAX_ITEMS, submit_batch};
use crate::error::{Error, Result};
use crate::storage::{Direction, Piece};

/// The most items in one batch.
pub const KVIKIO_MAX_BATCH_ITEMS: usize = 33554432;

const _: () = assert!(KVIKIO_MAX_BATCH_ITEMS == MAX_ITEMS);

/// One item of a batch of open files.
#[repr(C)]
pub struct kvikio_range {
    pub file: *mut kvikio_file,
    /// Host or device memory.
    pub buffer: *mut c_void,
    pub size: u64,
    /// The offset in the file.
    pub offset: u64,
}

/// One item of a batch whose files the library opens.
#[repr(C)]
pub struct kvikio_path_range {
    pub path: *const c_char,
    /// Host or device memory.
    pub buffer: *mut c_void,
    pub size: u64,
    /// The offset in the file.
    pub offset: u64,
}

const _: () = assert!(size_of::<kvikio_range>() == 32 && size_of::<kvikio_path_range>() == 32);

fn piece(buffer: *mut c_void, size: u64, offset: u64) -> Piece {
    Piece { offset, address: buffer as usize, size: size as usize }
}

fn in_item(index: usize) -> impl Fn(Error) -> Error {
    move |error| error.during(format!("item {index}"))
}

unsafe fn submit(
    direction: Direction,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
    fill: impl FnOnce() -> Result<BatchBuilder>,
) -> kvikio_status {
    boundary::produce_handle(out, || {
        submit_batch(direction, io_options(options)?, fill).map(kvikio_future)
    })
}

/// Starts a batch of open files.
unsafe fn submit_for_files(
    direction: Direction,
    (ranges, count): (*const kvikio_range, usize),
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    // The builder refuses a count past the limit.
    let ranges = boundary::array(ranges, if count <= MAX_ITEMS { count } else { 0 }, "ranges");
    let runs = || ranges.as_deref().unwrap_or_default().chunk_by(|one, next| one.file == next.file);
    // Take the references first, since another thread may free a handle during the call.
    let file_of = |run: &[kvikio_range]| Some(boundary::optional(run[0].file)?.0.clone());
    let files: SmallVec<[_; 4]> = runs().map(file_of).collect();
    let fill = || {
        let mut batch = BatchBuilder::of_files(direction, count)?;
        ranges.clone()?;
        let mut index = 0;
        for (run, file) in runs().zip(&files) {
            let file = file.as_ref().ok_or_else(|| in_item(index)(boundary::null_error("file")))?;
            for range in run {
                batch.add_file(file, piece(range.buffer, range.size, range.offset))?;
            }
            index += run.len();
        }
        Ok(batch)
    };
    note_refusal(submit(direction, options, out, fill), direction, files.iter().flatten())
}

unsafe fn of_paths(
    direction: Direction,
    ranges: *const kvikio_path_range,
    count: usize,
    mode: &str,
    options: *const kvikio_file_options,
) -> Result<BatchBuilder> {
    let mut batch = BatchBuilder::of_paths(direction, count, mode, &file_options(options)?)?;
    for (index, range) in boundary::array(ranges, count, "ranges")?.iter().enumerate() {
        let path = boundary::path(range.path, "path").map_err(in_item(index))?;
        batch.add_path(path, piece(range.buffer, range.size, range.offset))?;
    }
    Ok(batch)
}

/// Starts reading many ranges of open files as one request, and gets its future. The items run in
/// any order, in the context of the first item's file. `ranges` is copied, and each buffer belongs
/// to the request until its item has finished.
///
/// If an item is invalid, or two buffers overlap, this call fails and nothing is read. Otherwise
/// each item has the result that kvikio_file_read would give: see kvikio_future_item. A wait on the
/// future gives the sum of the counts, and the error of the first item that failed.
///
/// Errors: CUDA. The future reports the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_read_batch(
    ranges: *const kvikio_range,
    count: usize,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    submit_for_files(Direction::Read, (ranges, count), options, out)
}

/// Starts writing many ranges of open files as one request, and gets its future. The rules of
/// kvikio_read_batch apply, except that buffers may overlap. Ranges of one file must not overlap,
/// and no file may be open for appending.
///
/// Errors: CUDA. The future reports the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_write_batch(
    ranges: *const kvikio_range,
    count: usize,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    submit_for_files(Direction::Write, (ranges, count), options, out)
}

/// Starts a batch like kvikio_read_batch, for files that the library opens and closes. The workers
/// keep a few files open at a time. A file that cannot be opened fails only its own items. The
/// paths are copied.
///
/// Errors: CUDA. The future reports the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_read_path_batch(
    ranges: *const kvikio_path_range,
    count: usize,
    file_options: *const kvikio_file_options,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    submit(Direction::Read, options, out, || {
        of_paths(Direction::Read, ranges, count, "r", file_options)
    })
}

/// Starts a batch like kvikio_write_batch, for files that the library opens and closes. The rules
/// of kvikio_read_path_batch apply. Each file is opened once, with `mode`, and its items finish
/// together when it has been closed. With KVIKIO_OPEN_ATOMIC, the file is then published if all its
/// items have succeeded, and otherwise left unchanged. Wait for the future, because nothing else
/// reports a failure.
///
/// Errors: CUDA. The future reports the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_write_path_batch(
    ranges: *const kvikio_path_range,
    count: usize,
    mode: *const c_char,
    file_options: *const kvikio_file_options,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    let fill =
        || of_paths(Direction::Write, ranges, count, boundary::text(mode, "mode")?, file_options);
    submit(Direction::Write, options, out, fill)
}

/// Returns the status of one item of a batch. `done`, unless NULL, gets the item's count. Does not
/// wait: returns KVIKIO_NOT_READY until the item has finished.
///
/// Errors: the request's errors, CANCELLED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_item(
    future: *const kvikio_future,
    index: usize,
    done: *mut usize,
) -> kvikio_status {
    future::deliver_if_ready(done, || future::borrow(future)?.item(index))
}

/// Waits for items of a batch to finish, and gets the indices that no earlier call has returned.
/// Stores up to `capacity` indices, and their number in `out`. The number is 0 once every item has
/// been returned. Returns KVIKIO_NOT_READY after `timeout_ns` nanoseconds.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_collect_items(
    future: *mut kvikio_future,
    timeout_ns: i64,
    indices: *mut usize,
    capacity: usize,
    out: *mut usize,
) -> kvikio_status {
    future::produce_if_ready(out, 0, || {
        boundary::not_null(indices, "indices")?;
        if capacity == 0 {
            return Err(Error::invalid("the argument `capacity` is 0"));
        }
        let found =
            future::borrow(future)?.collect_items(capacity, future::duration(timeout_ns))?;
        Ok(found.map(|items| boundary::store_all(indices, items.into_iter().map(|at| at as usize))))
    })
}
