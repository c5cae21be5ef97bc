//! One request in flight, and how threads share its tasks.
//!
//! A thread joins a request as a runner, claims tasks until none is left, and settles them once
//! their memory is no longer touched. Whoever settles the last task completes the request. Workers
//! find the request in their queue, and a caller that waits joins by itself.

pub(crate) mod accounting;
pub(crate) mod complete;
pub(crate) mod completion;
pub(crate) mod outcome;
pub(crate) mod replays;
pub(crate) mod tracker;
pub(crate) mod work;
pub(crate) mod workers;

use std::any::Any;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

pub(crate) use self::accounting::Trace;
use self::complete::complete;
pub(crate) use self::complete::{CallbackPlace, run_late_callback};
pub(crate) use self::completion::Callback;
use self::completion::Completion;
pub(crate) use self::outcome::{Outcome, describe};
pub(crate) use self::replays::Replays;
pub(crate) use self::tracker::{Deferred, RequestTracker, Trackers};
pub(crate) use self::work::{DevicePath, RequestTarget, Routes, Work};
pub(crate) use self::workers::{WorkerJob, WorkerPool, block_in_place};
use super::route::batch::results::ItemResults;
use crate::error::{Error, Kind};
use crate::process::Generation;
use crate::staging::{Segment, StreamHold};
use crate::storage::Direction;
use crate::sync::{CachePadded, lock, spin_for};

/// How long a worker stays with one request while another is waiting.
const TIME_SLICE: Duration = Duration::from_millis(1);
/// How long a caller that has run out of tasks waits for its turn to complete the request.
const SPIN_TIME: Duration = Duration::from_micros(100);

/// What a request has if a stream waits for it. No thread may then call CUDA on its behalf.
pub(crate) struct OnStream {
    /// The pool that runs the tasks in place of the usual workers. It never runs a callback.
    pub stream_workers: Arc<WorkerPool>,
    /// Dropped at completion, so that a future does not keep it.
    pub hold: Mutex<Option<Arc<dyn StreamHold>>>,
    /// Whether copies are queued on the stream, so that the request cannot end before they have.
    pub has_queued_copies: bool,
}

/// Is told when a request ends, and when its failure is reported.
pub(crate) trait OutcomeListener: Send + Sync {
    /// Is called before the outcome is visible, and before the request's stream goes on.
    fn concluded(&self, request: &Arc<Request>, outcome: &Outcome);
    /// Is called when the application has been given the request's failure.
    fn reported(&self, request: &Request);
}

/// Work, and the trackers of the files that it uses.
pub(crate) struct TrackedWork {
    pub work: Arc<dyn Work>,
    pub trackers: Trackers,
    /// Only a batch has results for each item.
    pub results: Option<Arc<ItemResults>>,
}

impl TrackedWork {
    /// Pairs work on one file with that file's tracker.
    pub fn of(work: impl Work + 'static, tracker: &Arc<RequestTracker>) -> Self {
        Self { work: Arc::new(work), trackers: [tracker.clone()].into(), results: None }
    }
}

/// A read or a write in flight, or its outcome. Threads and futures share it.
pub(crate) struct Request {
    pub id: u64,
    pub direction: Direction,
    pub generation: Generation,
    pub completion: Completion,
    pub trackers: Trackers,
    pub results: Option<Arc<ItemResults>>,
    pub workers: Arc<WorkerPool>,
    /// Whether a wait has returned the request's failure.
    pub was_reported: AtomicBool,
    /// The requests from this id on were made after this one was cancelled.
    pub cancelled_at: AtomicU64,
    /// Dropped at completion, so that a future does not keep its files open.
    work: Mutex<Option<Arc<dyn Work>>>,
    /// Keeps memory alive until completion, such as a ring, whose drop with the work would call CUDA.
    kept: Mutex<Option<Box<dyn Any + Send>>>,
    trace: Mutex<Option<Box<Trace>>>,
    on_stream: Option<OnStream>,
    listener: OnceLock<Arc<dyn OutcomeListener>>,
    tasks: u64,
    threads: usize,
    /// How many events the request waits for before it may start.
    holds: AtomicUsize,
    next_task: CachePadded<AtomicU64>,
    /// The tasks not yet done, plus one for each thread that is delaying completion.
    unsettled: AtomicU64,
    runners: AtomicUsize,
    /// How many times the request is in the workers' queue.
    queued: AtomicUsize,
}

