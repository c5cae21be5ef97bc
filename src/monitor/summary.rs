//! A monitor's totals.

use super::observation::{Observation, now, now_on};
use crate::error::{Error, Result};

/// The backends' names in reports, in the order of [`Backend`](super::Backend).
pub(crate) const BACKENDS: [&str; 5] = ["POSIX", "GDS", "MMAP", "REMOTE_HTTP", "REMOTE_HDFS"];

/// Declares a struct of totals, with the difference between two readings.
macro_rules! totals {
    ($(#[$doc:meta])* $name:ident: $($field:ident),*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct $name { $(pub $field: u64),* }

        impl $name {
            fn since(self, earlier: Self) -> Self {
                Self { $($field: self.$field.saturating_sub(earlier.$field)),* }
            }
        }
    };
}
totals! {
    /// The totals of one backend's requests.
    BackendTotals: requests, bytes, duration_ns, failures
}
totals! {
    /// The network's overheads: size probes, connections and retries.
    RemoteTotals: size_probes, size_probe_ns, connections, dns_ns, tcp_ns, tls_ns, retries, backoff_ns
}
totals! {
    /// The totals of all requests. `busy_ns` is the time with at least one request in flight.
    Totals: requests, reads, writes, bytes_requested, bytes, bytes_read, bytes_written, failures,
    duration_ns, busy_ns
}

/// A monitor's totals for the span from `start_ns` to `end_ns`, on the monotonic clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    pub start_ns: i64,
    pub end_ns: i64,
    /// One moment on both the monotonic clock and the Unix clock, for converting between them.
    pub anchor_ns: i64,
    pub anchor_unix_ns: i64,
    pub all: Totals,
    pub backends: [BackendTotals; BACKENDS.len()],
    pub remote: RemoteTotals,
}

impl Summary {
    /// Returns the totals between an earlier reading and this one. Fails if a reset lies between them.
    pub fn since(&self, earlier: &Self) -> Result<Self> {
        let origin = |summary: &Self| (summary.start_ns, summary.anchor_ns, summary.anchor_unix_ns);
        if origin(self) != origin(earlier) || earlier.end_ns > self.end_ns {
            return Err(Error::invalid(
                "the other summary is not an earlier reading of the same span",
            )
            .with_remedy("read both from one monitor, with no reset between them"));
        }
        Ok(Self {
            start_ns: earlier.end_ns,
            all: self.all.since(earlier.all),
            backends: std::array::from_fn(|at| self.backends[at].since(earlier.backends[at])),
            remote: self.remote.since(earlier.remote),
            ..*self
        })
    }
}

/// A monitor's running totals. The clock is read under their lock, so busy times never overlap.
pub(crate) struct Accumulator {
    summary: Summary,
    in_flight: usize,
    is_stopped: bool,
}

impl Accumulator {
    /// Starts a span now, with all totals at zero.
    pub fn new() -> Self {
        let (anchor_ns, anchor_unix_ns) = (now(), now_on(libc::CLOCK_REALTIME));
        let (start_ns, end_ns) = (anchor_ns, anchor_ns);
        let summary = Summary { start_ns, end_ns, anchor_ns, anchor_unix_ns, ..Summary::default() };
        Self { summary, in_flight: 0, is_stopped: false }
    }

    fn advance_clock(&mut self) {
        if !self.is_stopped {
            let (summary, now) = (&mut self.summary, now());
            let passed = now - std::mem::replace(&mut summary.end_ns, now);
            summary.all.busy_ns += if self.in_flight > 0 { passed as u64 } else { 0 };
        }
    }

    /// Notes that a request has started.
    pub fn begin(&mut self) {
        self.advance_clock();
        self.in_flight += 1;
    }

    /// Adds a finished request to the totals, unless the monitor has stopped.
    pub fn end(&mut self, request: &Observation) {
        self.advance_clock();
        self.in_flight -= 1;
        if self.is_stopped {
            return;
        }
        let (info, done) = (&request.request, request.done as u64);
        let Summary { all, backends, .. } = &mut self.summary;
        let backend = &mut backends[info.backend as usize];
        let add = |totals: [&mut u64; 2], more| totals.into_iter().for_each(|total| *total += more);
        let duration = (request.end_ns - request.start_ns) as u64;
        add([&mut all.requests, &mut backend.requests], 1);
        add([&mut all.bytes, &mut backend.bytes], done);
        add([&mut all.duration_ns, &mut backend.duration_ns], duration);
        add([&mut all.failures, &mut backend.failures], request.failure.is_some().into());
        *if info.writes { &mut all.writes } else { &mut all.reads } += 1;
        *if info.writes { &mut all.bytes_written } else { &mut all.bytes_read } += done;
        all.bytes_requested = all.bytes_requested.saturating_add(info.size as u64);
    }

    /// Returns the network totals, for adding to them.
    #[cfg(feature = "remote")]
    pub fn remote(&mut self) -> &mut RemoteTotals {
        &mut self.summary.remote
    }

    /// Returns the totals up to now, or up to the stop.
    pub fn read(&mut self) -> Summary {
        self.advance_clock();
        self.summary
    }

    /// Starts a new span, with all totals at zero.
    pub fn reset(&mut self) {
        let Summary { end_ns, anchor_ns, anchor_unix_ns, .. } = self.read();
        let start_ns = if self.is_stopped { now() } else { end_ns };
        self.summary =
            Summary { start_ns, end_ns, anchor_ns, anchor_unix_ns, ..Summary::default() };
    }

    /// Ends the span. Requests that finish later are not counted.
    pub fn stop(&mut self) {
        self.advance_clock();
        self.is_stopped = true;
    }
}
