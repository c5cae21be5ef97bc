use std::ffi::{c_char, c_void};

use smallvec::SmallVec;

use super::boundary;
use super::file::{file_options, kvikio_file, kvikio_file_options};
use super::future::{self, kvikio_future};
use super::status::kvikio_status;
use super::transfer::{io_options, kvikio_io_options, note_refusal};
use crate::engine::{BatchBuilder, MOST_ITEMS, submit_batch};
use crate::error::{Error, Result};
use crate::storage::{Direction, Piece};

/// The most items in one batch.
pub const KVIKIO_MAX_BATCH_ITEMS: usize = 33554432;

const _: () = assert!(KVIKIO_MAX_BATCH_ITEMS == MOST_ITEMS);

/// One item of a batch.
#[repr(C)]
pub struct kvikio_range {
    pub file: *mut kvikio_file,
    /// Host or device memory.
    pub buffer: *mut c_void,
    pub size: u64,
    /// In the file.
    pub offset: u64,
}

/// One item of a batch whose files the library opens.
#[repr(C)]
pub struct kvikio_path_range {
    pub path: *const c_char,
    /// Host or device memory.
    pub buffer: *mut c_void,
    pub size: u64,
    /// In the file.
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
    unsafe {
        boundary::produce_handle(out, || {
            submit_batch(direction, io_options(options)?, fill).map(kvikio_future)
        })
    }
}

/// Starts a batch of open files.
unsafe fn submit_for_files(
    direction: Direction,
    (ranges, count): (*const kvikio_range, usize),
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    // The builder refuses a count past the limit.
    let ranges =
        unsafe { boundary::array(ranges, if count <= MOST_ITEMS { count } else { 0 }, "ranges") };
    let runs = || ranges.as_deref().unwrap_or_default().chunk_by(|one, next| one.file == next.file);
    // References come first, since another thread may free a handle while the call goes on.
    let file_of =
        |run: &[kvikio_range]| Some(unsafe { boundary::optional(run[0].file) }?.0.clone());
    let files: SmallVec<[_; 4]> = runs().map(file_of).collect();
    let fill = || {
        let mut batch = BatchBuilder::of_files(direction, count)?;
        ranges.clone()?;
        let items =
            runs().zip(&files).flat_map(|(run, file)| run.iter().map(move |range| (range, file)));
        for (index, (range, file)) in items.enumerate() {
            let file = file.as_ref().ok_or_else(|| in_item(index)(boundary::is_null("file")))?;
            batch.add_file(file, piece(range.buffer, range.size, range.offset))?;
        }
        Ok(batch)
    };
    note_refusal(
        unsafe { submit(direction, options, out, fill) },
        direction,
        files.iter().flatten(),
    )
}

unsafe fn of_paths(
    direction: Direction,
    ranges: *const kvikio_path_range,
    count: usize,
    mode: &str,
    options: *const kvikio_file_options,
) -> Result<BatchBuilder> {
    let mut batch =
        BatchBuilder::of_paths(direction, count, mode, &unsafe { file_options(options) }?)?;
    for (index, range) in unsafe { boundary::array(ranges, count, "ranges") }?.iter().enumerate() {
        let path = unsafe { boundary::path(range.path, "path") }.map_err(in_item(index))?;
        batch.add_path(path, piece(range.buffer, range.size, range.offset))?;
    }
    Ok(batch)
}

/// Starts reading all the ranges, in no order, as one request in the context of the first one's
/// file. The array is copied; the buffers belong to the request until their items finish.
///
/// A wrong item, or two whose buffers overlap, fail this call, and nothing is read. Otherwise each
/// item has the result that kvikio_file_read would have given it: see kvikio_future_item. The
/// future gives the sum of the counts, and the failure of the first item that has one.
///
/// Errors: CUDA. The rest come through the future.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_read_batch(
    ranges: *const kvikio_range,
    count: usize,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    unsafe { submit_for_files(Direction::Read, (ranges, count), options, out) }
}

/// Starts writing, as kvikio_read_batch starts reading. Buffers may overlap. Ranges of one file may
/// not, and a file must not be open for appending.
///
/// Errors: CUDA. The rest come through the future.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_write_batch(
    ranges: *const kvikio_range,
    count: usize,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    unsafe { submit_for_files(Direction::Write, (ranges, count), options, out) }
}

/// As kvikio_read_batch, for files that the workers open, a few at a time, and close again. One
/// that cannot be opened fails only its own items. The paths are copied.
///
/// Errors: CUDA. The rest come through the future.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_read_path_batch(
    ranges: *const kvikio_path_range,
    count: usize,
    file_options: *const kvikio_file_options,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    unsafe {
        submit(Direction::Read, options, out, || {
            of_paths(Direction::Read, ranges, count, "r", file_options)
        })
    }
}

/// As kvikio_read_path_batch, for writing. Each file is opened once, with `mode`, and its items
/// finish together when it has been closed. With KVIKIO_OPEN_ATOMIC it is then published, or left
/// as it was if one of its items has failed. Only the future reports a failure, so wait for it.
///
/// Errors: CUDA. The rest come through the future.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_write_path_batch(
    ranges: *const kvikio_path_range,
    count: usize,
    mode: *const c_char,
    file_options: *const kvikio_file_options,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    unsafe {
        let fill = || {
            of_paths(Direction::Write, ranges, count, boundary::text(mode, "mode")?, file_options)
        };
        submit(Direction::Write, options, out, fill)
    }
}

/// Returns the status of the batch's item at `index`, with its count in `done` unless that is NULL.
/// Does not wait: returns KVIKIO_NOT_READY until the item has finished.
///
/// Errors: the request's, or CANCELLED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_item(
    future: *const kvikio_future,
    index: usize,
    done: *mut usize,
) -> kvikio_status {
    unsafe { future::deliver_if_ready(done, || future::borrow(future)?.item(index)) }
}

/// Waits until some items of the batch have finished that no call has returned yet. Stores the
/// indices of up to `capacity` of them, and their number in `out`; that is 0 once all have been
/// returned. Returns KVIKIO_NOT_READY after `timeout_ns` nanoseconds.
///
/// Errors: only the common ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_collect_items(
    future: *mut kvikio_future,
    timeout_ns: i64,
    indices: *mut usize,
    capacity: usize,
    out: *mut usize,
) -> kvikio_status {
    let mut ready = false;
    let status = unsafe {
        boundary::produce(out, 0, || {
            boundary::not_null(indices, "indices")?;
            if capacity == 0 {
                return Err(Error::invalid("the argument `capacity` is 0"));
            }
            let found =
                future::borrow(future)?.collect_items(capacity, future::duration(timeout_ns))?;
            ready = found.is_some();
            Ok(boundary::store_all(
                indices,
                found.into_iter().flatten().map(|index| index as usize),
            ))
        })
    };
    future::not_ready_unless(ready, status)
}
