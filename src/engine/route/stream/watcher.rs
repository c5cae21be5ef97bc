//! Polls one CUDA context's pinned memory, and starts each request when its stream has got to it.
//!
//! A callback on the stream would spare the polling, but it would wait behind the application's own
//! callbacks, and could not tell when a kernel has got a multiprocessor.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use crate::cuda::{EnteredContext, PerContext};
use crate::engine::request::{Request, WorkerPool};
use crate::error::{Error, Result};
use crate::staging::{CounterPool, KernelBlocks, Mailbox, Mailboxes, StreamHold, StreamWaits};
use crate::sync::{lock, sleep_until};

/// Polls one CUDA context's mailboxes and counters for the requests that their streams have got to.
pub(crate) struct StreamWatcher {
    pub mailboxes: &'static Mailboxes,
    pub counters: CounterPool,
    state: Mutex<State>,
    changed: Condvar,
    /// One thread polls. The other asks the driver, which may stall, if the context still works.
    threads: Arc<WorkerPool>,
    is_checking: AtomicBool,
}

#[derive(Default)]
struct State {
    /// Kernels by launch id. An id stands for one request, or for each replay of one in turn.
    expected: HashMap<u64, VecDeque<AwaitedKernel>>,
    /// Requests whose streams have not got to their first wait.
    waiting: Vec<(Arc<Request>, Arc<StreamWaits>)>,
    /// Requests that hold their streams with all that they have, and may not have completed.
    started: Vec<(Arc<Request>, Arc<dyn StreamHold>)>,
    is_watched: bool,
    has_changed: bool,
}

struct AwaitedKernel {
    request: Arc<Request>,
    kernel_blocks: Arc<KernelBlocks>,
    blocks: usize,
    arrived: usize,
}

/// Returns an id for a kernel launch. It is never 0, which marks an empty mailbox.
pub(crate) fn new_launch_id() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}