impl Request {
    /// Makes a request with one hold, which the caller must release.
    ///
    /// # Safety
    /// The work's memory stays valid, and otherwise unused, until the request completes.
    pub unsafe fn new(
        tracked: TrackedWork,
        workers: Arc<WorkerPool>,
        on_stream: Option<OnStream>,
    ) -> Arc<Self> {
        let TrackedWork { work, trackers, results } = tracked;
        let (direction, tasks, threads) = (work.direction(), work.tasks(), work.threads());
        let awaits_stream = on_stream.as_ref().is_some_and(|it| it.has_queued_copies);
        let (unsettled, work) = ((tasks + u64::from(awaits_stream)).into(), Mutex::new(Some(work)));
        let request = Self { direction, tasks, threads, unsettled, work, ..Self::blank(workers) };
        Arc::new(Self { trackers, results, on_stream, ..request })
    }

    /// Makes a request that has no work, and is complete already.
    pub fn ended(outcome: Outcome, workers: Arc<WorkerPool>) -> Arc<Self> {
        let request = Self::blank(workers);
        request.completion.set(outcome);
        Arc::new(request)
    }

    fn blank(workers: Arc<WorkerPool>) -> Self {
        Self {
            id: tracker::next_id(),
            direction: Direction::Read,
            generation: Generation::current(),
            completion: Completion::default(),
            trackers: Trackers::new(),
            results: None,
            workers,
            was_reported: false.into(),
            cancelled_at: u64::MAX.into(),
            work: Mutex::new(None),
            kept: Mutex::new(None),
            trace: Mutex::new(None),
            on_stream: None,
            listener: OnceLock::default(),
            tasks: 0,
            threads: 0,
            holds: 1.into(),
            next_task: CachePadded::default(),
            unsettled: 0.into(),
            runners: 0.into(),
            queued: 0.into(),
        }
    }

    /// Returns whether the outcome is visible.
    #[inline]
    pub fn is_complete(&self) -> bool {
        self.completion.outcome().is_some()
    }

    /// Returns the name of the request's first file, for messages.
    pub fn file_name(&self) -> &str {
        self.trackers.first().map_or("a graph", |tracker| tracker.file_name())
    }

    /// Counts and traces the request as started, and keeps it from completing until one more
    /// task is settled. Only `admit` calls this.
    pub fn begin(&self, may_trace: bool) {
        if let trace @ Some(_) = accounting::begin(&*self.claimed_work(), may_trace) {
            *lock(&self.trace) = trace;
        }
        // An exit may cancel the request as soon as it is in one tracker.
        self.unsettled.fetch_add(1, Relaxed);
    }

    /// Keeps a value until just before the outcome is visible.
    pub fn keep(&self, value: Box<dyn Any + Send>) {
        *lock(&self.kept) = Some(value);
    }

    /// Keeps a request that is not admitted yet from completing, even if it is cancelled, until [`Self::end_delay`].
    pub fn delay_completion(&self) {
        self.unsettled.fetch_add(1, Relaxed);
    }

    /// Undoes [`Self::delay_completion`].
    pub fn end_delay(self: &Arc<Self>) {
        self.settle(1);
    }

    /// Does what [`Work::works_without_progress`] does.
    pub fn works_without_progress(&self) -> bool {
        lock(&self.work).as_ref().is_some_and(|work| work.works_without_progress())
    }

    /// Adds a hold, which keeps the request from starting until it is released.
    pub fn hold(&self) {
        self.holds.fetch_add(1, Relaxed);
    }

    /// Gives up a hold. After the last, the workers take over. This makes no CUDA call.
    pub fn release(self: Arc<Self>) {
        if self.holds.fetch_sub(1, AcqRel) == 1 {
            self.enqueue();
        }
    }

    /// Gives up a hold. This starts nothing, even if the hold was the last.
    pub fn release_without_starting(&self) {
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
        // This thread tries to be the one that completes the request, whose state it has cached.
        let is_open = |unsettled| (unsettled > 0).then_some(unsettled + 1);
        if self.unsettled.fetch_update(AcqRel, Acquire, is_open).is_ok() {
            self.run(false, || false);
            spin_for(SPIN_TIME, || (self.unsettled.load(Acquire) == 1).then_some(()));
            self.settle(1);
        }
    }

