//! One request in flight, and how threads share its tasks.
//!
//! A thread joins a request as a runner, claims tasks until none is left, and settles them once
//! their memory is no longer touched. Whoever settles the last task completes the request. Workers
//! join through tickets in their queue; a caller that waits joins by itself.

use std::any::Any;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::batch::Results;
use super::completion::{Callback, Completion};
use super::ledger::{self, Ledgers};
use super::outcome::Outcome;
use super::trace::Trace;
use super::work::{Booking, Work};
use super::workers::{Errand, Workers};
use crate::error::{Error, Kind, catch_panic};
use crate::process::Generation;
use crate::staging::{Berth, Strip};
use crate::storage::Direction;
use crate::sync::{Isolated, lock, spin_for};

/// How long a worker stays with one request while another is waiting.
const TURN: Duration = Duration::from_millis(1);
/// How long a caller that has run out of tasks waits for its turn to complete the request.
const LINGER: Duration = Duration::from_micros(100);

/// What a request has if a stream waits for it. No thread may then call CUDA on its behalf.
pub struct OnStream {
    /// They run it in place of the workers, and never run a callback.
    pub feeders: Arc<Workers>,
    pub berth: Arc<Berth>,
    /// References that outlast the work's own, and are safe to drop on any thread.
    pub keeps: Mutex<Option<Box<dyn Any + Send>>>,
}

/// Hears of a request's end, and of the report of its failure.
pub trait Observer: Send + Sync {
    /// Comes before the outcome is visible, and before the request's stream goes on.
    fn concluded(&self, request: &Arc<Request>, outcome: &Outcome);
    fn reported(&self, request: &Request);
}

pub struct Request {
    pub id: u64,
    pub direction: Direction,
    pub born_in: Generation,
    pub completion: Completion,
    pub ledgers: Ledgers,
    pub results: Option<Arc<Results>>,
    pub workers: Arc<Workers>,
    /// Whether a wait has returned its failure.
    pub was_reported: AtomicBool,
    /// Given up at completion, so that a future does not keep its files open.
    work: Mutex<Option<Arc<dyn Work>>>,
    trace: Mutex<Option<Box<Trace>>>,
    on_stream: Option<OnStream>,
    observer: OnceLock<Arc<dyn Observer>>,
    tasks: u64,
    threads: usize,
    /// How many things must happen before it may start.
    holds: AtomicUsize,
    next_task: Isolated<AtomicU64>,
    unsettled: AtomicU64,
    runners: AtomicUsize,
    tickets: AtomicUsize,
}

impl Request {
    /// The request starts with one hold, which its maker gives up.
    ///
    /// # Safety
    /// The work's memory is lent to the request until it completes.
    pub unsafe fn new(
        booking: Booking,
        workers: Arc<Workers>,
        on_stream: Option<OnStream>,
    ) -> Arc<Self> {
        let Booking { work, ledgers, results } = booking;
        let (direction, tasks, threads) = (work.direction(), work.tasks(), work.threads());
        let (unsettled, work) = (tasks.into(), Mutex::new(Some(work)));
        let blank = Self::blank(workers);
        Arc::new(Self {
            direction,
            ledgers,
            results,
            on_stream,
            tasks,
            threads,
            unsettled,
            work,
            ..blank
        })
    }

    /// A request that has ended before it began.
    pub fn ended(outcome: Outcome, workers: Arc<Workers>) -> Arc<Self> {
        let request = Self::blank(workers);
        request.completion.set(outcome);
        Arc::new(request)
    }

    fn blank(workers: Arc<Workers>) -> Self {
        Self {
            id: ledger::next_id(),
            direction: Direction::Read,
            born_in: Generation::current(),
            completion: Completion::default(),
            ledgers: Ledgers::new(),
            results: None,
            workers,
            was_reported: false.into(),
            work: Mutex::new(None),
            trace: Mutex::new(None),
            on_stream: None,
            observer: OnceLock::default(),
            tasks: 0,
            threads: 0,
            holds: 1.into(),
            next_task: Isolated::default(),
            unsettled: 0.into(),
            runners: 0.into(),
            tickets: 0.into(),
        }
    }

