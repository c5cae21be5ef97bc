//! A pool of threads, started as work arrives.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicIsize, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use crate::error::{Error, Result, catch_panic};
use crate::process::{prepare_thread, stay_loaded, without_signals};
use crate::stats::Stats;
use crate::sync::{lock, spin_for};

pub trait WorkerJob: Send + Sync {
    /// `was_awake` is false on a worker that had to be woken, or started, for it.
    fn work(self: Arc<Self>, was_awake: bool);
}

impl<F: FnOnce() + Send> WorkerJob for Mutex<Option<F>> {
    fn work(self: Arc<Self>, _: bool) {
        let action = lock(&self).take();
        action.into_iter().for_each(|action| action());
    }
}

pub struct WorkerPool {
    /// `None` only wakes a worker, so that it can see that it is one too many.
    queue: Sender<Option<Arc<dyn WorkerJob>>>,
    inbox: Receiver<Option<Arc<dyn WorkerJob>>>,
    /// Idle workers minus queued jobs.
    spare: AtomicIsize,
    alive: AtomicUsize,
    wanted: AtomicUsize,
    /// WorkerPool that are waiting inside a user's callback, and so do not count.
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
    pub fn new(wanted: usize, stats: Arc<Stats>) -> Arc<Self> {
        let (queue, inbox) = crossbeam_channel::unbounded();
        Arc::new(Self {
            queue,
            inbox,
            spare: 0.into(),
            alive: 0.into(),
            wanted: wanted.into(),
            blocked: 0.into(),
            spawn_lock: Mutex::new(()),
            stats,
        })
    }

    /// With 0, every worker leaves once the queue is empty.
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

    /// How many more jobs could start at once.
    pub fn capacity(&self) -> usize {
        let unstarted = self.limit().saturating_sub(self.alive.load(Relaxed));
        unstarted.saturating_add_signed(self.spare.load(Relaxed))
    }

    /// Whether an job is waiting for a worker.
    pub fn has_queued_jobs(&self) -> bool {
        self.spare.load(SeqCst) < 0
    }

    /// Makes sure that an offered job will run.
    pub fn start(self: &Arc<Self>) -> Result<()> {
        self.spawn_below(1)
    }

    pub fn offer(self: &Arc<Self>, job: Arc<dyn WorkerJob>) {
        let had_spare = self.spare.fetch_sub(1, SeqCst) > 0;
        let _ = self.queue.send(Some(job));
        if !had_spare {
            self.spawn();
        }
    }

    pub fn run(self: &Arc<Self>, action: impl FnOnce() + Send + 'static) {
        self.offer(Arc::new(Mutex::new(Some(action))));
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
        // A resize meanwhile has not counted this one.
        self.stop_surplus();
        Ok(())
    }

    fn serve(self: Arc<Self>) {
        // A loop of requests then finds its workers awake.
        const SPIN_TIME: Duration = Duration::from_micros(200);
        prepare_thread();
        OWN_POOL.set(&self);
        let mut is_new = true;
        loop {
            let at_hand = spin_for(SPIN_TIME, || self.inbox.try_recv().ok());
            let was_awake = !std::mem::take(&mut is_new) && at_hand.is_some();
            if let Some(job) = at_hand.or_else(|| self.inbox.recv().ok()).flatten() {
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
        // Leave first and look second: `offer` then either is seen here, or sees the vacancy.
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
pub fn block_in_place<T>(wait: impl FnOnce() -> T) -> T {
    // SAFETY: see `OWN_POOL`.
    let Some(workers) = (unsafe { OWN_POOL.get().as_ref() }) else { return wait() };
    workers.blocked.fetch_add(1, SeqCst);
    if workers.has_queued_jobs() {
        workers.spawn();
    }
    let result = wait();
    workers.blocked.fetch_sub(1, SeqCst);
    result
}
