//! What all requests on a stream need, whatever holds the stream for them.

use std::any::Any;
use std::sync::{Arc, Mutex};

use super::drop_on_worker::DropOnWorker;
use super::failures::StreamFailures;
use super::watcher::StreamWatcher;
use crate::cuda::EnteredContext;
use crate::engine::admit::{Admission, admit};
use crate::engine::context::Context;
use crate::engine::request::{OnStream, Request, TrackedWork};
use crate::error::Result;
use crate::process::stay_loaded;
use crate::staging::StreamHold;

/// What requests of one library context need on the streams of one CUDA context.
pub(crate) struct StreamResources {
    pub watcher: &'static StreamWatcher,
    pub context: DropOnWorker<Context>,
}

/// What one request has on its stream.
pub(crate) struct Held {
    pub hold: Arc<dyn StreamHold>,
    pub has_queued_copies: bool,
    /// Keeps the request's bounce buffers alive.
    pub ring: Box<dyn Any + Send>,
}

impl StreamResources {
    /// Starts the threads, unless that has been done.
    pub fn new(context: &Arc<Context>, entered: &EnteredContext) -> Result<Self> {
        stay_loaded();
        let resources = context.resources();
        resources.workers.start().and(resources.stream_workers.start())?;
        let watcher = StreamWatcher::of(entered)?;
        Ok(Self { watcher, context: DropOnWorker::new(context.clone(), &resources.workers) })
    }

    /// Wraps a value whose drop calls CUDA.
    pub fn keep<T: Send + Sync>(&self, value: Arc<T>) -> DropOnWorker<T> {
        DropOnWorker::new(value, &self.context.resources().workers)
    }

    /// Makes and admits a request, which stays on hold until its stream gets to it.
    ///
    /// # Safety
    /// The work's memory stays valid, and otherwise unused, until the request completes.
    pub unsafe fn request(
        &self,
        tracked: TrackedWork,
        held: Held,
        failures: &Arc<StreamFailures>,
    ) -> Arc<Request> {
        let (resources, Held { hold, has_queued_copies, ring }) = (self.context.resources(), held);
        let hold = Mutex::new(Some(hold));
        let on_stream =
            OnStream { stream_workers: resources.stream_workers.clone(), hold, has_queued_copies };
        // SAFETY: the caller keeps the memory valid.
        let request = unsafe { Request::new(tracked, resources.workers.clone(), Some(on_stream)) };
        request.keep(Box::new((ring, self.context.clone())));
        admit(std::slice::from_ref(&request), Admission::USUAL);
        failures.enter(&request, request.direction);
        request
    }
}
