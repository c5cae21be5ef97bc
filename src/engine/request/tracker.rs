//! Tracks a file's requests in flight, and its write failures that are not reported yet.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, RwLock, Weak};

use super::Request;
use super::outcome::Outcome;
use crate::error::{Error, Kind, Result};
use crate::logging::print_warning;
use crate::process::PerProcess;
use crate::storage::Direction;
use crate::sync::lock;

/// The trackers of a request's files, of which there is usually one.
pub(crate) type Trackers = smallvec::SmallVec<[Arc<RequestTracker>; 1]>;

static ALL: PerProcess<Mutex<Vec<Weak<RequestTracker>>>> = PerProcess::new();

/// Calls that have been accepted, and whose requests are made only when someone needs them.
pub(crate) trait Deferred: Send + Sync {
    /// Makes and admits the requests, unless that has happened.
    fn make_requests(&self);
}

/// One file's requests in flight, which a sync or a close waits for, and its unreported failures.
pub(crate) struct RequestTracker {
    file_name: String,
    state: Mutex<TrackerState>,
    /// Calls without requests. The lock is separate, since the workers keep `state` busy.
    deferred: Mutex<HashMap<u64, Arc<dyn Deferred>>>,
    /// Locked for reading by each transfer that runs on its caller without a request.
    inline_transfers: RwLock<()>,
    /// How many [`AdmissionGuard`]s there are.
    admitting: AtomicUsize,
    /// The snapshots that may be in flight, each with the offsets that it may write, and whether there are any.
    snapshots: Mutex<VecDeque<(Range<u64>, Weak<Request>)>>,
    has_snapshots: AtomicBool,
}

#[derive(Default)]
struct TrackerState {
    /// A request stays here until its callbacks have run.
    in_flight: HashMap<u64, Arc<Request>>,
    /// Appends, uploads, snapshots and jobs run in turn. This one may run, and the others are on hold behind it.
    appending: Option<u64>,
    waiting_to_append: BTreeSet<u64>,
    unreported: BTreeMap<u64, Error>,
    /// The first write or sync that failed or was cancelled, whether or not it was reported.
    first_loss: Option<Error>,
    /// Whether what was written is discarded unless the file is published or closed.
    awaits_close: bool,
}

/// Makes a drain wait for a request that has its file, and is about to be admitted.
pub(crate) struct AdmissionGuard<'a>(&'a AtomicUsize);

impl Drop for AdmissionGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// Returns a new id for a request. Ids rise in the order of the calls.
pub(crate) fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

impl RequestTracker {
    /// Makes a tracker, and lists it for the exit handler.
    pub fn new(file_name: &str) -> Arc<Self> {
        let (state, deferred, inline_transfers, admitting) = Default::default();
        let file_name = file_name.to_owned();
        let (snapshots, has_snapshots) = Default::default();
        let tracker = Arc::new(Self {
            file_name,
            state,
            deferred,
            inline_transfers,
            admitting,
            snapshots,
            has_snapshots,
        });
        let mut all = ALL.lock();
        if all.len() == all.capacity() {
            all.retain(|tracker| tracker.strong_count() > 0);
            let live = all.len();
            all.reserve(live);
        }
        all.push(Arc::downgrade(&tracker));
        tracker
    }

    /// Returns every live tracker of this process.
    pub fn all() -> Vec<Arc<Self>> {
        ALL.get().map_or(Vec::new(), |all| lock(all).iter().filter_map(Weak::upgrade).collect())
    }

    /// Returns the name that messages use.
    pub fn file_name(&self) -> &str {
        &self.file_name
    }

