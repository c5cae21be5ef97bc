//! What the requests of one CUDA context share in order to decode: the kernels, and the workspaces.
//!
//! A background thread loads the kernels and makes the workspaces, while the host decodes. It frees
//! the workspaces once no request has used them for a while, and ends.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::{Duration, Instant};

use super::launch::DecodeKernels;
use super::workspace::{Allocator, Workspace};
use crate::cuda::{CudaContext, EnteredContext, OtherWork, Stream};
use crate::error::{Error, Result};
use crate::process::{PerProcess, stay_loaded, without_signals};
use crate::stats::Stats;
use crate::sync::{lock, sleep_until, spin_for};

/// How long unused memory is kept for the next request, and a failure is remembered.
const KEPT_FOR: Duration = Duration::from_secs(1);

static DECODERS: PerProcess<Mutex<HashMap<u64, Arc<DeviceDecoder>>>> = PerProcess::new();
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// One CUDA context's kernels and workspaces.
pub(crate) struct DeviceDecoder {
    context: CudaContext,
    state: Mutex<State>,
    has_demand: Condvar,
    /// Locked before `state`, and for as long as the background thread is in the driver.
    allocator: Mutex<Allocator>,
}

/// The memory that one request can use. Workspaces are made for it only while it lasts.
pub(crate) struct Demand {
    /// The most bytes of all workspaces, and as many as the request would gain from.
    pub budget: usize,
    pub useful: usize,
    pub stats: Arc<Stats>,
    /// The kernels are loaded only after this.
    pub other_work: OtherWork,
}

#[derive(Default)]
struct State {
    kernels: Option<DecodeKernels>,
    has_thread: bool,
    /// What the background thread is to make workspaces for, and their size.
    demand: Option<(Weak<Demand>, usize)>,
    failure: Option<(Error, Instant)>,
    idle: Vec<Workspace>,
    /// Workspaces whose kernels were cancelled, and have yet to end.
    stalled: Vec<Workspace>,
    /// The size of all workspaces, idle or not.
    held: usize,
    last_use: Option<Instant>,
    /// How late kernels have been, and until when that is remembered.
    delay: Option<(Duration, Instant)>,
}

/// What the background thread is to do after an attempt to make a workspace.
enum Growth {
    More,
    Later,
    Done,
}

/// The answer to a request for a workspace.
pub(crate) enum Supply {
    Ready(Arc<Lease>),
    /// One is being made.
    Coming,
    /// Another must come back first.
    Exhausted,
    Failed(Error),
}

/// The use of a workspace, which goes back to its decoder when this is dropped.
pub(crate) struct Lease {
    pub kernels: DecodeKernels,
    /// Whether the stream may still have kernels.
    pub is_in_use: AtomicBool,
    decoder: Arc<DeviceDecoder>,
    workspace: Option<Workspace>,
}

impl Lease {
    /// Makes the workspace's context current.
    pub fn enter(&self) -> Result<EnteredContext> {
        self.decoder.context.enter()
    }
}

impl Deref for Lease {
    type Target = Workspace;
    fn deref(&self) -> &Workspace {
        self.workspace.as_ref().expect("held until dropped")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let state = &mut *lock(&self.decoder.state);
        let list = if *self.is_in_use.get_mut() { &mut state.stalled } else { &mut state.idle };
        list.extend(self.workspace.take());
        state.last_use = Some(Instant::now());
    }
}

impl State {
    fn recover_stalled(&mut self) {
        self.idle
            .extend(self.stalled.extract_if(.., |it| !matches!(it.stream.is_idle(), Ok(false))));
    }
}

impl DeviceDecoder {
    /// Returns the context's decoder. This makes no driver call.
    pub fn of(context: CudaContext) -> Arc<Self> {
        let new = || {
            let (state, has_demand, allocator) = Default::default();
            Arc::new(Self { context, state, has_demand, allocator })
        };
        DECODERS.lock().entry(context.id()).or_insert_with(new).clone()
    }

    fn all() -> Vec<Arc<Self>> {
        DECODERS.get().map(|all| lock(all).values().cloned().collect()).unwrap_or_default()
    }

    /// Frees the workspaces that no request is using, in all contexts.
    pub fn free_all_idle() {
        Self::all()
            .iter()
            .for_each(|decoder| decoder.free_idle(&mut lock(&decoder.allocator), |_| true));
    }

    /// Keeps the background threads out of the driver, which is about to shut down.
    pub fn stop_at_exit() {
        IS_EXITING.store(true, SeqCst);
        for decoder in Self::all() {
            decoder.wait_for_background(Duration::from_secs(5));
        }
    }

    fn wait_for_background(&self, timeout: Duration) {
        spin_for(timeout, || self.allocator.try_lock().ok().map(drop));
    }

    /// Ends a request's demand, and lets the driver call for it end too. The application may reset the
    /// device next.
    pub fn withdraw(&self, demand: &Arc<Demand>) {
        let is_own = |(it, _): &mut (Weak<Demand>, usize)| it.as_ptr() == Arc::as_ptr(demand);
        if lock(&self.state).demand.take_if(is_own).is_some() {
            self.wait_for_background(Duration::from_millis(100));
        }
    }

    /// Notes that kernels are late by at least this much.
    pub fn note_delay(&self, delay: Duration) {
        lock(&self.state).delay = Some((delay, Instant::now() + 50 * delay.min(KEPT_FOR)));
    }

    /// Returns the last such delay, until fifty times as long has passed.
    pub fn recent_delay(&self) -> Duration {
        let delay = lock(&self.state).delay.filter(|&(_, until)| Instant::now() < until);
        delay.map_or(Duration::ZERO, |(delay, _)| delay)
    }

