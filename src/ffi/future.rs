use std::ffi::c_void;
use std::time::Duration;

use super::boundary::{self, guard};
use super::status::{KVIKIO_NOT_READY, KVIKIO_OK, kvikio_status, remember};
use crate::engine::{Callback, Future, Outcome};
use crate::error::{Error, Native, Result};

/// A request that has been started. Once it completes, with success or failure, its buffer is no
/// longer touched.
pub struct kvikio_future(pub(super) Future);

/// A timeout that never passes. So does any other negative one.
pub const KVIKIO_FOREVER: i64 = -1;

/// Is told that a request, or the work on a stream, has completed.
pub type kvikio_callback = Option<unsafe extern "C" fn(user: *mut c_void)>;

/// A reference of the call's own, since a callback may free the handle during the call.
pub(super) unsafe fn borrow(future: *const kvikio_future) -> Result<Future> {
    unsafe { boundary::required(future, "future") }.map(|handle| handle.0.clone())
}

pub(super) fn duration(timeout_ns: i64) -> Duration {
    u64::try_from(timeout_ns).map_or(Duration::MAX, Duration::from_nanos)
}

pub(super) fn not_ready_unless(ready: bool, status: kvikio_status) -> kvikio_status {
    if ready || status != KVIKIO_OK {
        return status;
    }
    remember("the work has not completed yet", Native::None);
    KVIKIO_NOT_READY
}

/// Runs the body of an export that says whether some work has ended.
pub(super) fn query(has_ended: impl FnOnce() -> Result<bool>) -> kvikio_status {
    let mut ready = false;
    let status = guard(|| has_ended().map(|answer| ready = answer));
    not_ready_unless(ready, status)
}

/// As [`boundary::deliver`], for an outcome that may not be there yet.
pub(super) unsafe fn deliver_if_ready(
    done: *mut usize,
    outcome: impl FnOnce() -> Result<Option<Outcome>>,
) -> kvikio_status {
    let mut ready = false;
    let or_nothing = || {
        let outcome = outcome()?;
        ready = outcome.is_some();
        Ok(outcome.unwrap_or(Outcome::NOTHING))
    };
    let status = unsafe { boundary::deliver(done, or_nothing) };
    not_ready_unless(ready, status)
}

/// Waits for the request, helping with its work, and returns what the blocking call would have.
/// `done`, unless NULL, gets the count. May be called again, and from several threads.
///
/// Errors: the request's, or CANCELLED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_wait(
    future: *mut kvikio_future,
    done: *mut usize,
) -> kvikio_status {
    unsafe { boundary::deliver(done, || Ok(borrow(future)?.wait())) }
}

/// As kvikio_future_wait, but after `timeout_ns` nanoseconds returns KVIKIO_NOT_READY, with 0 in
/// `done`.
///
/// Errors: the request's, or CANCELLED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_wait_for(
    future: *mut kvikio_future,
    timeout_ns: i64,
    done: *mut usize,
) -> kvikio_status {
    unsafe { deliver_if_ready(done, || Ok(borrow(future)?.wait_for(duration(timeout_ns)))) }
}

/// kvikio_future_wait_for with a timeout of 0.
///
/// Errors: the request's, or CANCELLED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_poll(
    future: *mut kvikio_future,
    done: *mut usize,
) -> kvikio_status {
    unsafe { kvikio_future_wait_for(future, 0, done) }
}

/// Waits until one of the requests has completed, and gets the lowest index of one that has;
/// kvikio_future_wait then gives its result. NULL entries are skipped, but one must not be NULL.
/// Returns KVIKIO_NOT_READY after `timeout_ns` nanoseconds. Stores `count` if it finds none.
///
/// Errors: only the common ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_wait_any(
    futures: *const *mut kvikio_future,
    count: usize,
    timeout_ns: i64,
    out: *mut usize,
) -> kvikio_status {
    let mut ready = false;
    let status = unsafe {
        boundary::produce(out, count, || {
            let handles = boundary::array(futures, count, "futures")?.iter();
            let futures: Vec<_> =
                handles.map(|&future| boundary::optional(future).map(|f| f.0.clone())).collect();
            if futures.iter().all(Option::is_none) {
                return Err(Error::invalid("there is no future to wait for"));
            }
            let index = Future::wait_any(&futures, duration(timeout_ns));
            ready = index.is_some();
            Ok(index.unwrap_or(count))
        })
    };
    not_ready_unless(ready, status)
}

/// Gets the number of bytes moved so far. Until the request completes, they may lie anywhere in it.
///
/// Errors: only the common ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_progress(
    future: *const kvikio_future,
    out: *mut usize,
) -> kvikio_status {
    unsafe { boundary::produce(out, 0, || Ok(borrow(future)?.progress())) }
}

/// Drops the work that has not started or is waiting for a server, and does not wait for the rest.
/// The request then ends with KVIKIO_ERROR_CANCELLED, or as it would have if all its work had
/// started. A cancelled write may have extended the file to its full size already.
///
/// Errors: only the common ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_cancel(future: *mut kvikio_future) -> kvikio_status {
    guard(|| unsafe { borrow(future) }.map(|future| future.cancel()))
}

/// Has `callback(user)` called once, after the request completes, even if it is detached by then.
///
/// The call comes from the thread that completes the request: a worker, or one that is inside this
/// library, such as this one. The callback may call any function of this library. A wait may return
/// before it has run; kvikio_future_free and kvikio_file_close do not.
///
/// Errors: only the common ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_notify(
    future: *mut kvikio_future,
    callback: kvikio_callback,
    user: *mut c_void,
) -> kvikio_status {
    guard(|| {
        let callback = callback.ok_or_else(|| boundary::is_null("callback"))?;
        unsafe { borrow(future) }?.notify(Callback::Foreign(callback, user as usize));
        Ok(())
    })
}

/// Waits for the request and its callbacks, then frees the handle. A write failure that no wait
/// has reported is left for kvikio_file_sync or kvikio_file_close.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_free(future: *mut kvikio_future) {
    guard(|| unsafe {
        // A callback may still use the handle, so it goes last.
        if let Ok(request) = borrow(future) {
            request.wait_with_callbacks();
        }
        drop(boundary::consume_handle(future));
        Ok(())
    });
}

/// Frees the handle without waiting. The request goes on, and still needs its buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_detach(future: *mut kvikio_future) {
    guard(|| {
        drop(unsafe { boundary::consume_handle(future) });
        Ok(())
    });
}
