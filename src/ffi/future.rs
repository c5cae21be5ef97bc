//! Waiting for, cancelling and freeing requests.

use std::ffi::c_void;
use std::time::Duration;

use super::boundary::{self, guard};
use super::status::{KVIKIO_NOT_READY, KVIKIO_OK, kvikio_status, set_last_error};
use crate::engine::{Callback, Future, Outcome};
use crate::error::{Error, Native, Result};

/// A request that has been started. Once the request has completed, with success or failure, the
/// library no longer touches its buffer.
pub struct kvikio_future(pub(super) Future);

/// A timeout that never expires. Any other negative timeout means the same.
pub const KVIKIO_FOREVER: i64 = -1;

/// The application's function to call when a request, or the work on a stream, has completed.
pub type kvikio_callback = Option<unsafe extern "C" fn(user: *mut c_void)>;

/// Returns a new reference to the future, since a callback may free the handle during the call.
pub(super) unsafe fn borrow(future: *const kvikio_future) -> Result<Future> {
    boundary::required(future, "future").map(|handle| handle.0.clone())
}

/// Converts a timeout. A negative timeout never expires.
pub(super) fn duration(timeout_ns: i64) -> Duration {
    u64::try_from(timeout_ns).map_or(Duration::MAX, Duration::from_nanos)
}

fn not_ready_unless(ready: bool, status: kvikio_status) -> kvikio_status {
    if ready || status != KVIKIO_OK {
        return status;
    }
    set_last_error("the work has not completed yet", Native::None);
    KVIKIO_NOT_READY
}

/// Runs the body of an export that says whether some work has ended.
pub(super) fn query(has_ended: impl FnOnce() -> Result<bool>) -> kvikio_status {
    let mut ready = false;
    let status = guard(|| has_ended().map(|answer| ready = answer));
    not_ready_unless(ready, status)
}

/// As [`boundary::produce_or`], but returns KVIKIO_NOT_READY if `make` gives `None`.
pub(super) unsafe fn produce_if_ready<T: Copy>(
    out: *mut T,
    empty: T,
    make: impl FnOnce() -> Result<Option<T>>,
) -> kvikio_status {
    query(|| {
        boundary::not_null(out, "out")?;
        boundary::store(out, empty);
        Ok(make()?.inspect(|&value| boundary::store(out, value)).is_some())
    })
}

/// As [`boundary::produce_count`], but returns KVIKIO_NOT_READY if `outcome` gives `None`.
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
    let status = boundary::produce_count(done, or_nothing);
    not_ready_unless(ready, status)
}

/// Waits for the request, and returns the status that the blocking call would have returned. The
/// calling thread helps with the request's work. `done`, unless NULL, gets the count. A future may
/// be waited for more than once, and from several threads.
///
/// Errors: the request's errors, CANCELLED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_wait(
    future: *mut kvikio_future,
    done: *mut usize,
) -> kvikio_status {
    boundary::produce_count(done, || Ok(borrow(future)?.wait()))
}

/// Waits like kvikio_future_wait, for at most `timeout_ns` nanoseconds. After the timeout, returns
/// KVIKIO_NOT_READY, with 0 in `done`.
///
/// Errors: the request's errors, CANCELLED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_wait_for(
    future: *mut kvikio_future,
    timeout_ns: i64,
    done: *mut usize,
) -> kvikio_status {
    deliver_if_ready(done, || Ok(borrow(future)?.wait_for(duration(timeout_ns))))
}

/// Returns the request's status, or KVIKIO_NOT_READY, without waiting. This is
/// kvikio_future_wait_for with a timeout of 0.
///
/// Errors: the request's errors, CANCELLED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_poll(
    future: *mut kvikio_future,
    done: *mut usize,
) -> kvikio_status {
    kvikio_future_wait_for(future, 0, done)
}

/// Waits until any of several requests has completed, and gets the lowest index of a completed one.
/// kvikio_future_wait then gives that request's result. NULL entries are skipped, but at least one
/// entry must not be NULL. Returns KVIKIO_NOT_READY after `timeout_ns` nanoseconds. `out` gets
/// `count` if no request is found.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_wait_any(
    futures: *const *mut kvikio_future,
    count: usize,
    timeout_ns: i64,
    out: *mut usize,
) -> kvikio_status {
    produce_if_ready(out, count, || {
        let handles = boundary::array(futures, count, "futures")?.iter();
        let futures = Vec::from_iter(handles.map(|&it| Some(boundary::optional(it)?.0.clone())));
        if futures.iter().all(Option::is_none) {
            return Err(Error::invalid("there is no future to wait for"));
        }
        Ok(Future::wait_any(&futures, duration(timeout_ns)))
    })
}

/// Gets the number of bytes that the request has moved so far. Until the request completes, these
/// need not be its leading bytes.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_progress(
    future: *const kvikio_future,
    out: *mut usize,
) -> kvikio_status {
    boundary::produce(out, || Ok(borrow(future)?.progress()))
}

/// Cancels the request's work that has not started, or is waiting for a server. Does not wait for
/// the rest. The request then ends with KVIKIO_ERROR_CANCELLED, or with its usual result if all its
/// work had started. A cancelled write may already have extended the file to its full size.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_cancel(future: *mut kvikio_future) -> kvikio_status {
    guard(|| borrow(future).map(|future| future.cancel()))
}

/// Registers `callback(user)`, which is called once after the request completes. The callback runs
/// even if the future has been detached by then.
///
/// The callback runs on the thread that completes the request: a worker, or an application thread
/// that is inside this library, such as the caller. It may call any function of this library. A
/// wait may return before the callback has run; kvikio_future_free and kvikio_file_close do not.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_notify(
    future: *mut kvikio_future,
    callback: kvikio_callback,
    user: *mut c_void,
) -> kvikio_status {
    guard(|| {
        let callback = callback.ok_or_else(|| boundary::null_error("callback"))?;
        borrow(future)?.notify(Callback::Foreign(callback, user as usize));
        Ok(())
    })
}

/// Waits for the request and its callbacks, then frees the handle. If a write has failed and no
/// wait has reported that, kvikio_file_sync or kvikio_file_close returns the failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_free(future: *mut kvikio_future) {
    guard(|| {
        // A callback may still use the handle, so the handle is freed last.
        if let Ok(request) = borrow(future) {
            request.wait_with_callbacks();
        }
        drop(boundary::consume_handle(future));
        Ok(())
    });
}

/// Frees the handle without waiting. The request continues, and still needs its buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_future_detach(future: *mut kvikio_future) {
    boundary::free_handle(future)
}
