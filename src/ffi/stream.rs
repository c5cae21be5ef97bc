//! Creating and waiting for streams.

use std::ffi::c_void;

use super::boundary::{self, guard};
use super::device::context_of;
use super::extensible;
use super::future::{kvikio_callback, query};
use super::status::kvikio_status;
use crate::compute::STREAMS;
use crate::compute::stream::StreamHandle;
use crate::cuda::create_stream;

/// The stream and the default stream do not wait for each other. Calls without a stream then do not
/// wait for this stream either.
pub const KVIKIO_STREAM_NON_BLOCKING: u64 = 0x100000;

/// Options for a new stream.
#[repr(C)]
pub struct kvikio_stream_options {
    /// Set this to sizeof(kvikio_stream_options).
    pub struct_size: usize,
    /// KVIKIO_STREAM_ flags.
    pub flags: u64,
    /// As in CUDA: a lower number runs sooner. The number is clamped to the device's range.
    pub priority: i64,
}

extensible::sizes!(kvikio_stream_options: 24);

/// Wraps a raw CUstream.
pub(super) unsafe fn stream_handle(stream: *mut c_void) -> StreamHandle {
    StreamHandle::new(stream as usize)
}

/// Creates a stream. The result is a CUstream and a cudaStream_t, which any other library can use.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_stream_create(
    device: i32,
    options: *const kvikio_stream_options,
    out: *mut *mut c_void,
) -> kvikio_status {
    boundary::produce(out, || {
        let given = extensible::read(options)?;
        boundary::check_flags(given.flags, KVIKIO_STREAM_NON_BLOCKING, "KVIKIO_STREAM_")?;
        let (context, priority) = (context_of(device)?, given.priority.clamp(-1000, 1000) as i32);
        Ok(STREAMS.add(context, create_stream(context, given.flags == 0, priority)?) as _)
    })
}

/// Gets the stream's device.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_stream_device(stream: *mut c_void, out: *mut i32) -> kvikio_status {
    boundary::produce(out, || stream_handle(stream).device())
}

/// Returns KVIKIO_OK if all work on the stream has ended, and otherwise KVIKIO_NOT_READY.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_stream_query(stream: *mut c_void) -> kvikio_status {
    query(|| stream_handle(stream).is_idle())
}

/// Waits for the work on the stream. Fails if a kernel on the stream's device has faulted.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_stream_synchronize(stream: *mut c_void) -> kvikio_status {
    guard(|| stream_handle(stream).synchronize())
}

/// Queues `callback(user)`, which runs after the earlier work on the stream, even if that work
/// failed. Later work waits until the callback returns. In a graph, the callback runs at each
/// replay, but not after a failure.
///
/// The callback runs on a thread of the driver, and may call neither CUDA nor this library. For the
/// default stream of a process that uses no device, it runs during this call.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_stream_notify(
    stream: *mut c_void,
    callback: kvikio_callback,
    user: *mut c_void,
) -> kvikio_status {
    guard(|| {
        let (callback, user) =
            (callback.ok_or_else(|| boundary::null_error("callback"))?, user as usize);
        stream_handle(stream).add_callback(move || callback(user as _))
    })
}

/// Frees a stream from kvikio_stream_create, and refuses any other. Queued work still runs.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_stream_free(stream: *mut c_void) -> kvikio_status {
    guard(|| if stream.is_null() { Ok(()) } else { STREAMS.free(stream as usize) })
}
