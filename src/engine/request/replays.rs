//! The requests that the replays of one captured transfer have made.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::Request;
use super::workers::WorkerPool;
use crate::error::Error;
use crate::storage::Direction;
use crate::sync::lock;

/// Which requests a captured transfer's future stands for.
pub struct Replays(Mutex<State>);

struct State {
    /// Before the first replay, it is one that has failed for that reason.
    latest: Arc<Request>,
    /// The first earlier one whose failure has not been reported.
    failed: Option<Arc<Request>>,
    /// The one of those that the last wait has reported.
    shown: Option<Arc<Request>>,
}

impl Replays {
    /// Makes the record of a transfer that has just been captured.
    pub fn new(workers: Arc<WorkerPool>) -> Arc<Self> {
        let too_early = Error::invalid("the transfer was captured, and no replay of it has begun")
            .with_remedy("launch the graph, and wait for its stream");
        let latest = Request::ended(too_early.into(), workers);
        latest.note_reported();
        Arc::new(Self(Mutex::new(State { latest, failed: None, shown: None })))
    }

    pub fn latest(&self) -> Arc<Request> {
        lock(&self.0).latest.clone()
    }

    /// An earlier replay that a wait must report first.
    pub fn take_failed(&self) -> Option<Arc<Request>> {
        let mut state = lock(&self.0);
        state.shown = state.failed.take();
        state.shown.clone()
    }

    /// The replay whose items explain what the last wait returned.
    pub fn shown(&self) -> Arc<Request> {
        let state = lock(&self.0);
        state.shown.as_ref().unwrap_or(&state.latest).clone()
    }

    /// Makes `request` the latest replay, and remembers an earlier failure.
    pub fn begin(&self, request: Arc<Request>) {
        let mut state = lock(&self.0);
        let previous = std::mem::replace(&mut state.latest, request);
        let has_failed =
            previous.completion.outcome().is_some_and(|outcome| outcome.error.is_some());
        if has_failed && !previous.was_reported.load(Relaxed) {
            match &state.failed {
                None => state.failed = Some(previous),
                // No wait will give this one, so it must not hold up the stream's writes for good.
                Some(_) if previous.direction == Direction::Read => previous.note_reported(),
                Some(_) => {}
            }
        }
        state.shown = None;
    }
}
