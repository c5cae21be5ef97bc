//! What a monitor learns about one request, and the clock for its times.

use crate::error::Kind;

/// The kind of I/O under which a request is counted. The numbers are part of the C API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Posix,
    Gds,
    Mmap,
    RemoteHttp,
    RemoteHdfs,
}

/// What a request asks for.
pub struct RequestInfo {
    pub source: String,
    pub offset: u64,
    pub size: usize,
    pub backend: Backend,
    pub writes: bool,
    pub is_on_device: bool,
}

/// One request as observers see it. Times are on the monotonic clock.
pub(crate) struct Observation {
    pub request: RequestInfo,
    pub id: u64,
    pub start_ns: i64,
    /// `end_ns`, `done` and `failure` are blank until the request has ended.
    pub end_ns: i64,
    pub done: usize,
    pub failure: Option<Kind>,
}

/// Returns the time on `clock`, in nanoseconds.
pub(crate) fn now_on(clock: libc::clockid_t) -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes its output.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// Returns nanoseconds on the monotonic clock, which is C++'s `steady_clock`.
pub(crate) fn now() -> i64 {
    now_on(libc::CLOCK_MONOTONIC)
}
