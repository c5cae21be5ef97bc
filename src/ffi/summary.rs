//! A monitor's totals.

use std::ffi::c_char;

use super::boundary::{self, guard};
use super::extensible;
use super::status::kvikio_status;
use crate::monitor::{self, BackendTotals, RemoteTotals, ReportScope, Summary, Totals};

/// The totals of all requests.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct kvikio_totals {
    /// Requests that have ended.
    pub requests: u64,
    /// The requests that were reads.
    pub reads: u64,
    /// The requests that were writes.
    pub writes: u64,
    /// The bytes that the requests asked for.
    pub bytes_requested: u64,
    /// The bytes that the requests moved.
    pub bytes: u64,
    /// The bytes that the reads moved.
    pub bytes_read: u64,
    /// The bytes that the writes moved.
    pub bytes_written: u64,
    /// Requests that failed or were cancelled.
    pub failures: u64,
    /// The sum of the requests' durations.
    pub duration_ns: u64,
    /// The time in which any request was in flight.
    pub busy_ns: u64,
}

/// The totals of one backend's requests.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct kvikio_backend_totals {
    /// Requests that have ended.
    pub requests: u64,
    /// The bytes that the requests moved.
    pub bytes: u64,
    /// The sum of the requests' durations.
    pub duration_ns: u64,
    /// Requests that failed or were cancelled.
    pub failures: u64,
}

/// The overhead of remote files: size probes, connections and retries.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct kvikio_remote_totals {
    /// Requests for a file's size.
    pub size_probes: u64,
    /// The time spent in requests for a file's size.
    pub size_probe_ns: u64,
    /// New connections.
    pub connections: u64,
    /// The time spent looking up names.
    pub dns_ns: u64,
    /// The time spent making plain connections, with their lookups.
    pub tcp_ns: u64,
    /// The time spent making TLS connections, with their lookups and handshakes.
    pub tls_ns: u64,
    /// Requests that were repeated.
    pub retries: u64,
    /// The time spent waiting before retries.
    pub backoff_ns: u64,
}

/// A monitor's totals over a span of time.
#[repr(C)]
pub struct kvikio_summary {
    /// Set this to sizeof(kvikio_summary) before any call.
    pub struct_size: usize,
    /// The start of the span, on CLOCK_MONOTONIC.
    pub start_ns: i64,
    /// The end of the span, on CLOCK_MONOTONIC.
    pub end_ns: i64,
    /// When the monitor was created, on CLOCK_MONOTONIC.
    pub anchor_ns: i64,
    /// The same moment as `anchor_ns`, in nanoseconds since 1970.
    pub anchor_unix_ns: i64,
    /// The totals of all backends together.
    pub all: kvikio_totals,
    /// The totals of each backend, indexed by KVIKIO_BACKEND_ constant. Unused entries are zero.
    pub backends: [kvikio_backend_totals; 8],
    /// The overhead of all remote files.
    pub remote: kvikio_remote_totals,
}

extensible::sizes!(kvikio_summary: 440);

/// Write JSON instead of a table.
pub const KVIKIO_REPORT_JSON: u64 = 1;
/// In a table, also write the rows for what was not used.
pub const KVIKIO_REPORT_ALL_ROWS: u64 = 2;
/// Write only the totals of remote files.
pub const KVIKIO_REPORT_REMOTE_ONLY: u64 = 4;

macro_rules! convertible {
    ($ours:ident, $theirs:ident: $($field:ident),*) => {
        impl From<$ours> for $theirs {
            fn from($ours { $($field),* }: $ours) -> Self { Self { $($field),* } }
        }
        impl From<$theirs> for $ours {
            fn from($theirs { $($field),* }: $theirs) -> Self { Self { $($field),* } }
        }
    };
}
convertible!(Totals, kvikio_totals: requests, reads, writes, bytes_requested, bytes, bytes_read,
    bytes_written, failures, duration_ns, busy_ns);
convertible!(BackendTotals, kvikio_backend_totals: requests, bytes, duration_ns, failures);
convertible!(RemoteTotals, kvikio_remote_totals: size_probes, size_probe_ns, connections, dns_ns,
    tcp_ns, tls_ns, retries, backoff_ns);

impl From<Summary> for kvikio_summary {
    fn from(summary: Summary) -> Self {
        let Summary { start_ns, end_ns, anchor_ns, anchor_unix_ns, all, backends, remote } =
            summary;
        let backends =
            std::array::from_fn(|at| backends.get(at).copied().unwrap_or_default().into());
        let (all, remote) = (all.into(), remote.into());
        Self { struct_size: 0, start_ns, end_ns, anchor_ns, anchor_unix_ns, all, backends, remote }
    }
}

unsafe fn read(summary: *const kvikio_summary, name: &str) -> crate::error::Result<Summary> {
    boundary::not_null(summary, name)?;
    let kvikio_summary {
        start_ns, end_ns, anchor_ns, anchor_unix_ns, all, backends, remote, ..
    } = extensible::read(summary)?;
    let (all, backends, remote) =
        (all.into(), std::array::from_fn(|at| backends[at].into()), remote.into());
    Ok(Summary { start_ns, end_ns, anchor_ns, anchor_unix_ns, all, backends, remote })
}

/// Gets the overhead of remote files since the process began, which needs no monitor. Only the
/// summary's `remote` is filled, and the rest is zero.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_process_get_summary(out: *mut kvikio_summary) -> kvikio_status {
    let summary = || Ok(Summary { remote: monitor::remote_totals(), ..Summary::default() }.into());
    extensible::fill(out, summary)
}

/// Computes the totals between two summaries of one monitor. The monitor must not have been reset
/// between the two. `out` may be the same struct as either input.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_summary_since(
    summary: *const kvikio_summary,
    earlier: *const kvikio_summary,
    out: *mut kvikio_summary,
) -> kvikio_status {
    let (summary, earlier) = (read(summary, "summary"), read(earlier, "earlier"));
    extensible::fill(out, || Ok(summary?.since(&earlier?)?.into()))
}

/// Writes a summary to `buffer`, as a table or as JSON. `flags` are KVIKIO_REPORT_ flags. The last
/// three arguments are as for kvikio_context_get_text, and 4096 bytes are always enough.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_summary_format(
    summary: *const kvikio_summary,
    flags: u64,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> kvikio_status {
    guard(|| {
        let known = KVIKIO_REPORT_JSON | KVIKIO_REPORT_ALL_ROWS | KVIKIO_REPORT_REMOTE_ONLY;
        boundary::check_flags(flags, known, "KVIKIO_REPORT_")?;
        let (summary, has) = (read(summary, "summary")?, |flag| flags & flag != 0);
        let part = if has(KVIKIO_REPORT_REMOTE_ONLY) {
            ReportScope::RemoteOnly
        } else {
            ReportScope::Whole
        };
        let text = match has(KVIKIO_REPORT_JSON) {
            true => monitor::json(&summary, part),
            false => monitor::report(&summary, part, has(KVIKIO_REPORT_ALL_ROWS)),
        };
        boundary::store(length, text.len());
        boundary::store_text(&text, buffer, capacity)
    })
}