    /// For messages.
    pub fn file_name(&self) -> &str {
        self.ledgers.first().map_or("a graph", |ledger| ledger.file_name())
    }

    /// Enters the request in the books. It completes only after this.
    pub fn admit(self: &Arc<Self>, appends: bool) {
        self.begin(true);
        self.ledgers.iter().for_each(|ledger| ledger.admit(self, appends));
        self.allow_completion();
    }

    /// Comes before it enters its ledgers, and [`Self::allow_completion`] after.
    pub fn begin(&self, may_trace: bool) {
        let work = self.claimed_work();
        work.begin();
        if let trace @ Some(_) = may_trace.then(|| Trace::begin(&*work)).flatten() {
            *lock(&self.trace) = trace;
        }
        drop(work);
        // Once it is in one ledger, an exit may cancel it.
        self.unsettled.fetch_add(1, Relaxed);
    }

    fn allow_completion(self: &Arc<Self>) {
        self.settle(1);
    }

    /// The same, for a thread that a callback might wait for. The workers have been started.
    pub fn allow_completion_elsewhere(self: &Arc<Self>) {
        if self.unsettled.fetch_sub(1, AcqRel) == 1 {
            self.conclude();
            self.completion.wake();
            self.announce_on_a_worker(self.id);
        }
    }

    pub fn hold(&self) {
        self.holds.fetch_add(1, Relaxed);
    }

    /// Gives up a hold. After the last, the workers take over. This makes no CUDA call.
    pub fn release(self: Arc<Self>) {
        if self.holds.fetch_sub(1, AcqRel) == 1 {
            self.offer_ticket();
        }
    }

    /// Gives up a hold. If it is the last, the caller sees to it that the request runs.
    pub fn release_to_caller(&self) {
        self.holds.fetch_sub(1, AcqRel);
    }

    /// Gives up a hold. After the last, this thread runs the request.
    pub fn release_and_run(self: &Arc<Self>) {
        if self.holds.fetch_sub(1, AcqRel) != 1 {
            return;
        }
        if self.threads <= 1 {
            return self.run(false, || false);
        }
        // This thread tries to be the one that completes it, since it has the request's state cached.
        let is_open = |unsettled| (unsettled > 0).then_some(unsettled + 1);
        if self.unsettled.fetch_update(AcqRel, Acquire, is_open).is_ok() {
            self.run(false, || false);
            spin_for(LINGER, || (self.unsettled.load(Acquire) == 1).then_some(()));
            self.settle(1);
        }
    }

    /// Makes a request that is on hold fail when its time comes.
    pub fn doom(&self, error: Error) {
        lock(&self.work).as_ref().inspect(|work| work.doom(error));
    }

    pub fn moved(&self) -> usize {
        let so_far = lock(&self.work).as_ref().map(|work| work.moved());
        // Without work, the outcome is about to be set.
        so_far.or_else(|| self.completion.wait(None).map(|outcome| outcome.done)).unwrap_or(0)
    }

    /// Helps with the remaining tasks, then waits for the rest.
    pub fn finish(self: &Arc<Self>) -> &Outcome {
        if self.holds.load(Acquire) == 0 {
            self.run(false, || false);
        }
        self.completion.wait(None).expect("a wait without a deadline ends with the outcome")
    }

    /// Waits for the request and its callbacks.
    pub fn outlast(self: &Arc<Self>) {
        self.finish();
        self.completion.wait_for_callbacks(None);
    }

    /// Notes that the caller has been told of its failure.
    pub fn note_reported(&self) {
        self.was_reported.store(true, Relaxed);
        self.ledgers.iter().for_each(|ledger| ledger.collect(self));
        self.observer.get().inspect(|observer| observer.reported(self));
    }

    /// A request has at most one observer.
    pub fn observe(&self, observer: Arc<dyn Observer>) {
        let _ = self.observer.set(observer);
    }

