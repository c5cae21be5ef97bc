//! Shows the start and the end of a request to the counters, the log, monitors and the profiler.

use super::outcome::Outcome;
use super::work::{DevicePath, RequestTarget, Work};
use crate::error::Kind;
use crate::monitor::{Backend, MonitoredRequest, RequestInfo};
use crate::profile;
use crate::profile::Span;
use crate::storage::Direction;

/// Counts the work as started, and traces it if `may_trace` and someone is watching.
/// [`conclude`] must follow.
#[inline]
pub(crate) fn begin(work: &dyn Work, may_trace: bool) -> Option<Box<Trace>> {
    let (transfer, routes) = (work.transfer(), work.routes());
    let on_device = routes.device.map(|path| match path {
        DevicePath::BounceBuffers => &transfer.direction_stats().bounce,
        DevicePath::CuFile => &transfer.direction_stats().cufile,
        DevicePath::Mapping => &transfer.stats.mapped,
    });
    let on_host = routes.has_host_memory.then(|| &transfer.direction_stats().host);
    on_host.into_iter().chain(on_device).for_each(|traffic| traffic.count.add(1));
    transfer.stats.queue.begin(transfer.retry.is_none());
    (may_trace && Trace::is_wanted()).then(|| Trace::begin(work, routes.device))
}

/// Ends the work after its last task, and counts and logs the outcome.
#[inline]
pub(crate) fn conclude(work: &dyn Work) -> Outcome {
    let (outcome, transfer) = (work.conclude(), work.transfer());
    transfer.stats.queue.end(transfer.retry.is_none());
    match &outcome.error {
        None => log::trace!("{} moved {}", work.describe(), outcome.done),
        Some(error) => {
            transfer.direction_stats().failures.add(1);
            let is_cancelled = error.kind == Kind::Cancelled;
            log::log!(if is_cancelled { log::Level::Debug } else { log::Level::Error }, "{error}");
        }
    }
    outcome
}

/// A request as the profiler and the monitors see it.
pub(crate) struct Trace {
    span: Option<Span>,
    monitored: Option<MonitoredRequest>,
}

impl Trace {
    /// Returns whether a profiler or a monitor is watching.
    #[inline]
    pub fn is_wanted() -> bool {
        profile::is_attached() || MonitoredRequest::is_wanted()
    }

    fn begin(work: &dyn Work, device: Option<DevicePath>) -> Box<Self> {
        let monitored = MonitoredRequest::is_wanted().then(|| {
            let RequestTarget { name, offset, size, backend } = work.target();
            MonitoredRequest::begin(RequestInfo {
                source: name,
                offset,
                size,
                backend: if device == Some(DevicePath::CuFile) { Backend::Gds } else { backend },
                writes: work.direction() == Direction::Write,
                is_on_device: device.is_some(),
            })
        });
        Box::new(Self { monitored: monitored.flatten(), span: Span::begin(|| work.describe()) })
    }

    /// Adds the outcome to the monitors' totals. Returns the trace if [`Self::notify`] is needed.
    pub fn count(mut self: Box<Self>, outcome: &Outcome) -> Option<Box<Self>> {
        let failure = outcome.error.as_ref().map(|error| error.kind);
        self.monitored.iter_mut().for_each(|request| request.count(outcome.done, failure));
        let has_observers = self.monitored.as_ref().is_some_and(MonitoredRequest::has_observers);
        (self.span.is_some() || has_observers).then_some(self)
    }

    /// Calls the profiler and the monitors' callbacks, which may wait for the driver.
    pub fn notify(self) {
        self.span.into_iter().for_each(Span::end);
        self.monitored.into_iter().for_each(MonitoredRequest::notify);
    }
}
