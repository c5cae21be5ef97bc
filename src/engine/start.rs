//! Starting a request that is not on a stream, after earlier work on the default streams.

use std::sync::Arc;

use super::admit::{Admission, admit};
use super::future::Future;
use super::options::RequestOrder;
use super::request::workers::WorkerPool;
use super::request::{Request, TrackedWork};
use crate::cuda::{CudaContext, Location, UserStream, is_default_stream_busy};
use crate::error::Result;
use crate::process::stay_loaded;

pub struct Start {
    pub workers: Arc<WorkerPool>,
    /// From [`busy_contexts`].
    pub busy: Vec<CudaContext>,
    /// On the calling thread, unless it has to wait.
    pub runs_here: bool,
    pub appends: bool,
    pub uses_cuda: bool,
}

/// The contexts whose default streams a request must still wait for.
pub fn busy_contexts(locations: &[Location], order: RequestOrder) -> Result<Vec<CudaContext>> {
    let mut busy = Vec::new();
    for context in locations.iter().filter_map(|location| location.context) {
        if order != RequestOrder::Unordered
            && !busy.contains(&context)
            && is_default_stream_busy(context)?
        {
            busy.push(context);
        }
    }
    Ok(busy)
}

impl Start {
    /// Makes a request of the work, and lets it run once the default streams have got here.
    ///
    /// # Safety
    /// The work's memory is lent to the request until it completes.
    pub unsafe fn launch(self, tracked: TrackedWork) -> Result<Future> {
        if !self.runs_here || !self.busy.is_empty() || self.appends {
            self.workers.start()?;
        }

        // SAFETY: the caller's promise.
        let request = unsafe { Request::new(tracked, self.workers, None) };
        // After a failure the first hold stays, so nothing runs.
        self.busy.into_iter().try_for_each(|context| hold_until_idle(&request, context))?;
        let Self { uses_cuda, appends, .. } = self;
        admit(std::slice::from_ref(&request), Admission { uses_cuda, appends, ..Admission::USUAL });
        if self.runs_here {
            request.release_and_run();
        } else {
            request.clone().release();
        }
        Ok(Future::of(request))
    }
}

/// Blocks neither the caller nor a worker. The caller has a hold of its own.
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
    queued.inspect_err(|_| request.release_to_caller())
}