    /// Makes a request that is on hold fail once it is released.
    pub fn fail_remaining(&self, error: Error) {
        lock(&self.work).as_ref().inspect(|work| work.fail_remaining(error));
    }

    /// Returns the bytes moved so far.
    pub fn moved(&self) -> usize {
        let so_far = lock(&self.work).as_ref().map(|work| work.moved());
        // Without work, the outcome is about to be set.
        so_far.or_else(|| self.completion.wait(None).map(|outcome| outcome.done)).unwrap_or(0)
    }

    /// Helps with the remaining tasks, then waits for the rest.
    pub fn help_and_wait(self: &Arc<Self>) -> &Outcome {
        if self.holds.load(Acquire) == 0 {
            self.run(false, || false);
        }
        self.completion.wait(None).expect("a wait without a deadline ends with the outcome")
    }

    /// Waits for the request and its callbacks.
    pub fn wait_with_callbacks(self: &Arc<Self>) {
        self.help_and_wait();
        self.completion.wait_for_callbacks(None);
    }

    /// Notes that the application has been given the request's failure.
    pub fn note_reported(&self) {
        self.was_reported.store(true, Relaxed);
        self.trackers.iter().for_each(|tracker| tracker.mark_reported(self));
        self.listener.get().inspect(|listener| listener.reported(self));
    }

    /// Sets the request's only listener. A second call does nothing.
    pub fn set_listener(&self, listener: Arc<dyn OutcomeListener>) {
        let _ = self.listener.set(listener);
    }

    /// Aborts the request with a cancellation as its cause.
    pub fn cancel(self: &Arc<Self>) {
        self.cancelled_at.fetch_min(tracker::next_id(), SeqCst);
        self.abort(Error::new(Kind::Cancelled, "it was cancelled"));
    }

    /// Drops the tasks that have not started, and those that wait for a server.
    pub fn abort(self: &Arc<Self>, cause: Error) {
        let skipped = self.skip_to(self.tasks, Some(cause.clone()));
        lock(&self.work).as_ref().inspect(|work| work.interrupt(&cause));
        self.settle_without_waiting(skipped);
    }

    /// Notes that the request's stream has got to it, or never will. This must be called once.
    pub fn note_stream_reached(self: &Arc<Self>) {
        self.settle_without_waiting(self.has_queued_copies().into());
    }

    fn has_queued_copies(&self) -> bool {
        self.on_stream.as_ref().is_some_and(|it| it.has_queued_copies)
    }

    fn settle_without_waiting(self: &Arc<Self>, tasks: u64) {
        if !self.has_queued_copies() {
            self.settle(tasks);
        } else if self.count_settled(tasks) {
            // Concluding waits for the copies.
            let request = [self.clone()];
            self.pool().run(move || complete(&request[..]).run_callbacks(CallbackPlace::Here));
        }
    }

    /// Returns whether a read of one row would miss the page cache.
    pub fn awaits_disk(&self) -> bool {
        let Some(work) = lock(&self.work).clone() else { return false };
        let is_cached = |row: &Segment| {
            let file = work.segment_owner().and_then(|owner| owner.storage(0).ok());
            file.is_some_and(|file| file.is_cached(row.piece.offset))
        };
        !work.transfer().reads_cache() || !work.item_segments().iter().flatten().all(is_cached)
    }

    /// Returns whether a stream waits for the request.
    pub fn is_on_stream(&self) -> bool {
        self.on_stream.is_some()
    }

    /// Lets the request's stream go on at exit, although a task has stalled.
    pub fn abandon_stream(&self) {
        let cause = Error::new(Kind::Cancelled, "the process is exiting");
        let write = lock(&self.work).clone().filter(|_| self.direction == Direction::Write);
        write.inspect(|work| work.transfer().freeze_steps());
        self.on_stream
            .as_ref()
            .and_then(|it| lock(&it.hold).clone())
            .inspect(|hold| hold.abandon(cause));
    }

    /// Ends a request whose start has failed. The caller reports the failure.
    pub fn refuse(self: &Arc<Self>, cause: &Error) {
        self.abort(cause.clone());
        self.note_reported();
    }

    /// Claims all tasks, for work that is done some other way. Returns false if any was claimed or
    /// cancelled before. After true, the caller must settle the tasks.
    pub fn claim_all(&self) -> bool {
        self.next_task.fetch_max(self.tasks, SeqCst) == 0
    }