    /// Announces a request. Drains wait until the guard is dropped.
    pub fn begin_admission(&self) -> AdmissionGuard<'_> {
        self.admitting.fetch_add(1, SeqCst);
        AdmissionGuard(&self.admitting)
    }

    /// Notes calls that have no requests yet, so that a drain can have those made.
    pub fn add_deferred(&self, id: u64, calls: Arc<dyn Deferred>) {
        lock(&self.deferred).insert(id, calls);
    }

    /// Forgets deferred calls, once their requests are admitted.
    pub fn remove_deferred(&self, id: u64) {
        lock(&self.deferred).remove(&id);
    }

    /// Lists requests as in flight. One that appends is put on hold behind earlier appends.
    pub fn add(&self, requests: &[Arc<Request>], is_serial: bool) {
        let mut state = lock(&self.state);
        state.in_flight.extend(requests.iter().map(|it| (it.id, it.clone())));
        for request in requests.iter().filter(|_| is_serial) {
            if state.appending.is_none() {
                state.appending = Some(request.id);
            } else {
                request.hold();
                state.waiting_to_append.insert(request.id);
            }
        }
    }

    /// Notes a snapshot, which later requests for these offsets must not overtake.
    pub fn add_snapshot(&self, request: &Arc<Request>, extent: Range<u64>) {
        let mut snapshots = lock(&self.snapshots);
        let has_ended = |it: &Weak<Request>| it.upgrade().is_none_or(|it| it.is_complete());
        while snapshots.front().is_some_and(|(_, it)| has_ended(it)) {
            snapshots.pop_front();
        }
        snapshots.push_back((extent, Arc::downgrade(request)));
        self.has_snapshots.store(true, SeqCst);
    }

    /// Waits for the snapshots so far that may write any of these offsets.
    #[inline]
    pub fn wait_for_snapshots(&self, extent: Range<u64>) {
        if self.has_snapshots.load(SeqCst) {
            let overlaps =
                |it: &&(Range<u64>, _)| it.0.start < extent.end && extent.start < it.0.end;
            let earlier = Vec::from_iter(
                lock(&self.snapshots).iter().filter(overlaps).filter_map(|it| it.1.upgrade()),
            );
            earlier.iter().for_each(|request| _ = request.help_and_wait());
        }
    }

    /// Waits for the requests so far that do not run in turn.
    pub fn drain_unordered(&self) {
        let state = lock(&self.state);
        let is_in_turn =
            |id: &u64| state.appending == Some(*id) || state.waiting_to_append.contains(id);
        let others =
            Vec::from_iter(state.in_flight.values().filter(|it| !is_in_turn(&it.id)).cloned());
        drop(state);
        others.iter().for_each(|request| _ = request.help_and_wait());
    }

    /// Removes entries whose callbacks have run. The caller holds references to their requests.
    pub fn remove(&self, entries: impl IntoIterator<Item = u64>) {
        let mut state = lock(&self.state);
        entries.into_iter().for_each(|entry| drop(state.in_flight.remove(&entry)));
    }

    /// Notes that written data is lost. Only the first such error is kept.
    pub fn note_loss(&self, error: &Error) {
        lock(&self.state).first_loss.get_or_insert_with(|| error.clone());
    }

    /// Returns the first write or sync that failed or was cancelled, reported or not.
    pub fn first_loss(&self) -> Option<Error> {
        lock(&self.state).first_loss.clone()
    }

    /// Notes a failed write. This comes before the outcome is visible, so no sync misses it.
    pub fn note_failure(&self, request: &Request, error: &Error) {
        self.note_loss(error);
        if error.kind != Kind::Cancelled {
            lock(&self.state).unreported.insert(request.id, error.clone());
        }
    }

    /// Lets the next append go, if this request was one.
    pub fn release_next_append(&self, request: &Request) {
        let mut state = lock(&self.state);
        state.waiting_to_append.remove(&request.id);
        if state.appending == Some(request.id) {
            state.appending = state.waiting_to_append.pop_first();
            let next = state.appending.map(|id| state.in_flight[&id].clone());
            drop(state);
            next.into_iter().for_each(Request::release);
        }
    }

    /// Notes that the application has been given this request's failure.
    pub fn mark_reported(&self, request: &Request) {
        lock(&self.state).unreported.remove(&request.id);
    }

    /// Returns whether a write's failure is still to be reported.
    pub fn is_unreported(&self, request: &Request) -> bool {
        lock(&self.state).unreported.contains_key(&request.id)
    }

    /// Notes whether the file is an atomic one, or an upload, that is still open.
    pub fn set_awaits_close(&self, awaits_close: bool) {
        lock(&self.state).awaits_close = awaits_close;
    }

    /// Tells the user of losses that no call can report any more.
    pub fn report_losses(&self) {
        if let Err(failure) = self.take_failures() {
            print_warning(format!("a write has failed, and nothing has waited for it: {failure}"));
        }
        if std::mem::take(&mut lock(&self.state).awaits_close) {
            let problem = "was never published or closed, so what was written to it is discarded";
            print_warning(format!("{} {problem}", self.file_name));
        }
    }

    /// Lists a completed request again, for a late callback.
    pub fn add_again(&self, entry: u64, request: &Arc<Request>) {
        lock(&self.state).in_flight.insert(entry, request.clone());
    }

    /// Runs a transfer that has no request, so that [`Self::drain`] still waits for it.
    pub fn run_without_request(
        &self,
        direction: Direction,
        transfer: impl FnOnce() -> Outcome,
    ) -> Outcome {
        let _running = self.inline_transfers.read();
        let outcome = transfer();
        if direction == Direction::Write {
            outcome.error.as_ref().inspect(|error| self.note_loss(error));
        }
        outcome
    }

    /// Returns the requests in flight that are not in `seen`, and sets `seen` to all in flight.
    pub fn new_requests(&self, seen: &mut BTreeSet<u64>) -> Vec<Arc<Request>> {
        let deferred: Vec<_> = lock(&self.deferred).values().cloned().collect();
        deferred.iter().for_each(|calls| calls.make_requests());
        let state = lock(&self.state);
        let before = std::mem::replace(seen, state.in_flight.keys().copied().collect());
        seen.difference(&before).map(|id| state.in_flight[id].clone()).collect()
    }

    /// Waits for the requests submitted so far.
    pub fn drain(&self) {
        while self.admitting.load(SeqCst) > 0 {
            std::thread::yield_now();
        }
        drop(self.inline_transfers.write());
        for request in self.new_requests(&mut BTreeSet::new()) {
            request.help_and_wait();
        }
    }

    /// Waits for the requests so far, their callbacks, and the requests that those start.
    pub fn drain_with_callbacks(&self) {
        let mut seen = BTreeSet::new();
        loop {
            drop(self.inline_transfers.write());
            let requests = self.new_requests(&mut seen);
            if requests.is_empty() {
                return;
            }
            requests.iter().for_each(Request::wait_with_callbacks);
        }
    }

    /// Fails with the earliest unreported write failure, and marks them all as reported.
    pub fn take_failures(&self) -> Result<()> {
        let mut failures = std::mem::take(&mut lock(&self.state).unreported).into_values();
        match (failures.next(), failures.len()) {
            (None, _) => Ok(()),
            (Some(first), 0) => Err(first),
            (Some(first), 1) => Err(first.with_remedy("1 more write failed")),
            (Some(first), others) => Err(first.with_remedy(format!("{others} more writes failed"))),
        }
    }
}

impl Drop for RequestTracker {
    /// A batch of paths has no close that could report its failure.
    fn drop(&mut self) {
        self.report_losses();
    }
}
