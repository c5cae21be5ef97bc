//! A pool of threads, started as work arrives.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicIsize, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use crate::error::{Error, Result, catch_panic};
use crate::process::{prepare_thread, stay_loaded, without_signals};
use crate::stats::Stats;
use crate::sync::{lock, sleep_until, spin_for};

/// Something for a worker thread to run.
pub(crate) trait WorkerJob: Send + Sync {
    /// Runs the job. `was_awake` is false if the worker had to be woken, or started, for it.
    fn work(self: Arc<Self>, was_awake: bool);
}

impl<F: FnOnce() + Send> WorkerJob for Mutex<Option<F>> {
    fn work(self: Arc<Self>, _: bool) {
        let action = lock(&self).take();
        action.into_iter().for_each(|action| action());
    }
}

/// A queue of jobs, and the threads that run them.
pub(crate) struct WorkerPool {
    /// `None` only wakes a worker, so that a surplus one can exit.
    queue: Sender<Option<Arc<dyn WorkerJob>>>,
    inbox: Receiver<Option<Arc<dyn WorkerJob>>>,
    /// Idle workers minus queued jobs.
    spare: AtomicIsize,
    alive: AtomicUsize,
    wanted: AtomicUsize,
    /// Workers inside [`block_in_place`], which do not count toward `wanted`.
    blocked: AtomicUsize,
    /// Held to change `alive`.
    spawn_lock: Mutex<()>,
    stats: Arc<Stats>,
}

thread_local! {
    /// Set on a worker's thread, which keeps the pointer valid.
    static OWN_POOL: Cell<*const Arc<WorkerPool>> = const { Cell::new(ptr::null()) };
}

impl WorkerPool {
    /// Makes a pool of up to `wanted` threads, and starts no thread yet.
    pub fn new(wanted: usize, stats: Arc<Stats>) -> Arc<Self> {
        let (queue, inbox) = crossbeam_channel::unbounded();
        let (spare, alive, blocked, spawn_lock) = Default::default();
        let wanted = wanted.into();
        Arc::new(Self { queue, inbox, spare, alive, wanted, blocked, spawn_lock, stats })
    }

    /// Sets the most threads. With 0, every worker exits once the queue is empty.
    pub fn resize(&self, wanted: usize) {
        self.wanted.store(wanted, SeqCst);
        self.stop_surplus();
    }

    fn stop_surplus(&self) {
        for _ in self.limit()..self.alive.load(SeqCst) {
            self.spare.fetch_sub(1, SeqCst);
            let _ = self.queue.send(None);
        }
    }

    fn limit(&self) -> usize {
        self.wanted.load(SeqCst) + self.blocked.load(SeqCst)
    }

    /// Returns how many more jobs could start at once.
    pub fn capacity(&self) -> usize {
        let unstarted = self.limit().saturating_sub(self.alive.load(Relaxed));
        unstarted.saturating_add_signed(self.spare.load(Relaxed))
    }

    /// Returns whether a job is waiting for a worker.
    pub fn has_queued_jobs(&self) -> bool {
        self.spare.load(SeqCst) < 0
    }

    /// Starts the first thread if there is none, so that an offered job is sure to run.
    pub fn start(self: &Arc<Self>) -> Result<()> {
        self.spawn_below(1)
    }

    /// Queues a job, and starts another thread if none is idle and the limit allows.
    pub fn offer(self: &Arc<Self>, job: Arc<dyn WorkerJob>) {
        let had_spare = self.spare.fetch_sub(1, SeqCst) > 0;
        let _ = self.queue.send(Some(job));
        if !had_spare {
            self.spawn();
        }
    }

    /// Queues a closure as a job.
    pub fn run(self: &Arc<Self>, action: impl FnOnce() + Send + 'static) {
        self.offer(Arc::new(Mutex::new(Some(action))));
    }

