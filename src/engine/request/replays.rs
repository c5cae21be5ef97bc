//! The requests that the replays of one captured transfer have made.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::Request;
use super::workers::WorkerPool;
use crate::error::Error;
use crate::storage::Direction;
use crate::sync::lock;

/// Which requests a captured transfer's future stands for.
pub(crate) struct Replays(Mutex<State>);

struct State {
    /// Before the first replay, this is a failed request whose error says so.
    latest: Arc<Request>,
    /// The first earlier replay whose failure has not been reported.
    failed: Option<Arc<Request>>,
    /// The earlier replay whose failure the last wait has returned.
    last_reported: Option<Arc<Request>>,
}

impl Replays {
    /// Makes the record of a transfer that has just been captured.
    pub fn new(workers: Arc<WorkerPool>) -> Arc<Self> {
        let too_early = Error::invalid("the transfer was captured, and no replay of it has begun")
            .with_remedy("launch the graph, and wait for its stream");
        let latest = Request::ended(too_early.into(), workers);
        latest.note_reported();
        Arc::new(Self(Mutex::new(State { latest, failed: None, last_reported: None })))
    }

    /// Returns the request of the latest replay.
    pub fn latest(&self) -> Arc<Request> {
        lock(&self.0).latest.clone()
    }

    /// Takes an earlier replay whose failure a wait must report first.
    pub fn take_failed(&self) -> Option<Arc<Request>> {
        let mut state = lock(&self.0);
        state.last_reported = state.failed.take();
        state.last_reported.clone()
    }

    /// Returns the replay whose items explain what the last wait returned.
    pub fn last_reported(&self) -> Arc<Request> {
        let state = lock(&self.0);
        state.last_reported.as_ref().unwrap_or(&state.latest).clone()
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
                // No wait will return this failure, so it must not block the stream's writes.
                Some(_) if previous.direction == Direction::Read => previous.note_reported(),
                Some(_) => {}
            }
        }
        state.last_reported = None;
    }
}
