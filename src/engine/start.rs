//! Starting a request that is not on a stream, after earlier work on the default streams.

use std::sync::Arc;

use super::admit::{Admission, admit};
use super::call::CheckedCall;
use super::future::Future;
use super::options::RequestOrder;
use super::request::{Request, TrackedWork, WorkerPool};
use crate::config::Settings;
use crate::cuda::{CudaContext, Location, Setup, UserStream};
use crate::error::Result;
use crate::process::stay_loaded;

/// Where and when a request that is not on a stream runs.
pub(crate) struct StartOptions {
    pub workers: Arc<WorkerPool>,
    /// The contexts whose default streams the request waits for, from [`busy_contexts`].
    pub busy: Vec<CudaContext>,
    /// Whether the calling thread runs the request, unless that has to wait.
    pub runs_here: bool,
    pub is_serial: bool,
    pub uses_cuda: bool,
}

/// Gives the contexts of a request's device memory their streams and kernels, if that needs no wait.
#[inline]
pub(crate) fn set_up(locations: &[Location], settings: &Settings) {
    let contexts = locations.iter().filter_map(Location::device_context);
    contexts.for_each(|context| Setup::of(settings).run_if_idle(context));
}

/// Returns the contexts whose default streams a request must still wait for.
pub(crate) fn busy_contexts(
    locations: &[Location],
    order: RequestOrder,
) -> Result<Vec<CudaContext>> {
    let mut busy = Vec::new();
    for location in locations.iter().filter(|_| order != RequestOrder::Unordered) {
        if let Some(context) = location.context
            && !busy.contains(&context)
            && location.must_wait()?
        {
            busy.push(context);
        }
    }
    Ok(busy)
}

/// Starts a call that is not on a stream.
///
/// # Safety
/// The memory stays valid, and otherwise unused, until the request completes.
pub(crate) unsafe fn start_off_stream(
    call: impl CheckedCall,
    order: RequestOrder,
) -> Result<Future> {
    set_up(call.locations(), &call.context().settings());
    let start = StartOptions {
        workers: call.workers(),
        busy: busy_contexts(call.locations(), order)?,
        runs_here: call.is_quick(),
        is_serial: call.is_serial(),
        uses_cuda: call.locations().iter().any(|location| location.context.is_some()),
    };
    // SAFETY: the caller keeps the memory valid.
    unsafe { start.launch(call.make_work(call.context().resources().copy_path(), true)?) }
}

impl StartOptions {
    /// Returns the options of a request that uses CUDA, and that `workers` may run at once.
    pub fn on(workers: Arc<WorkerPool>) -> Self {
        Self { workers, busy: Vec::new(), runs_here: false, is_serial: false, uses_cuda: true }
    }

    /// Makes a request of the work, and lets it run once the default streams have got here.
    ///
    /// # Safety
    /// The work's memory stays valid, and otherwise unused, until the request completes.
    pub unsafe fn launch(self, tracked: TrackedWork) -> Result<Future> {
        if !self.runs_here || !self.busy.is_empty() || self.is_serial {
            self.workers.start()?;
        }
        // SAFETY: the caller keeps the memory valid.
        let request = unsafe { Request::new(tracked, self.workers, None) };
        // After a failure the request keeps its first hold, so it never runs.
        self.busy.into_iter().try_for_each(|context| hold_until_idle(&request, context))?;
        let Self { uses_cuda, is_serial, .. } = self;
        admit(
            std::slice::from_ref(&request),
            Admission { uses_cuda, is_serial, ..Admission::USUAL },
        );
        match self.runs_here {
            true => request.release_and_run(),
            false => request.clone().release(),
        }
        Ok(Future::of(request))
    }
}

/// Holds the request until the default stream gets here. The caller has a hold of its own.
fn hold_until_idle(request: &Arc<Request>, context: CudaContext) -> Result<()> {
    stay_loaded();
    request.hold();
    // Weak, since the work must not be dropped on the driver's thread.
    let held = Arc::downgrade(request);
    let release = move |earlier_work: Result<()>| {
        let Some(held) = held.upgrade() else { return };
        if let Err(error) = earlier_work {
            held.fail_remaining(error);
        }
        held.release();
    };
    let queued = context.enter().and_then(|entered| UserStream::legacy(&entered)?.then(release));
    queued.inspect_err(|_| request.release_without_starting())
}