    /// Calls `work` for each index below `count`, on this thread and on any workers that are free.
    pub fn share(self: &Arc<Self>, count: usize, work: impl Fn(usize) + Send + Sync + 'static) {
        // The indices that are taken, and those that are done.
        let counts = Arc::new((AtomicUsize::new(0), Mutex::new(0), Condvar::new()));
        let shared = counts.clone();
        let run = Arc::new(move || {
            let (taken, done, changed) = &*shared;
            let indices = std::iter::repeat_with(|| taken.fetch_add(1, Relaxed));
            let own = indices.take_while(|&it| it < count).map(&work).count();
            *lock(done) += own;
            changed.notify_all();
        });
        for _ in 1..count.min(self.wanted.load(Relaxed)) {
            let run = run.clone();
            self.run(move || run());
        }
        run();
        drop(sleep_until(&counts.2, lock(&counts.1), None, |done| *done == count));
    }

    fn spawn(self: &Arc<Self>) {
        if let Err(error) = self.spawn_below(self.limit().max(1)) {
            log::warn!("{error}; going on with the workers that there are");
        }
    }

    fn spawn_below(self: &Arc<Self>, limit: usize) -> Result<()> {
        if self.alive.load(SeqCst) >= limit {
            return Ok(());
        }
        // Held while the thread starts, so that nobody relies on one that then fails to.
        let _spawning = lock(&self.spawn_lock);
        if self.alive.load(SeqCst) >= limit {
            return Ok(());
        }
        stay_loaded();
        let workers = self.clone();
        let builder = std::thread::Builder::new().name("kvikio".into());
        without_signals(|| builder.spawn(move || workers.serve())).map_err(|error| {
            Error::from(error).during("start a worker thread").with_remedy("check `ulimit -u`")
        })?;
        self.stats.workers.rise(1);
        self.spare.fetch_add(1, SeqCst);
        self.alive.fetch_add(1, SeqCst);
        // A concurrent resize has not counted the new thread.
        self.stop_surplus();
        Ok(())
    }

    fn serve(self: Arc<Self>) {
        // Spinning this long lets a loop of requests find its workers awake.
        const SPIN_TIME: Duration = Duration::from_micros(200);
        prepare_thread();
        OWN_POOL.set(&self);
        let mut is_new = true;
        loop {
            let polled = spin_for(SPIN_TIME, || self.inbox.try_recv().ok());
            let was_awake = !std::mem::take(&mut is_new) && polled.is_some();
            if let Some(job) = polled.or_else(|| self.inbox.recv().ok()).flatten() {
                let _ = catch_panic(|| {
                    job.work(was_awake);
                    Ok(())
                });
            }
            if self.should_exit() {
                return OWN_POOL.set(ptr::null());
            }
            self.spare.fetch_add(1, SeqCst);
        }
    }

    fn should_exit(&self) -> bool {
        if self.wanted.load(SeqCst) > 0 && self.alive.load(SeqCst) <= self.limit() {
            return false;
        }
        let _spawning = lock(&self.spawn_lock);
        if self.alive.load(SeqCst) <= self.limit() {
            return false;
        }
        // Count down first and look second: an `offer` is either seen here, or sees the vacancy.
        if self.alive.fetch_sub(1, SeqCst) <= self.limit().max(1) && self.has_queued_jobs() {
            self.alive.fetch_add(1, SeqCst);
            return false;
        }
        self.stats.workers.fall(1);
        true
    }
}

/// Runs `wait`. If this thread is a worker, another takes its place meanwhile, so a callback may
/// wait for any request, however few workers there are.
pub(crate) fn block_in_place<T>(wait: impl FnOnce() -> T) -> T {
    // SAFETY: the pointer is null, or to the `Arc` in this thread's running `serve`.
    let Some(workers) = (unsafe { OWN_POOL.get().as_ref() }) else { return wait() };
    workers.blocked.fetch_add(1, SeqCst);
    if workers.has_queued_jobs() {
        workers.spawn();
    }
    let result = wait();
    workers.blocked.fetch_sub(1, SeqCst);
    result
}
