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

pub trait Errand: Send + Sync {
    /// `was_awake` is false on a worker that had to be woken, or started, for it.
    fn work(self: Arc<Self>, was_awake: bool);
}

impl<F: FnOnce() + Send> Errand for Mutex<Option<F>> {
    fn work(self: Arc<Self>, _: bool) {
        let action = lock(&self).take();
        action.into_iter().for_each(|action| action());
    }
}

pub struct Workers {
    /// `None` only wakes a worker, so that it can see that it is one too many.
    queue: Sender<Option<Arc<dyn Errand>>>,
    inbox: Receiver<Option<Arc<dyn Errand>>>,
    /// Idle workers minus queued errands.
    spare: AtomicIsize,
    alive: AtomicUsize,
    wanted: AtomicUsize,
    /// Workers that are waiting inside a user's callback, and so do not count.
    blocked: AtomicUsize,
    /// Held to change `alive`.
    roster: Mutex<()>,
    stats: Arc<Stats>,
}

thread_local! {
    /// Set on a worker's thread, which keeps the pointer valid.
    static EMPLOYER: Cell<*const Arc<Workers>> = const { Cell::new(ptr::null()) };
}

impl Workers {
    pub fn new(wanted: usize, stats: Arc<Stats>) -> Arc<Self> {
        let (queue, inbox) = crossbeam_channel::unbounded();
        Arc::new(Self {
            queue,
            inbox,
            spare: 0.into(),
            alive: 0.into(),
            wanted: wanted.into(),
            blocked: 0.into(),
            roster: Mutex::new(()),
            stats,
        })
    }

    /// With 0, every worker leaves once the queue is empty.
    pub fn resize(&self, wanted: usize) {
        self.wanted.store(wanted, SeqCst);
        self.dismiss_surplus();
    }

    fn dismiss_surplus(&self) {
        for _ in self.limit()..self.alive.load(SeqCst) {
            self.spare.fetch_sub(1, SeqCst);
            let _ = self.queue.send(None);
        }
    }

    fn limit(&self) -> usize {
        self.wanted.load(SeqCst) + self.blocked.load(SeqCst)
    }

    /// How many more errands could start at once.
    pub fn capacity(&self) -> usize {
        let unborn = self.limit().saturating_sub(self.alive.load(Relaxed));
        unborn.saturating_add_signed(self.spare.load(Relaxed))
    }

    /// Whether an errand is waiting for a worker.
    pub fn has_backlog(&self) -> bool {
        self.spare.load(SeqCst) < 0
    }

    /// Makes sure that an offered errand will run.
    pub fn start(self: &Arc<Self>) -> Result<()> {
        self.hire_below(1)
    }

    pub fn offer(self: &Arc<Self>, errand: Arc<dyn Errand>) {
        let had_spare = self.spare.fetch_sub(1, SeqCst) > 0;
        let _ = self.queue.send(Some(errand));
        if !had_spare {
            self.hire();
        }
    }

    pub fn run(self: &Arc<Self>, action: impl FnOnce() + Send + 'static) {
        self.offer(Arc::new(Mutex::new(Some(action))));
    }

    fn hire(self: &Arc<Self>) {
        if let Err(error) = self.hire_below(self.limit().max(1)) {
            log::warn!("{error}; going on with the workers that there are");
        }
    }

    fn hire_below(self: &Arc<Self>, limit: usize) -> Result<()> {
        if self.alive.load(SeqCst) >= limit {
            return Ok(());
        }
        // Held while the thread starts, so that nobody relies on one that then fails to.
        let _roster = lock(&self.roster);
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
        self.dismiss_surplus();
        Ok(())
    }

    fn serve(self: Arc<Self>) {
        // A loop of requests then finds its workers awake.
        const LINGER: Duration = Duration::from_micros(200);
        prepare_thread();
        EMPLOYER.set(&self);
        let mut is_new = true;
        loop {
            let at_hand = spin_for(LINGER, || self.inbox.try_recv().ok());
            let was_awake = !std::mem::take(&mut is_new) && at_hand.is_some();
            if let Some(errand) = at_hand.or_else(|| self.inbox.recv().ok()).flatten() {
                let _ = catch_panic(|| {
                    errand.work(was_awake);
                    Ok(())
                });
            }
            if self.retires() {
                return EMPLOYER.set(ptr::null());
            }
            self.spare.fetch_add(1, SeqCst);
        }
    }

    fn retires(&self) -> bool {
        if self.wanted.load(SeqCst) > 0 && self.alive.load(SeqCst) <= self.limit() {
            return false;
        }
        let _roster = lock(&self.roster);
        if self.alive.load(SeqCst) <= self.limit() {
            return false;
        }
        // Leave first and look second: `offer` then either is seen here, or sees the vacancy.
        if self.alive.fetch_sub(1, SeqCst) <= self.limit().max(1) && self.has_backlog() {
            self.alive.fetch_add(1, SeqCst);
            return false;
        }
        self.stats.workers.fall(1);
        true
    }
}

/// Runs `wait`. If this thread is a worker, another takes its place meanwhile, so a callback may
/// wait for any request, however few workers there are.
pub fn with_stand_in<T>(wait: impl FnOnce() -> T) -> T {
    // SAFETY: see `EMPLOYER`.
    let Some(workers) = (unsafe { EMPLOYER.get().as_ref() }) else { return wait() };
    workers.blocked.fetch_add(1, SeqCst);
    if workers.has_backlog() {
        workers.hire();
    }
    let result = wait();
    workers.blocked.fetch_sub(1, SeqCst);
    result
}
