//! The caller's side of a request.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::request::Request;
use super::request::complete::run_late_callback;
use super::request::completion::Callback;
use super::request::outcome::Outcome;
use super::request::replays::Replays;
use super::request::workers::block_in_place;
use super::route::batch::results::ItemResults;
use super::route::small_reads::pending::PendingReads;
use crate::error::{Error, Result};

/// Dropping it detaches the request, which goes on.
#[derive(Clone)]
pub struct Future(Source);

#[derive(Clone)]
enum Source {
    Request(Arc<Request>),
    /// A captured transfer. Once there has been a replay, that stands in for the request.
    Replays(Arc<Request>, Arc<Replays>),
    /// With its index. Its request is made when it is needed.
    Pending(Arc<PendingReads>, usize),
}

/// None stands for never, as does a time too far away to represent.
fn deadline(timeout: Duration) -> Option<Instant> {
    Instant::now().checked_add(timeout)
}

impl Future {
    pub(super) fn of(request: Arc<Request>) -> Self {
        Self(Source::Request(request))
    }

    pub(super) fn of_replays(replays: Arc<Replays>) -> Self {
        Self(Source::Replays(replays.latest(), replays))
    }

    pub(super) fn of_pending(pending: Arc<PendingReads>, index: usize) -> Self {
        Self(Source::Pending(pending, index))
    }

    /// Its first request, if there is one yet.
    pub(super) fn made(&self) -> Option<&Arc<Request>> {
        match &self.0 {
            Source::Request(request) | Source::Replays(request, _) => Some(request),
            Source::Pending(pending, index) => Some(&pending.sealed()?[*index]),
        }
    }

    fn replays(&self) -> Option<&Replays> {
        if let Source::Replays(_, replays) = &self.0 { Some(replays) } else { None }
    }

    fn outcome_at_fork(&self) -> Option<&Outcome> {
        self.made()?.completion.outcome()
    }

    /// A forked child has none of the threads that would finish the request.
    fn live(&self) -> Result<Arc<Request>> {
        let file_name = match &self.0 {
            Source::Request(request) | Source::Replays(request, _)
                if !request.born_in.is_current() =>
            {
                request.file_name()
            }
            Source::Pending(pending, _) if !pending.born_in.is_current() => {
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

    fn collect(&self, wait: impl FnOnce(&Arc<Request>) -> Option<&Outcome>) -> Option<Outcome> {
        let request = match self.live() {
            Ok(request) => request,
            Err(error) => {
                return Some(self.outcome_at_fork().cloned().unwrap_or(error.into()));
            }
        };
        wait(&request)?;
        let request = self.replays().and_then(|replays| replays.take_failed()).unwrap_or(request);
        let outcome = request.completion.outcome()?;
        if outcome.error.is_some() {
            request.note_reported();
        }
        Some(outcome.clone())
    }

    pub fn wait(&self) -> Outcome {
        self.collect(|request| Some(request.help_and_wait())).expect("finish always has an outcome")
    }

    pub fn wait_for(&self, timeout: Duration) -> Option<Outcome> {
        self.collect(|request| request.completion.wait(deadline(timeout)))
    }

    /// The position of the first future that is ready, once one is.
    pub fn wait_any(futures: &[Option<Self>], timeout: Duration) -> Option<usize> {
        let requests: Vec<_> =
            futures.iter().map(|future| future.as_ref().map(Self::live)).collect();
        let is_ready = |live: &Result<Arc<Request>>| {
            live.iter().all(|request| request.completion.outcome().is_some())
        };
        let first_ready = || requests.iter().position(|live| live.as_ref().is_some_and(is_ready));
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
        if let Ok(request) = self.live() {
            request.wait_with_callbacks();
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

        let unkept = match &self.0 {
            Source::Pending(pending, index) if pending.born_in.is_current() => {
                pending.keep(*index, callback)
            }
            _ => Some(callback),
        };
        let Some(callback) = unkept else { return };
        let Ok(request) = self.live() else { return callback.call() };
        let Some(callback) = request.completion.keep_if_pending(callback) else { return };
        if DEPTH.get() >= DEEPEST && request.workers.start().is_ok() {
            return run_late_callback(request, callback);
        }
        DEPTH.set(DEPTH.get() + 1);
        callback.call();
        DEPTH.set(DEPTH.get() - 1);
    }

    /// The bytes moved so far, wherever in the request they lie.
    pub fn progress(&self) -> usize {
        let at_fork = || self.outcome_at_fork().map_or(0, |outcome| outcome.done);
        self.live().map_or_else(|_| at_fork(), |request| request.moved())
    }

    fn results(&self) -> Result<Arc<ItemResults>> {
        let request = self.live()?;
        let request = self.replays().map_or(request, |replays| replays.shown());
        request.results.clone().ok_or_else(|| {
            // A replay that could not start has none either.
            let replay = self.replays().filter(|_| request.trackers.is_empty());
            let cause = replay.and_then(|_| request.completion.outcome()?.error.clone());
            cause.unwrap_or_else(|| Error::invalid("the future is not a batch's"))
        })
    }

    /// None while that item of the batch is not finished.
    pub fn item(&self, index: usize) -> Result<Option<Outcome>> {
        self.results()?.outcome_of(index)
    }

    /// Up to `most` finished items that no call has returned: none if all have been, and None if
    /// the time runs out first.
    pub fn collect_items(&self, most: usize, timeout: Duration) -> Result<Option<Vec<u32>>> {
        Ok(self.results()?.collect(most, deadline(timeout)))
    }
}
