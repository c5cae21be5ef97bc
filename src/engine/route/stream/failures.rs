//! Keeping a stream's writes from storing what a failed read has left in their buffers.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, Weak};

use crate::cuda::StreamKey;
use crate::engine::request::{Outcome, OutcomeListener, Request};
use crate::error::{Error, Kind};
use crate::process::PerProcess;
use crate::storage::Direction;
use crate::sync::lock;

/// One stream's requests in flight, and its failed reads that are not reported yet.
#[derive(Default)]
pub(crate) struct StreamFailures(Mutex<State>);

#[derive(Default)]
struct State {
    /// The driver's number for the stream, which tells it from an earlier one with its handle.
    id: Option<u64>,
    /// Whether a cancelled read must be remembered too, since a graph's writes are made later.
    has_graphs: bool,
    reads: VecDeque<Weak<Request>>,
    writes: VecDeque<Weak<Request>>,
    failures: Vec<Failure>,
}

struct Failure {
    read: Weak<Request>,
    /// What later writes fail with.
    refusal: Error,
    /// The first of those writes, which reports the failure if the read's future is gone.
    first_refused: Option<Arc<Request>>,
}

impl Failure {
    fn is_reported_by_a_write(&self) -> bool {
        let is_reported = |write: &Arc<Request>| {
            write.is_complete() && !write.trackers.iter().any(|it| it.is_unreported(write))
        };
        self.read.strong_count() == 0 && self.first_refused.as_ref().is_some_and(is_reported)
    }

    fn refuse(&mut self, write: &Arc<Request>) {
        write.fail_remaining(self.refusal.clone());
        self.first_refused.get_or_insert_with(|| write.clone());
    }
}

fn is_pending(request: &Weak<Request>) -> bool {
    request.upgrade().is_some_and(|request| !request.is_complete())
}

impl StreamFailures {
    /// Finds the record of a stream. `id` is None while the stream is captured, or without CUDA.
    pub fn of(name: StreamKey, id: Option<u64>) -> Arc<Self> {
        static STREAMS: PerProcess<Mutex<HashMap<StreamKey, Arc<StreamFailures>>>> =
            PerProcess::new();
        let mut streams = STREAMS.lock();
        if streams.len() == streams.capacity() {
            streams.retain(|_, it| Arc::strong_count(it) > 1 || !lock(&it.0).failures.is_empty());
            let live = streams.len();
            streams.reserve(live + 8);
        }
        let found = streams.entry(name).or_default();
        if id.is_some()
            && std::mem::replace(&mut lock(&found.0).id, id).is_some_and(|old| Some(old) != id)
        {
            *found = Arc::new(Self(Mutex::new(State { id, ..State::default() })));
        }
        found.clone()
    }

    /// Notes that a transfer on the stream has been captured.
    pub fn expect_replays(&self) {
        lock(&self.0).has_graphs = true;
    }

    /// Returns the error that a write must fail with if it is submitted now.
    pub fn refusal(&self) -> Option<Error> {
        let failures = &mut lock(&self.0).failures;
        failures.retain(|failure| !failure.is_reported_by_a_write());
        failures.first().map(|failure| failure.refusal.clone())
    }

    /// Returns whether a write that is submitted now might have to be refused.
    pub fn may_refuse(&self) -> bool {
        self.refusal().is_some() || lock(&self.0).reads.iter().rev().any(is_pending)
    }

    /// Adds a request that is on hold until its stream gets to it, or that has ended.
    pub fn enter(self: &Arc<Self>, request: &Arc<Request>, direction: Direction) {
        if direction == Direction::Read {
            request.set_listener(self.clone());
            request.completion.outcome().inspect(|outcome| self.concluded(request, outcome));
        }
        let State { reads, writes, failures, .. } = &mut *lock(&self.0);
        let queue = if direction == Direction::Read { reads } else { writes };
        while queue.front().is_some_and(|oldest| !is_pending(oldest)) {
            queue.pop_front();
        }
        queue.push_back(Arc::downgrade(request));
        if direction == Direction::Write {
            failures.retain(|failure| !failure.is_reported_by_a_write());
            failures.iter_mut().for_each(|failure| failure.refuse(request));
        }
    }
}

impl OutcomeListener for StreamFailures {
    fn concluded(&self, read: &Arc<Request>, outcome: &Outcome) {
        let Some(error) = &outcome.error else { return };
        let problem = format!("an earlier read on its stream has failed ({error})");
        let remedy = "the stream takes writes again once that read's future has been waited for";
        let refusal = Error::new(Kind::Io, problem).with_remedy(remedy);
        let mut failure = Failure { read: Arc::downgrade(read), refusal, first_refused: None };
        let mut state = lock(&self.0);
        // Whoever cancels a read knows not to store its buffer in a later write.
        let is_lasting = error.kind != Kind::Cancelled || state.has_graphs;
        let refused = read.id..if is_lasting { u64::MAX } else { read.cancelled_at.load(SeqCst) };
        let later =
            state.writes.iter().filter_map(Weak::upgrade).filter(|it| refused.contains(&it.id));
        later.for_each(|write| failure.refuse(&write));
        if is_lasting {
            state.failures.push(failure);
        }
    }

    fn reported(&self, read: &Request) {
        lock(&self.0).failures.retain(|failure| !std::ptr::eq(failure.read.as_ptr(), read));
    }
}