impl StreamWatcher {
    /// Returns the watcher of the entered context, and makes it at the first call.
    pub fn of(entered: &EnteredContext) -> Result<&'static Self> {
        static WATCHERS: PerContext<&StreamWatcher> = PerContext::new();
        WATCHERS.get_or_make(entered, || {
            let threads = WorkerPool::new(2, Arc::default());
            threads.start()?;
            let pinned =
                Mailboxes::new(entered).and_then(|it| Ok((it, CounterPool::new(entered)?)));
            let (mailboxes, counters) = pinned.inspect_err(|_| threads.resize(0))?;
            let (state, changed, is_checking) = Default::default();
            Ok(Box::leak(Box::new(Self {
                mailboxes,
                counters,
                state,
                changed,
                threads,
                is_checking,
            })))
        })
    }

    /// Watches for a kernel, and releases the request's first hold when its first block starts.
    pub fn expect(
        &'static self,
        launch_id: u64,
        blocks: usize,
        request: Arc<Request>,
        kernel_blocks: Arc<KernelBlocks>,
    ) {
        let kernel = AwaitedKernel { request, kernel_blocks, blocks, arrived: 0 };
        self.add(|state| state.expected.entry(launch_id).or_default().push_back(kernel));
    }

    /// Releases the request's first hold when the stream has got to one of its waits.
    pub fn expect_waits(&'static self, request: Arc<Request>, waits: Arc<StreamWaits>) {
        self.add(|state| state.waiting.push((request, waits)));
    }

    fn add(&'static self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        state.has_changed = true;
        let is_watched = std::mem::replace(&mut state.is_watched, true);
        drop(state);
        if is_watched { self.changed.notify_one() } else { self.threads.run(|| self.watch()) }
    }

    /// Stops watching for a kernel that could not be launched.
    pub fn forget(&self, launch_id: u64) {
        lock(&self.state).expected.remove(&launch_id);
    }

    /// Stops watching for a request whose waits could not be queued.
    pub fn forget_waits(&self, request: &Arc<Request>) {
        let is_it = |(it, _): &mut (Arc<Request>, _)| Arc::ptr_eq(it, request);
        let forgotten = lock(&self.state).waiting.extract_if(.., is_it).next();
        forgotten.inspect(|(request, _)| request.note_stream_reached());
    }

    fn start_those_reached(&self) {
        let mut state = lock(&self.state);
        let reached =
            Vec::from_iter(state.waiting.extract_if(.., |(_, waits)| waits.reached() > 0));
        state.has_changed |= !reached.is_empty();
        state
            .started
            .extend(reached.iter().map(|(request, waits)| (request.clone(), waits.clone() as _)));
        drop(state);
        for (request, _) in reached {
            request.note_stream_reached();
            request.release();
        }
    }

    fn watch(&'static self) {
        const SPIN_TIME: Duration = Duration::from_micros(200);
        const MAX_SLEEP: Duration = Duration::from_micros(500);
        const CHECK_EVERY: Duration = Duration::from_millis(250);
        let (mut last_change, mut last_check) = (Instant::now(), Instant::now());
        loop {
            self.mailboxes.started_blocks().for_each(|(id, mailbox)| self.add_block(id, mailbox));
            self.start_those_reached();
            let (mut state, now) = (lock(&self.state), Instant::now());
            let started = state.started.len();
            state.started.retain(|(request, _)| !request.is_complete());
            state.started.iter().for_each(|(_, hold)| hold.shrink());
            if state.expected.is_empty() && state.waiting.is_empty() && state.started.is_empty() {
                return state.is_watched = false;
            }
            if std::mem::take(&mut state.has_changed) || state.started.len() < started {
                last_change = now;
            }
            // Sleeping for 1/64 of the idle time adds under 2% to the stream's wait.
            let quiet = now - last_change;
            let wake_at = now + (quiet / 64).min(MAX_SLEEP);
            if quiet > SPIN_TIME {
                drop(sleep_until(&self.changed, state, Some(wake_at), |state| state.has_changed));
            } else {
                drop(state);
                std::thread::yield_now();
            }
            if now - last_check > CHECK_EVERY && !self.is_checking.swap(true, Relaxed) {
                last_check = now;
                self.threads.run(|| {
                    // Only a lasting failure counts. Giving up sooner would leave a kernel waiting.
                    let check = || self.mailboxes.check_context();
                    let status = check().or_else(|_| check()).or_else(|_| check());
                    status.unwrap_or_else(|cause| self.abandon_all(cause));
                    self.is_checking.store(false, Relaxed);
                });
            }
        }
    }

    fn add_block(&self, launch_id: u64, mailbox: Mailbox) {
        let mut state = lock(&self.state);
        let State { expected, started, has_changed, .. } = &mut *state;
        *has_changed = true;
        let Some(kernels) = expected.get_mut(&launch_id) else { return mailbox.release() };
        let kernel = kernels.front_mut().expect("an empty queue is removed");
        kernel.kernel_blocks.add_block(mailbox);
        kernel.arrived += 1;
        let to_release = (kernel.arrived == 1).then(|| kernel.request.clone());
        if kernel.arrived == kernel.blocks {
            started.extend(kernels.pop_front().map(|it| (it.request, it.kernel_blocks as _)));
        }
        if kernels.is_empty() {
            expected.remove(&launch_id);
        }
        drop(state);
        to_release.into_iter().for_each(Request::release);
    }

    /// Fails all requests. After a kernel has faulted, or the device was reset, no block ever runs.
    fn abandon_all(&self, cause: Error) {
        let cause = cause.during("the stream's context has failed");
        let mut state = lock(&self.state);
        let expected = std::mem::take(&mut state.expected);
        let (waiting, started) =
            (std::mem::take(&mut state.waiting), std::mem::take(&mut state.started));
        drop(state);
        let abandon = |request: &Arc<Request>, hold: &dyn StreamHold| {
            hold.mark_failed(cause.clone());
            request.abort(cause.clone());
        };
        expected.values().flatten().for_each(|it| abandon(&it.request, &*it.kernel_blocks));
        started.iter().for_each(|(request, hold)| abandon(request, &**hold));
        for (request, waits) in waiting {
            abandon(&request, &*waits);
            request.note_stream_reached();
        }
    }
}
