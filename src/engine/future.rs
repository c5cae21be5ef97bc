//! The caller's side of a request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::completion::Callback;
use super::outcome::Outcome;
use super::request::Request;
use super::workers::with_stand_in;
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
            request.finish();
            request.completion.wait_for_callbacks();
        }
    }

    pub fn cancel(&self) {
        if let Ok(request) = self.live() {
            request.cancel();
        }
    }

    pub fn notify(&self, callback: Callback) {
        match self.live() {
            Ok(request) => request.completion.on_completion(callback),
            Err(_) => callback(),
        }
    }

    /// The bytes moved so far, wherever in the request they lie.
    pub fn progress(&self) -> usize {
        self.0.completion.outcome().map_or_else(|| self.0.progress.moved(), |outcome| outcome.done)
    }
}
