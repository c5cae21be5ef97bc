//! Monitors, which see each request start and end.

use std::ffi::{CString, c_char, c_void};
use std::ptr;
use std::sync::Arc;

use super::boundary::{self, guard};
use super::extensible;
use super::status::{KVIKIO_OK, kvikio_status, status_of};
use super::summary::kvikio_summary;
use crate::monitor::{Monitor, Observation, Observer, Observers};

/// System calls, with bounce buffers for device memory.
pub const KVIKIO_BACKEND_POSIX: i32 = 0;
/// cuFile.
pub const KVIKIO_BACKEND_CUFILE: i32 = 1;
/// A file that kvikio_file_map has mapped.
pub const KVIKIO_BACKEND_MMAP: i32 = 2;
/// HTTP, and the object stores.
pub const KVIKIO_BACKEND_HTTP: i32 = 3;
/// WebHDFS.
pub const KVIKIO_BACKEND_WEBHDFS: i32 = 4;

/// A monitor, which sees and totals every request that the process starts while the monitor runs.
pub struct kvikio_monitor(Arc<Monitor>);

/// One request, as a monitor sees it. A batch is one request, with the path of its first file and
/// an offset of 0.
#[repr(C)]
pub struct kvikio_observation {
    /// The size of this struct in the library's version.
    pub struct_size: usize,
    /// A number that is unique in the process.
    pub id: u64,
    /// The file's path or URL.
    pub path: *const c_char,
    /// The offset in the file.
    pub offset: u64,
    /// The bytes that were asked for.
    pub size: usize,
    /// The bytes that the request moved; 0 at the start.
    pub done: usize,
    /// When the application made the request, on CLOCK_MONOTONIC.
    pub start_ns: i64,
    /// When the request ended; 0 at the start.
    pub end_ns: i64,
    /// The request's status; KVIKIO_OK at the start.
    pub status: kvikio_status,
    /// A KVIKIO_BACKEND_ constant.
    pub backend: i32,
    /// 1 for a write, and 0 for a read.
    pub is_write: i32,
    /// 1 if any of the request's memory is device or managed memory.
    pub is_on_device: i32,
}

/// The application's function that a monitor calls with a request, on any thread. The observation
/// is valid only during the call. The function should be quick, must not wait for a request or call
/// CUDA, and cannot start or stop a monitor.
pub type kvikio_observer =
    Option<unsafe extern "C" fn(user: *mut c_void, observation: *const kvikio_observation)>;

/// Options for a new monitor.
#[repr(C)]
pub struct kvikio_monitor_options {
    /// Set this to sizeof(kvikio_monitor_options).
    pub struct_size: usize,
    /// Called when a request starts.
    pub on_start: kvikio_observer,
    /// Called once for each request that has started, before a wait for the request returns. For a
    /// request on a stream, the call comes later, with the future's callbacks.
    pub on_finish: kvikio_observer,
    /// The first argument of both functions.
    pub user: *mut c_void,
}

extensible::sizes!(kvikio_observation: 80);
extensible::sizes!(kvikio_monitor_options: 32);

fn observer(function: kvikio_observer, user: usize) -> Option<Observer> {
    let function = function?;
    Some(Box::new(move |&Observation { ref request, id, start_ns, end_ns, done, failure }| {
        let path = CString::new(request.source.as_str()).unwrap_or_default();
        let shown = kvikio_observation {
            struct_size: size_of::<kvikio_observation>(),
            id,
            path: path.as_ptr(),
            offset: request.offset,
            size: request.size,
            done,
            start_ns,
            end_ns,
            status: failure.map_or(KVIKIO_OK, status_of),
            backend: request.backend as i32,
            is_write: request.writes.into(),
            is_on_device: request.is_on_device.into(),
        };
        unsafe { function(user as _, ptr::from_ref(&shown)) }
    }))
}

/// Starts a monitor. Any number of monitors can run at once. A forked child can free its parent's
/// monitors, but not use them.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_monitor_create(
    options: *const kvikio_monitor_options,
    out: *mut *mut kvikio_monitor,
) -> kvikio_status {
    boundary::produce_handle(out, || {
        let given = extensible::read(options)?;
        let [on_start, on_finish] =
            [given.on_start, given.on_finish].map(|f| observer(f, given.user as usize));
        Monitor::start(Observers { on_start, on_finish }).map(kvikio_monitor)
    })
}

/// Gets the totals since the monitor's start or last reset. The totals include every request whose
/// wait has returned.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_monitor_get_summary(
    monitor: *const kvikio_monitor,
    out: *mut kvikio_summary,
) -> kvikio_status {
    extensible::fill(out, || Ok(boundary::required(monitor, "monitor")?.0.summary()?.into()))
}

/// Sets the monitor's totals to zero, and starts a new span of time.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_monitor_reset(monitor: *mut kvikio_monitor) -> kvikio_status {
    guard(|| boundary::required(monitor, "monitor")?.0.reset())
}

/// Stops the monitor permanently, and waits for its running observers. The totals stay readable.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_monitor_stop(monitor: *mut kvikio_monitor) -> kvikio_status {
    guard(|| boundary::required(monitor, "monitor")?.0.stop())
}

/// Stops the monitor, and frees it. Does nothing if it is called from an observer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_monitor_free(monitor: *mut kvikio_monitor) {
    if !monitor.is_null() && kvikio_monitor_stop(monitor) == KVIKIO_OK {
        boundary::free_handle(monitor)
    }
}
