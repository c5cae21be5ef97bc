//! Watching one CUDA context's mailboxes, and starting each request when its kernel has begun to run.
//!
//! A callback on the stream would spare the polling, but it would wait behind the application's own
//! callbacks, and could not tell when the kernel has got a multiprocessor.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use crate::cuda::{EnteredContext, PerContext};
use crate::engine::request::Request;
use crate::engine::request::workers::WorkerPool;
use crate::error::{Error, Result};
use crate::staging::{KernelBlocks, Mailbox, Mailboxes};
use crate::sync::{lock, sleep_until};

pub struct KernelWatcher {
    pub mailboxes: &'static Mailboxes,
    state: Mutex<State>,
    changed: Condvar,
    /// One watches. The other asks the driver, where it may stall, whether the context still works.
    threads: Arc<WorkerPool>,
    is_asking: AtomicBool,
}

#[derive(Default)]
struct State {
    /// A launch_id stands for one request, or for each replay of a captured one in turn.
    expected: HashMap<u64, VecDeque<AwaitedKernel>>,
    /// Those that have all their blocks, and may not have completed.
    started: Vec<AwaitedKernel>,
    is_watched: bool,
    has_changed: bool,
}

struct AwaitedKernel {
    request: Arc<Request>,
    kernel_blocks: Arc<KernelBlocks>,
    blocks: usize,
    arrived: usize,
}

pub fn new_launch_id() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}

impl KernelWatcher {
    pub fn of(entered: &EnteredContext) -> Result<&'static Self> {
        static WATCHERS: PerContext<&KernelWatcher> = PerContext::new();
        WATCHERS.get_or_make(entered, || {
            let threads = WorkerPool::new(2, Arc::default());
            threads.start()?;
            let mailboxes = Mailboxes::new(entered).inspect_err(|_| threads.resize(0))?;
            let (state, changed, is_asking) = Default::default();
            Ok(Box::leak(Box::new(Self { mailboxes, state, changed, threads, is_asking })))
        })
    }

    /// The request gives up its first hold when the first of its blocks docks.
    pub fn expect(
        &'static self,
        launch_id: u64,
        blocks: usize,
        request: Arc<Request>,
        kernel_blocks: Arc<KernelBlocks>,
    ) {
        let mut state = lock(&self.state);
        state.expected.entry(launch_id).or_default().push_back(AwaitedKernel {
            request,
            kernel_blocks,
            blocks,
            arrived: 0,
        });
        state.has_changed = true;
        let is_watched = std::mem::replace(&mut state.is_watched, true);
        drop(state);
        if is_watched { self.changed.notify_one() } else { self.threads.run(|| self.watch()) }
    }

    /// For a kernel that could not be launched.
    pub fn forget(&self, launch_id: u64) {
        lock(&self.state).expected.remove(&launch_id);
    }

    fn watch(&'static self) {
        const ALERT: Duration = Duration::from_micros(200);
        const LONGEST_SLEEP: Duration = Duration::from_micros(500);
        const CHECK_EVERY: Duration = Duration::from_millis(250);
        let (mut last_change, mut last_check) = (Instant::now(), Instant::now());
        loop {
            self.mailboxes
                .arrivals()
                .for_each(|(launch_id, mailbox)| self.add_block(launch_id, mailbox));
            let (mut state, now) = (lock(&self.state), Instant::now());
            let started = state.started.len();
            state.started.retain(|kernel| kernel.request.completion.outcome().is_none());
            if state.expected.is_empty() && state.started.is_empty() {
                return state.is_watched = false;
            }
            if std::mem::take(&mut state.has_changed) || state.started.len() < started {
                last_change = now;
            }
            // A nap adds at most a small share to the time that a stream has taken to get here.
            let quiet = now - last_change;
            let wake_at = now + (quiet / 64).min(LONGEST_SLEEP);
            if quiet > ALERT {
                drop(sleep_until(&self.changed, state, Some(wake_at), |state| state.has_changed));
            } else {
                drop(state);
                std::thread::yield_now();
            }
            if now - last_check > CHECK_EVERY && !self.is_asking.swap(true, Relaxed) {
                last_check = now;
                self.threads.run(|| {
                    // A lasting failure shows every time. Giving up on another would leave a kernel waiting.
                    let check = || self.mailboxes.check_context();
                    check()
                        .or_else(|_| check())
                        .or_else(|_| check())
                        .unwrap_or_else(|cause| self.abandon_all(cause));
                    self.is_asking.store(false, Relaxed);
                });
            }
        }
    }

    fn add_block(&self, launch_id: u64, mailbox: Mailbox) {
        let mut state = lock(&self.state);
        let State { expected, started, has_changed, .. } = &mut *state;
        *has_changed = true;
        let Some(kernels) = expected.get_mut(&launch_id) else { return mailbox.release() };
        let kernel = kernels.front_mut().expect("a launch_id goes with its last kernel");
        kernel.kernel_blocks.add_block(mailbox);
        kernel.arrived += 1;
        let to_release = (kernel.arrived == 1).then(|| kernel.request.clone());
        if kernel.arrived == kernel.blocks {
            started.extend(kernels.pop_front());
        }
        if kernels.is_empty() {
            expected.remove(&launch_id);
        }
        drop(state);
        to_release.into_iter().for_each(Request::release);
    }

    /// After a kernel has faulted, or the device was reset, no block runs or ever will.
    fn abandon_all(&self, cause: Error) {
        let cause = cause.during("the stream's context has failed");
        let mut state = lock(&self.state);
        let (expected, started) =
            (std::mem::take(&mut state.expected), std::mem::take(&mut state.started));
        drop(state);
        for AwaitedKernel { request, kernel_blocks, .. } in
            expected.into_values().flatten().chain(started)
        {
            kernel_blocks.lose(cause.clone());
            request.abort(cause.clone());
        }
    }
}
