//! Monitors, which watch every request of the process from its call to its end.

mod observation;
mod report;
mod summary;

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

pub(crate) use observation::Observation;
pub use observation::{Backend, RequestInfo};
pub(crate) use report::{ReportScope, json, report};
pub(crate) use summary::{BackendTotals, RemoteTotals, Summary, Totals};

use self::observation::now;
use self::summary::Accumulator;
use crate::error::{Error, Kind, Result};
use crate::process::{Generation, PerProcess};
use crate::sync::lock;

/// An application's callback for the start or the end of a request.
pub(crate) type Observer = Box<dyn Fn(&Observation) + Send + Sync>;

/// A monitor's callbacks.
#[derive(Default)]
pub(crate) struct Observers {
    pub on_start: Option<Observer>,
    pub on_finish: Option<Observer>,
}

/// Totals, and optional callbacks, for all requests that begin while the monitor runs.
pub(crate) struct Monitor {
    totals: Mutex<Accumulator>,
    /// Read-locked while a callback runs, so that a stop can wait for it.
    observers: RwLock<Observers>,
    has_on_finish: bool,
    generation: Generation,
}

type Monitors = Arc<[Arc<Monitor>]>;

static MONITORS: PerProcess<Mutex<Monitors>> = PerProcess::new();
static REMOTE_TOTALS: PerProcess<Mutex<RemoteTotals>> = PerProcess::new();
static HAS_MONITORS: AtomicBool = AtomicBool::new(false);

thread_local!(static IS_OBSERVING: Cell<bool> = const { Cell::new(false) });

fn edit_monitors(edit: impl FnOnce(&mut Vec<Arc<Monitor>>)) -> Result<()> {
    if IS_OBSERVING.get() {
        return Err(Error::invalid("a monitor's function cannot start or stop a monitor"));
    }
    let mut monitors = MONITORS.lock();
    let mut list = monitors.to_vec();
    edit(&mut list);
    HAS_MONITORS.store(!list.is_empty(), Relaxed);
    *monitors = list.into();
    Ok(())
}

impl Monitor {
    /// Starts a monitor. Fails if called from an observer.
    pub fn start(observers: Observers) -> Result<Arc<Self>> {
        let (totals, has_on_finish) =
            (Mutex::new(Accumulator::new()), observers.on_finish.is_some());
        let (observers, generation) = (RwLock::new(observers), Generation::current());
        let monitor = Arc::new(Self { totals, observers, has_on_finish, generation });
        edit_monitors(|list| list.push(monitor.clone())).map(|()| monitor)
    }

    /// Stops the monitor, and waits for its running observers. The totals stay readable.
    pub fn stop(&self) -> Result<()> {
        if !self.generation.is_current() {
            return Ok(());
        }
        edit_monitors(|list| list.retain(|other| !std::ptr::eq(&**other, self)))?;
        lock(&self.totals).stop();
        *self.observers.write().unwrap_or_else(PoisonError::into_inner) = Observers::default();
        Ok(())
    }

    /// Locks the totals. Fails in a forked child, where a thread of the parent may hold the lock forever.
    fn lock_totals(&self) -> Result<MutexGuard<'_, Accumulator>> {
        let refusal =
            || Error::unavailable("the monitor is that of the process that forked this one");
        self.generation.is_current().then(|| lock(&self.totals)).ok_or_else(refusal)
    }

    /// Returns the totals since the start or the last reset.
    pub fn summary(&self) -> Result<Summary> {
        Ok(self.lock_totals()?.read())
    }

    /// Sets the totals back to zero.
    pub fn reset(&self) -> Result<()> {
        self.lock_totals().map(|mut totals| totals.reset())
    }

    fn call_observer(
        &self,
        observation: &Observation,
        choose: fn(&Observers) -> &Option<Observer>,
    ) {
        let observers = self.observers.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(observer) = choose(&observers) {
            IS_OBSERVING.set(true);
            observer(observation);
            IS_OBSERVING.set(false);
        }
    }
}

/// Returns the network totals since the process began.
pub(crate) fn remote_totals() -> RemoteTotals {
    REMOTE_TOTALS.get().map(|totals| *lock(totals)).unwrap_or_default()
}

/// Applies `add` to the network totals of the process, and of each running monitor.
#[cfg(feature = "remote")]
pub(crate) fn add_to_remote(add: impl Fn(&mut RemoteTotals)) {
    add(&mut REMOTE_TOTALS.lock());
    if let Some(monitors) = MONITORS.get().filter(|_| MonitoredRequest::is_wanted()) {
        lock(monitors).iter().for_each(|monitor| add(lock(&monitor.totals).remote()));
    }
}

/// Counts a network event: adds one to a count, and the time since `start` to a duration.
#[cfg(feature = "remote")]
pub(crate) fn note_remote(
    places: fn(&mut RemoteTotals) -> [&mut u64; 2],
    start: std::time::Instant,
) {
    add_to_remote(|totals| {
        let [count, duration] = places(totals);
        (*count, *duration) = (*count + 1, *duration + start.elapsed().as_nanos() as u64);
    });
}

/// A request in flight, and the monitors that have seen it start.
pub struct MonitoredRequest {
    observation: Observation,
    monitors: Monitors,
}

impl MonitoredRequest {
    /// Returns whether any monitor is running.
    #[inline]
    pub fn is_wanted() -> bool {
        HAS_MONITORS.load(Relaxed)
    }

    /// Reports a request's start. Returns None for an observer's own requests, to avoid endless recursion.
    pub fn begin(info: RequestInfo) -> Option<Self> {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let monitors = lock(MONITORS.get().filter(|_| !IS_OBSERVING.get())?).clone();
        let id = LAST_ID.fetch_add(1, Relaxed) + 1;
        let observation =
            Observation { request: info, id, start_ns: now(), end_ns: 0, done: 0, failure: None };
        for monitor in monitors.iter() {
            lock(&monitor.totals).begin();
            monitor.call_observer(&observation, |observers| &observers.on_start);
        }
        Some(Self { observation, monitors })
    }

    /// Adds the finished request to the totals. This runs none of the application's code.
    pub fn count(&mut self, done: usize, failure: Option<Kind>) {
        let observation = &mut self.observation;
        (observation.end_ns, observation.done, observation.failure) = (now(), done, failure);
        self.monitors.iter().for_each(|monitor| lock(&monitor.totals).end(observation));
    }

    /// Returns whether [`Self::notify`] may run a callback.
    pub fn has_observers(&self) -> bool {
        self.monitors.iter().any(|monitor| monitor.has_on_finish)
    }

    /// Runs the `on_finish` callbacks. Call [`Self::count`] first.
    pub fn notify(self) {
        for monitor in self.monitors.iter() {
            monitor.call_observer(&self.observation, |observers| &observers.on_finish);
        }
    }
}