    pub fn cancel(self: &Arc<Self>) {
        self.abort(Error::new(Kind::Cancelled, "it was cancelled"));
    }

    /// Drops the tasks that have not started, and those that wait for a server.
    pub fn abort(self: &Arc<Self>, cause: Error) {
        let skipped = self.skip_to(self.tasks, Some(cause.clone()));
        lock(&self.work).as_ref().inspect(|work| work.interrupt(&cause));
        self.settle(skipped);
    }

    /// For a read of one row: whether it would not come from the page cache.
    pub fn awaits_disk(&self) -> bool {
        let Some(work) = lock(&self.work).clone() else { return false };
        let is_cached = |row: &Strip| {
            let file = work.items().and_then(|items| items.storage(0).ok());
            file.is_some_and(|file| file.is_cached(row.piece.offset))
        };
        !work.transfer().reads_cache() || !work.rows().iter().flatten().all(is_cached)
    }

    pub fn is_on_stream(&self) -> bool {
        self.on_stream.is_some()
    }

    /// For an exit: lets its stream go on, although a task of it has stalled.
    pub fn desert_stream(&self) {
        let cause = Error::new(Kind::Cancelled, "the process is exiting");
        self.on_stream.as_ref().inspect(|on_stream| on_stream.berth.desert(cause));
    }

    /// Ends a request whose start has failed. The caller reports that.
    pub fn refuse(self: &Arc<Self>, cause: &Error) {
        self.abort(cause.clone());
        self.note_reported();
    }

    /// For a request on hold that something other than threads will do. False if it was cancelled.
    /// Otherwise [`Self::settle_all`] must follow.
    pub fn claim_all(&self) -> bool {
        self.next_task.fetch_max(self.tasks, SeqCst) == 0
    }

    pub fn settle_all(self: &Arc<Self>, record: impl FnOnce(&dyn Work)) {
        record(&*self.claimed_work());
        self.settle(self.tasks);
    }

    /// After [`Self::claim_all`], for a read that is merged with others. True if that has completed
    /// it, and the caller must now announce it and strike it off.
    pub fn settle_quietly(self: &Arc<Self>) -> bool {
        let is_last = self.unsettled.fetch_sub(self.tasks, AcqRel) == self.tasks;
        if is_last {
            self.conclude();
        }
        is_last
    }

    /// Claims the remaining tasks before `end`, to leave them undone, and returns how many they are.
    fn skip_to(&self, end: u64, cause: Option<Error>) -> u64 {
        let first = self.next_task.fetch_max(end, SeqCst).min(end);
        if first < end {
            self.claimed_work().skip(first..end, cause);
        }
        end - first
    }

    fn unclaimed(&self) -> u64 {
        self.tasks.saturating_sub(self.next_task.load(SeqCst))
    }

    fn claim(&self) -> Option<u64> {
        Some(self.next_task.fetch_add(1, SeqCst)).filter(|&task| task < self.tasks)
    }

    /// Joins as a runner, if there is room for one, until no task is left or `must_yield`.
    fn run(self: &Arc<Self>, helps_to_wake: bool, must_yield: impl Fn() -> bool) {
        let join = |runners| (runners < self.threads).then_some(runners + 1);
        if self.unclaimed() == 0 {
            return;
        }
        let Ok(others) = self.runners.fetch_update(SeqCst, SeqCst, join) else { return };
        // Workers that are awake come soonest if one thread calls them all, and holds no task meanwhile.
        if others == 0 || helps_to_wake {
            self.recruit();
        }
        let mut claimed = 0;
        if let Some(first) = self.claim() {
            let work = self.claimed_work();
            let rest = std::iter::from_fn(|| (!must_yield()).then(|| self.claim())?);
            let mut tasks = std::iter::once(first).chain(rest).filter(|&task| {
                claimed += 1;
                let useful = work.next_useful(task);
                if useful != task {
                    work.skip(task..task + 1, None);
                    claimed += self.skip_to(useful, None);
                } else if task != first {
                    self.recruit();
                }
                useful == task
            });
            let ran = catch_panic(|| {
                // SAFETY: the promise made to `new`; each task is claimed by one runner.
                unsafe { work.run(&mut tasks) };
                Ok(())
            });
            ran.unwrap_or_else(|bug| work.doom(bug));
            claimed = claimed.max(1);
        }
        self.runners.fetch_sub(1, SeqCst);
        if self.unclaimed() > 0 {
            self.clone().offer_ticket();
        }
        self.settle(claimed);
    }

