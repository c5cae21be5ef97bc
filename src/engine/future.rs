//! The caller's side of a request.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::request::{Callback, Outcome, Replays, Request, block_in_place, run_late_callback};
use super::route::batch::results::ItemResults;
use super::route::small_reads::pending::PendingReads;
use crate::error::{Error, Result};

/// The caller's handle to a request. Dropping the handle does not cancel the request.
#[derive(Clone)]
pub struct Future(Source);

#[derive(Clone)]
enum Source {
    Request(Arc<Request>),
    /// A captured transfer, with its first request. Calls act on the latest replay.
    Replays(Arc<Request>, Arc<Replays>),
    /// A small read, by its index in a list. Its request is made when someone needs it.
    Pending(Arc<PendingReads>, usize),
}

/// Returns when the timeout ends, or None for never if that is too far away to represent.
fn deadline(timeout: Duration) -> Option<Instant> {
    Instant::now().checked_add(timeout)
}

impl Future {
    /// Returns the future of one request.
    pub(super) fn of(request: Arc<Request>) -> Self {
        Self(Source::Request(request))
    }

    /// Returns the future of a transfer that was captured in a graph.
    pub(super) fn of_replays(replays: Arc<Replays>) -> Self {
        Self(Source::Replays(replays.latest(), replays))
    }

    /// Returns the future of a small read that has no request yet.
    pub(super) fn of_pending(pending: Arc<PendingReads>, index: usize) -> Self {
        Self(Source::Pending(pending, index))
    }

    /// Returns the future's first request, if that has been made.
    pub(super) fn first_request(&self) -> Option<&Arc<Request>> {
        match &self.0 {
            Source::Request(request) | Source::Replays(request, _) => Some(request),
            Source::Pending(pending, index) => Some(&pending.sealed()?[*index]),
        }
    }

    fn replays(&self) -> Option<&Replays> {
        if let Source::Replays(_, replays) = &self.0 { Some(replays) } else { None }
    }

    fn outcome_at_fork(&self) -> Option<&Outcome> {
        self.first_request()?.completion.outcome()
    }

    /// Returns the request to act on. Fails in a forked child, which has no threads to finish it.
    fn current_request(&self) -> Result<Arc<Request>> {
        let file_name = match &self.0 {
            Source::Request(request) | Source::Replays(request, _)
                if !request.generation.is_current() =>
            {
                request.file_name()
            }
            Source::Pending(pending, _) if !pending.generation.is_current() => {
                pending.tracker.file_name()
            }
            Source::Request(request) => return Ok(request.clone()),
            Source::Replays(_, replays) => return Ok(replays.latest()),
            Source::Pending(pending, index) => return Ok(pending.seal()[*index].clone()),
        };
        Err(Error::unavailable(format!(
            "the request on {file_name} was in flight when this process was forked, and is its parent's"
        )))
    }

    /// Returns the outcome if `wait` finds one, and marks a failure as reported.
    fn wait_and_report(
        &self,
        wait: impl FnOnce(&Arc<Request>) -> Option<&Outcome>,
    ) -> Option<Outcome> {
        let request = match self.current_request() {
            Ok(request) => request,
            Err(error) => return Some(self.outcome_at_fork().cloned().unwrap_or(error.into())),
        };
        wait(&request)?;
        let request = self.replays().and_then(|replays| replays.take_failed()).unwrap_or(request);
        let outcome = request.completion.outcome()?;
        if outcome.error.is_some() {
            request.note_reported();
        }
        Some(outcome.clone())
    }

    /// Helps to run the request, and returns its outcome.
    pub fn wait(&self) -> Outcome {
        self.wait_and_report(|request| Some(request.help_and_wait()))
            .expect("the wait has no deadline")
    }

    /// Returns the outcome, or None if the time runs out first.
    pub fn wait_for(&self, timeout: Duration) -> Option<Outcome> {
        self.wait_and_report(|request| request.completion.wait(deadline(timeout)))
    }

    /// Waits for any future to complete, and returns the first one's index. None means a timeout.
    pub fn wait_any(futures: &[Option<Self>], timeout: Duration) -> Option<usize> {
        let requests: Vec<_> =
            futures.iter().map(|future| future.as_ref().map(Self::current_request)).collect();
        let is_ready = |found: &Result<Arc<Request>>| found.iter().all(|it| it.is_complete());
        let first_ready = || requests.iter().position(|it| it.as_ref().is_some_and(is_ready));
        if let ready @ Some(_) = first_ready() {
            return ready;
        }
        let completions = || requests.iter().flatten().flatten().map(|request| &request.completion);
        let (watcher, signal) = crossbeam_channel::bounded(1);
        completions().for_each(|completion| completion.watch(&watcher));
        if first_ready().is_none() {
            let _ = block_in_place(|| signal.recv_timeout(timeout));
        }
        completions().for_each(|completion| completion.unwatch(&watcher));
        first_ready()
    }

    /// Waits for the request and its callbacks, but leaves a failure for the file to report.
    pub fn wait_with_callbacks(&self) {
        self.current_request().iter().for_each(Request::wait_with_callbacks);
    }

    /// Drops the tasks that have not started. The request completes when the others have ended.
    pub fn cancel(&self) {
        self.current_request().iter().for_each(Request::cancel);
    }

    /// Runs `callback` after completion. For a complete request, that is usually inside this call.
    pub fn notify(&self, callback: Callback) {
        // A chain of small reads, each started by the last one's callback, would nest without end.
        const MAX_DEPTH: usize = 16;
        thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });

        let returned = match &self.0 {
            Source::Pending(pending, index) if pending.generation.is_current() => {
                pending.keep(*index, callback)
            }
            _ => Some(callback),
        };
        let Some(callback) = returned else { return };
        let Ok(request) = self.current_request() else { return callback.call() };
        let Some(callback) = request.completion.keep_if_pending(callback) else { return };
        if DEPTH.get() >= MAX_DEPTH && request.workers.start().is_ok() {
            return run_late_callback(request, callback);
        }
        DEPTH.set(DEPTH.get() + 1);
        callback.call();
        DEPTH.set(DEPTH.get() - 1);
    }

    /// Returns the bytes moved so far, wherever in the request they lie.
    pub fn progress(&self) -> usize {
        let at_fork = || self.outcome_at_fork().map_or(0, |outcome| outcome.done);
        self.current_request().map_or_else(|_| at_fork(), |request| request.moved())
    }

    fn results(&self) -> Result<Arc<ItemResults>> {
        let request = self.current_request()?;
        let request = self.replays().map_or(request, |replays| replays.last_reported());
        request.results.clone().ok_or_else(|| {
            // A replay that could not start has none either.
            let replay = self.replays().filter(|_| request.trackers.is_empty());
            let cause = replay.and_then(|_| request.completion.outcome()?.error.clone());
            cause.unwrap_or_else(|| Error::invalid("the future is not a batch's"))
        })
    }

    /// Returns the outcome of one item of a batch, or None while the item is not finished.
    pub fn item(&self, index: usize) -> Result<Option<Outcome>> {
        self.results()?.outcome_of(index)
    }

    /// Waits for finished items that no call has returned, and returns up to `most` indices. The
    /// list is empty once all have been returned. None means a timeout.
    pub fn collect_items(&self, most: usize, timeout: Duration) -> Result<Option<Vec<u32>>> {
        Ok(self.results()?.take_finished(most, deadline(timeout)))
    }
}