    /// Lets `record` store the results in the work, and settles what [`Self::claim_all`] claimed.
    pub fn settle_all(self: &Arc<Self>, record: impl FnOnce(&dyn Work)) {
        record(&*self.claimed_work());
        self.settle(self.tasks);
    }

    /// Claims the remaining tasks before `end`, to leave them undone, and returns their count.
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
        // Idle workers start soonest if the first runner wakes them all before it claims a task.
        if others == 0 || helps_to_wake {
            self.wake_workers();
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
                    self.wake_workers();
                }
                useful == task
            });
            // SAFETY: `new`'s caller keeps the memory valid, and each task has one runner.
            unsafe { work.run_catching_panics(&mut tasks) };
            claimed = claimed.max(1);
        }
        self.runners.fetch_sub(1, SeqCst);
        if self.unclaimed() > 0 {
            self.clone().enqueue();
        }
        self.settle(claimed);
    }

    /// Returns the work. The caller has an unsettled claim, so the request cannot have completed.
    pub fn claimed_work(&self) -> Arc<dyn Work> {
        lock(&self.work).clone().expect("the request has not completed")
    }

    fn pool(&self) -> &Arc<WorkerPool> {
        self.on_stream.as_ref().map_or(&self.workers, |on_stream| &on_stream.stream_workers)
    }

    /// Queues the request for as many idle workers as it has tasks and room for.
    fn wake_workers(self: &Arc<Self>) {
        let pool = self.pool();
        loop {
            let vacancies = self.threads.saturating_sub(self.runners.load(SeqCst));
            let wanted = if vacancies == 0 { 0 } else { vacancies.min(self.unclaimed() as usize) };
            let one_more = |queued| (queued < wanted).then_some(queued + 1);
            let has_worker = wanted > 0 && pool.capacity() > 0 && pool.start().is_ok();
            if !has_worker || self.queued.fetch_update(SeqCst, SeqCst, one_more).is_err() {
                return;
            }
            pool.offer(self.clone());
        }
    }

    /// Puts the request in its workers' queue.
    pub fn enqueue(self: Arc<Self>) {
        self.queued.fetch_add(1, SeqCst);
        self.pool().clone().offer(self);
    }

    /// Counts tasks as done. Returns true if they were the last, and [`complete`] must then follow.
    pub fn count_settled(&self, tasks: u64) -> bool {
        tasks > 0 && self.unsettled.fetch_sub(tasks, AcqRel) == tasks
    }

    fn settle(self: &Arc<Self>, tasks: u64) {
        if self.count_settled(tasks) {
            complete(std::slice::from_ref(self)).run_callbacks(CallbackPlace::Here);
        }
    }

    /// Sets the outcome, and lets the request's stream, or the next append, go on.
    fn conclude(self: &Arc<Self>) {
        let outcome = accounting::conclude(&*self.claimed_work());
        let work = lock(&self.work).take().expect("a request completes once");
        if self.direction == Direction::Write && outcome.error.is_some() {
            for (index, tracker) in self.trackers.iter().enumerate() {
                work.failure_of(index, &outcome).inspect(|error| tracker.note_failure(self, error));
            }
        }
        drop(work);
        self.listener.get().inspect(|listener| listener.concluded(self, &outcome));
        let trace = lock(&self.trace).take();
        match trace.and_then(|trace| trace.count(&outcome)) {
            Some(trace) if self.is_on_stream() => {
                self.completion.keep(Callback::Closure(Box::new(|| trace.notify())))
            }
            Some(trace) => trace.notify(),
            None => {}
        }
        drop(lock(&self.kept).take());
        self.completion.set(outcome);
        if self.direction == Direction::Write {
            self.trackers.iter().for_each(|tracker| tracker.release_next_append(self));
        }
        // Only now, so that whoever has waited for the stream finds the request complete.
        self.on_stream.as_ref().and_then(|it| lock(&it.hold).take()).inspect(|hold| hold.release());
    }
}

impl WorkerJob for Request {
    fn work(self: Arc<Self>, was_awake: bool) {
        self.queued.fetch_sub(1, SeqCst);
        let start = Instant::now();
        self.run(!was_awake, || self.pool().has_queued_jobs() && start.elapsed() >= TIME_SLICE);
    }
}
