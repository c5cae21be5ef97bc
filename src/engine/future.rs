//! The caller's side of a request.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::completion::Callback;
use super::outcome::Outcome;
use super::request::Request;
use super::workers::{Errand, with_stand_in};
use crate::error::{Error, Result};

/// Dropping it detaches the request, which goes on.
#[derive(Clone)]
pub struct Future(pub(super) Arc<Request>);

/// None stands for never, as does a time too far away to represent.
fn deadline(timeout: Duration) -> Option<Instant> {
    Instant::now().checked_add(timeout)
}

impl Future {
    /// A forked child has none of the threads that would finish the request.
    fn live(&self) -> Result<&Arc<Request>> {
        match self.0.born_in.is_current() {
            true => Ok(&self.0),
            false => Err(Error::unavailable(format!(
                "the request on {} was in flight when this process was forked, and is its parent's",
                self.0.ledger.file_name()
            ))),
        }
    }

    fn collect(&self, wait: impl FnOnce(&Arc<Request>) -> Option<&Outcome>) -> Option<Outcome> {
        let request = match self.live() {
            Ok(request) => request,
            Err(error) => {
                return Some(self.0.completion.outcome().cloned().unwrap_or(error.into()));
            }
        };
        let outcome = wait(request)?;
        if outcome.error.is_some() {
            request.ledger.collect(request);
        }
        Some(outcome.clone())
    }

    pub fn wait(&self) -> Outcome {
        self.collect(|request| Some(request.finish())).expect("finish always has an outcome")
    }

    pub fn wait_for(&self, timeout: Duration) -> Option<Outcome> {
        self.collect(|request| request.completion.wait(deadline(timeout)))
    }

    fn is_ready(&self) -> bool {
        self.0.completion.outcome().is_some() || !self.0.born_in.is_current()
    }

    /// The position of the first future that is ready, once one is.
    pub fn wait_any(futures: &[Option<Self>], timeout: Duration) -> Option<usize> {
        let first_ready =
            || futures.iter().position(|future| future.as_ref().is_some_and(Self::is_ready));
        if let ready @ Some(_) = first_ready() {
            return ready;
        }
        let completions = || futures.iter().flatten().map(|future| &future.0.completion);
        let (watcher, signal) = crossbeam_channel::bounded(1);
        completions().for_each(|completion| completion.watch(&watcher));
        if first_ready().is_none() {
            let _ = with_stand_in(|| signal.recv_timeout(timeout));
        }
        completions().for_each(|completion| completion.unwatch(&watcher));
        first_ready()
    }

    /// Waits for the request and its callbacks, but leaves a failure for the file to report.
    pub fn outlast(&self) {
        if let Ok(request) = self.live() {
            request.outlast();
        }
    }

    pub fn cancel(&self) {
        if let Ok(request) = self.live() {
            request.cancel();
        }
    }

    /// Runs `callback` after completion: usually at once, if that has happened.
    pub fn notify(&self, callback: Callback) {
        // A chain of small reads, each started by the last one's callback, would nest without end.
        const DEEPEST: usize = 16;
        thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });

        let Ok(request) = self.live() else { return callback() };
        let Some(callback) = request.completion.keep_if_pending(callback) else { return };
        if DEPTH.get() >= DEEPEST && request.workers.start().is_ok() {
            request.completion.keep(callback);
            let entry = request.ledger.relist(request);
            return request
                .workers
                .offer(Arc::new(LateCallback { request: request.clone(), entry }));
        }
        DEPTH.set(DEPTH.get() + 1);
        callback();
        DEPTH.set(DEPTH.get() - 1);
    }

    /// The bytes moved so far, wherever in the request they lie.
    pub fn progress(&self) -> usize {
        self.0.completion.outcome().map_or_else(|| self.0.progress.moved(), |outcome| outcome.done)
    }
}

struct LateCallback {
    request: Arc<Request>,
    /// Its id in the ledger.
    entry: u64,
}

impl Errand for LateCallback {
    fn work(self: Arc<Self>) {
        self.request.completion.announce();
        self.request.ledger.strike_off(self.entry);
    }
}