    /// Notes a request that could decode here, and returns whether there has just been another.
    pub fn note_request(&self) -> bool {
        lock(&self.state)
            .last_use
            .replace(Instant::now())
            .is_some_and(|last| last.elapsed() < KEPT_FOR)
    }

    /// Returns whether the device has yet to get to kernels that were cancelled for being late.
    pub fn is_stalled(&self) -> bool {
        let mut state = lock(&self.state);
        if !state.stalled.is_empty()
            && let Ok(_entered) = self.context.enter()
        {
            state.recover_stalled();
        }
        !state.stalled.is_empty()
    }

    /// Returns an idle workspace of at least `size` bytes. Without one, this asks for more if it `may_grow`.
    pub fn take(self: &Arc<Self>, size: usize, demand: &Arc<Demand>, may_grow: bool) -> Supply {
        let state = &mut *lock(&self.state);
        let fitting =
            state.idle.iter().position(|it| it.size >= size && state.held <= demand.budget);
        if let Some((index, kernels)) = fitting.zip(state.kernels) {
            let workspace = Some(state.idle.swap_remove(index));
            return Supply::Ready(Arc::new(Lease {
                kernels,
                is_in_use: false.into(),
                decoder: self.clone(),
                workspace,
            }));
        }
        if let Some((error, _)) = state.failure.as_ref().filter(|(_, at)| at.elapsed() < KEPT_FOR) {
            return Supply::Failed(error.clone());
        }
        let unusable: usize = state.idle.iter().map(|it| it.size).sum();
        if !may_grow || IS_EXITING.load(SeqCst) || state.held - unusable + size > demand.budget {
            return Supply::Exhausted;
        }
        if !state.has_thread {
            stay_loaded();
            let (decoder, builder) =
                (self.clone(), std::thread::Builder::new().name("kvikio-decode".into()));
            if let Err(error) = without_signals(|| builder.spawn(move || decoder.serve())) {
                return Supply::Failed(error.into());
            }
            state.has_thread = true;
        }
        (state.demand, state.last_use) =
            (Some((Arc::downgrade(demand), size)), Some(Instant::now()));
        self.has_demand.notify_one();
        Supply::Coming
    }

    fn free_idle(&self, allocator: &mut Allocator, is_unwanted: impl Fn(&Workspace) -> bool) {
        // A pool's memory outlives a device reset, and streams do not.
        let entered = self.context.check_exists().and_then(|()| self.context.enter());
        let unwanted = {
            let state = &mut *lock(&self.state);
            if entered.is_ok() {
                state.recover_stalled()
            } else {
                state.idle.append(&mut state.stalled)
            }
            let unwanted = Vec::from_iter(state.idle.extract_if(.., |it| is_unwanted(it)));
            state.held -= unwanted.iter().map(|it| it.size).sum::<usize>();
            unwanted
        };
        // SAFETY: they were idle.
        unsafe { allocator.free(unwanted) }
    }

    /// Makes a workspace if the budget allows that.
    fn grow(&self, allocator: &mut Allocator, demand: &Demand, size: usize) -> Result<Growth> {
        let entered = self.context.check_exists().and_then(|()| self.context.enter())?;
        if lock(&self.state).kernels.is_none() {
            if !demand.other_work.has_ended(&entered) {
                return Ok(Growth::Later);
            }
            let kernels =
                DecodeKernels::load(&entered).map_err(|error| error.during("load the kernels"))?;
            lock(&self.state).kernels = Some(kernels);
        }
        let is_over_budget = lock(&self.state).held > demand.budget;
        self.free_idle(allocator, |it| it.size < size || is_over_budget);
        let held = lock(&self.state).held;
        if held + size > demand.budget {
            return Ok(Growth::Done);
        }
        let stream = match Stream::take_idle(&entered) {
            Some(stream) => stream,
            None if demand.other_work.has_ended(&entered) => Stream::borrow(&entered)?,
            None => return Ok(Growth::Later),
        };
        let workspace = allocator.allocate(&entered, stream, size, held, demand.stats.clone());
        let workspace = workspace.map_err(|error| error.during("allocate device memory"))?;
        let state = &mut *lock(&self.state);
        state.idle.push(workspace);
        state.held += size;
        Ok(if state.held < demand.useful { Growth::More } else { Growth::Done })
    }

    fn serve(&self) {
        loop {
            let deadline = Some(Instant::now() + KEPT_FOR / 4);
            let state = sleep_until(&self.has_demand, lock(&self.state), deadline, |it| {
                it.demand.is_some()
            });
            let demand =
                state.demand.as_ref().and_then(|(demand, size)| Some((demand.upgrade()?, *size)));
            let is_unused = state.last_use.is_none_or(|used| used.elapsed() >= KEPT_FOR);
            drop(state);

            let mut allocator = lock(&self.allocator);
            if IS_EXITING.load(SeqCst) {
                return;
            }
            let grown = demand.map(|(demand, size)| self.grow(&mut allocator, &demand, size));
            if grown.is_none() && is_unused {
                self.free_idle(&mut allocator, |_| true);
            }
            if let Some(Ok(Growth::Later)) = grown {
                drop(allocator);
                std::thread::sleep(Duration::from_micros(200));
                continue;
            }
            let state = &mut *lock(&self.state);
            match grown {
                Some(Ok(Growth::More)) => continue,
                Some(Err(error)) => state.failure = Some((error, Instant::now())),
                Some(Ok(_)) | None => {}
            }
            // A request that still lacks room asks again.
            state.demand = None;
            if state.held == 0 {
                state.has_thread = false;
                return;
            }
        }
    }
}
