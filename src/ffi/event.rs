//! Creating, recording and waiting for events.

use std::ffi::c_void;

use super::boundary::{self, guard};
use super::device::context_of;
use super::extensible;
use super::future::{produce_if_ready, query};
use super::status::kvikio_status;
use super::stream::stream_handle;
use crate::compute::EVENTS;
use crate::cuda::event::Event;
use crate::error::Result;

/// The event records no time, which makes it cheaper.
pub const KVIKIO_EVENT_NO_TIMING: u64 = 0x200000;
/// A thread that waits for the event sleeps, and does not spin.
pub const KVIKIO_EVENT_BLOCKING_SYNC: u64 = 0x400000;

/// Options for a new event.
#[repr(C)]
pub struct kvikio_event_options {
    /// Set this to sizeof(kvikio_event_options).
    pub struct_size: usize,
    /// KVIKIO_EVENT_ flags.
    pub flags: u64,
}

extensible::sizes!(kvikio_event_options: 16);

unsafe fn borrow(event: *mut c_void, name: &str) -> Result<Event> {
    boundary::not_null(event, name).and_then(|()| Event::named(event as usize))
}

/// Creates an event. The result is a CUevent and a cudaEvent_t. The other calls take any such
/// event, whoever created it.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_event_create(
    device: i32,
    options: *const kvikio_event_options,
    out: *mut *mut c_void,
) -> kvikio_status {
    boundary::produce(out, || {
        let flags = extensible::read(options)?.flags;
        let known = KVIKIO_EVENT_NO_TIMING | KVIKIO_EVENT_BLOCKING_SYNC;
        boundary::check_flags(flags, known, "KVIKIO_EVENT_")?;
        let (is_timed, sleeps) =
            (flags & KVIKIO_EVENT_NO_TIMING == 0, flags & KVIKIO_EVENT_BLOCKING_SYNC != 0);
        let context = context_of(device)?;
        Ok(EVENTS.add(context, Event::create(context, is_timed, sleeps)?) as _)
    })
}

/// Records the event on a stream, so that it completes with the work queued there so far. The
/// stream and the event must belong to one device.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_event_record(
    event: *mut c_void,
    stream: *mut c_void,
) -> kvikio_status {
    guard(|| stream_handle(stream).record(borrow(event, "event")?))
}

/// Makes later work on the stream wait for the event as last recorded, on any device.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_stream_wait_event(
    stream: *mut c_void,
    event: *mut c_void,
) -> kvikio_status {
    guard(|| stream_handle(stream).wait_for(borrow(event, "event")?))
}

/// Returns KVIKIO_OK if the event has completed or was never recorded, or else KVIKIO_NOT_READY.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_event_query(event: *mut c_void) -> kvikio_status {
    query(|| borrow(event, "event")?.is_complete())
}

/// Waits until the event has completed.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_event_synchronize(event: *mut c_void) -> kvikio_status {
    guard(|| borrow(event, "event")?.synchronize())
}

/// Gets the seconds from one recorded event to another, to about a microsecond. Returns
/// KVIKIO_NOT_READY until both events have completed.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_event_elapsed_seconds(
    start: *mut c_void,
    end: *mut c_void,
    out: *mut f64,
) -> kvikio_status {
    produce_if_ready(out, 0.0, || borrow(start, "start")?.seconds_until(borrow(end, "end")?))
}

/// Frees an event from kvikio_event_create, and refuses any other. Queued waits for it still work.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_event_free(event: *mut c_void) -> kvikio_status {
    guard(|| if event.is_null() { Ok(()) } else { EVENTS.free(event as usize) })
}
