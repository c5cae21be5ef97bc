//! An action on a file, such as a sync, that runs in the background after the file's earlier requests.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use super::admit::{Admission, admit};
use super::context::Context;
use super::future::Future;
use super::request::{
    Outcome, Request, RequestTarget, RequestTracker, Routes, TrackedWork, Work, block_in_place,
};
use crate::error::{Error, Result};
use crate::monitor::Backend;
use crate::staging::Transfer;
use crate::storage::Direction;
use crate::sync::lock;

type Action = Box<dyn FnOnce() -> Result<()> + Send>;

/// Work of one task, which moves no bytes. Its failure counts as that of a write.
struct Job {
    name: String,
    transfer: Transfer,
    pending: Mutex<Option<(Vec<Arc<Request>>, Action)>>,
    is_acting: AtomicBool,
    failure: OnceLock<Error>,
}

/// Keeps a job from starting, until this is dropped.
pub(crate) struct JobHold(Arc<Request>);

impl Drop for JobHold {
    fn drop(&mut self) {
        self.0.clone().release();
        self.0.end_delay();
    }
}

/// Starts `action`, which a close of the tracker's file waits for. `verb` says what it does, for messages.
pub(crate) fn start_job(
    context: &Context,
    tracker: &Arc<RequestTracker>,
    verb: &str,
    action: impl FnOnce() -> Result<()> + Send + 'static,
) -> Result<Future> {
    held_job(context, tracker, verb, action).map(|(future, _)| future)
}

/// Does what [`start_job`] does, for a job that cannot end while its hold lasts.
pub(crate) fn held_job(
    context: &Context,
    tracker: &Arc<RequestTracker>,
    verb: &str,
    action: impl FnOnce() -> Result<()> + Send + 'static,
) -> Result<(Future, JobHold)> {
    let resources = context.resources();
    resources.workers.start()?;
    let job = Job {
        name: format!("{verb} {}", tracker.file_name()),
        transfer: Transfer::new(
            Direction::Write,
            &context.settings(),
            resources.copy_path(),
            resources.stats.clone(),
        ),
        pending: Mutex::new(Some((tracker.new_requests(&mut BTreeSet::new()), Box::new(action)))),
        is_acting: false.into(),
        failure: OnceLock::new(),
    };
    // SAFETY: the work has no memory.
    let request =
        unsafe { Request::new(TrackedWork::of(job, tracker), resources.workers.clone(), None) };
    // In turn, so that only one of a file's jobs has a thread.
    let admission =
        Admission { uses_cuda: false, is_serial: true, may_trace: false, ..Admission::USUAL };
    request.delay_completion();
    admit(std::slice::from_ref(&request), admission);
    Ok((Future::of(request.clone()), JobHold(request)))
}

impl Work for Job {
    fn transfer(&self) -> &Transfer {
        &self.transfer
    }

    fn tasks(&self) -> u64 {
        1
    }

    fn threads(&self) -> usize {
        1
    }

    fn describe(&self) -> String {
        self.name.clone()
    }

    fn routes(&self) -> Routes {
        Routes { has_host_memory: false, device: None }
    }

    fn target(&self) -> RequestTarget {
        RequestTarget { name: self.name.clone(), offset: 0, size: 0, backend: Backend::Posix }
    }

    unsafe fn run(&self, tasks: &mut dyn Iterator<Item = u64>) {
        for (earlier, action) in tasks.filter_map(|_| lock(&self.pending).take()) {
            earlier.into_iter().for_each(|request| _ = request.help_and_wait());
            self.is_acting.store(true, Relaxed);
            block_in_place(action).unwrap_or_else(|cause| self.fail_remaining(cause));
        }
    }

    fn next_useful(&self, task: u64) -> u64 {
        task
    }

    fn fail_remaining(&self, cause: Error) {
        self.failure.get_or_init(|| cause);
    }

    fn moved(&self) -> usize {
        0
    }

    fn works_without_progress(&self) -> bool {
        self.is_acting.load(Relaxed)
    }

    fn conclude(&self) -> Outcome {
        Outcome { done: 0, error: self.failure.get().map(|cause| cause.clone().during(&self.name)) }
    }
}