    /// For a thread that holds a claim, which keeps the request from completing.
    pub fn claimed_work(&self) -> Arc<dyn Work> {
        lock(&self.work).clone().expect("the request has not completed")
    }

    fn crew(&self) -> &Arc<Workers> {
        self.on_stream.as_ref().map_or(&self.workers, |on_stream| &on_stream.feeders)
    }

    /// Calls in idle workers.
    fn recruit(self: &Arc<Self>) {
        let crew = self.crew();
        loop {
            let vacancies = self.threads.saturating_sub(self.runners.load(SeqCst));
            let wanted = if vacancies == 0 { 0 } else { vacancies.min(self.unclaimed() as usize) };
            let issue = |tickets| (tickets < wanted).then_some(tickets + 1);
            if wanted == 0
                || crew.capacity() == 0
                || crew.start().is_err()
                || self.tickets.fetch_update(SeqCst, SeqCst, issue).is_err()
            {
                return;
            }
            crew.offer(self.clone());
        }
    }

    pub fn offer_ticket(self: Arc<Self>) {
        self.tickets.fetch_add(1, SeqCst);
        self.crew().clone().offer(self);
    }

    fn settle(self: &Arc<Self>, tasks: u64) {
        if tasks > 0 && self.unsettled.fetch_sub(tasks, AcqRel) == tasks {
            self.complete();
        }
    }

    fn conclude(self: &Arc<Self>) {
        let outcome = self.claimed_work().conclude();
        let work = lock(&self.work).take().expect("a request completes once");
        if self.direction == Direction::Write && outcome.error.is_some() {
            for (index, ledger) in self.ledgers.iter().enumerate() {
                work.failure_of(index, &outcome).inspect(|error| ledger.note_failure(self, error));
            }
        }
        drop(work);
        self.observer.get().inspect(|observer| observer.concluded(self, &outcome));
        let trace = lock(&self.trace).take();
        match trace.and_then(|trace| trace.count(&outcome)) {
            Some(trace) if self.is_on_stream() => {
                self.completion.keep(Callback::Own(Box::new(|| trace.announce())))
            }
            Some(trace) => trace.announce(),
            None => {}
        }
        self.on_stream.as_ref().inspect(|on_stream| drop(lock(&on_stream.keeps).take()));
        self.completion.set(outcome);
        if self.direction == Direction::Write {
            self.ledgers.iter().for_each(|ledger| ledger.discharge(self));
        }
    }

    fn complete(self: &Arc<Self>) {
        self.conclude();
        let Some(on_stream) = &self.on_stream else { return self.announce(self.id) };
        // Only now, so that whoever has waited for the stream finds the request complete.
        on_stream.berth.release();
        match self.completion.wake() {
            true => self.announce_on_a_worker(self.id),
            false => self.strike_off(self.id),
        }
    }

    /// `entry` is the id under which the ledgers list the request until its callbacks have run.
    fn announce(&self, entry: u64) {
        self.completion.announce();
        self.strike_off(entry);
    }

    pub fn announce_on_a_worker(self: &Arc<Self>, entry: u64) {
        let request = self.clone();
        self.workers.run(move || request.announce(entry));
    }

    fn strike_off(&self, entry: u64) {
        self.ledgers.iter().for_each(|ledger| ledger.strike_off(entry));
    }
}

impl Errand for Request {
    fn work(self: Arc<Self>, was_awake: bool) {
        self.tickets.fetch_sub(1, SeqCst);
        let start = Instant::now();
        self.run(!was_awake, || self.crew().has_backlog() && start.elapsed() >= TURN);
    }
}
