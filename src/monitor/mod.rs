//! Watching every request of the process, from its call to its end.

mod report;
mod summary;

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

pub use report::{Part, json, report};
pub use summary::{BackendTotals, RemoteTotals, Summary, Totals};

use self::summary::Tally;
use crate::error::{Error, Kind, Result};
use crate::process::{Generation, PerProcess};
use crate::sync::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Posix,
    Gds,
    Mmap,
    RemoteHttp,
    RemoteHdfs,
}

/// What a request asks for.
pub struct RequestInfo {
    pub source: String,
    pub offset: u64,
    pub size: usize,
    pub backend: Backend,
    pub writes: bool,
    pub is_on_device: bool,
}

pub struct Observation {
    pub subject: RequestInfo,
    pub id: u64,
    pub start_ns: i64,
    /// These three are blank until the request has ended.
    pub end_ns: i64,
    pub done: usize,
    pub failure: Option<Kind>,
}

pub type Observer = Box<dyn Fn(&Observation) + Send + Sync>;

#[derive(Default)]
pub struct Observers {
    pub on_start: Option<Observer>,
    pub on_finish: Option<Observer>,
}

pub struct Monitor {
    tally: Mutex<Tally>,
    /// Read while one of them runs, and emptied by a stop.
    observers: RwLock<Observers>,
    hears_of_ends: bool,
    born_in: Generation,
}

type Monitors = Arc<[Arc<Monitor>]>;

static MONITORS: PerProcess<Mutex<Monitors>> = PerProcess::new();
static REMOTE: PerProcess<Mutex<RemoteTotals>> = PerProcess::new();
static ANY: AtomicBool = AtomicBool::new(false);

thread_local!(static IS_OBSERVING: Cell<bool> = const { Cell::new(false) });

/// Nanoseconds on a clock, of which C++'s `steady_clock` is the monotonic one.
fn now_on(clock: libc::clockid_t) -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes its output.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

fn now() -> i64 {
    now_on(libc::CLOCK_MONOTONIC)
}

fn change_list(edit: impl FnOnce(&mut Vec<Arc<Monitor>>)) -> Result<()> {
    if IS_OBSERVING.get() {
        return Err(Error::invalid("a monitor's function cannot start or stop a monitor"));
    }
    let mut monitors = lock(MONITORS.get_or_init(Mutex::default));
    let mut list = monitors.to_vec();
    edit(&mut list);
    ANY.store(!list.is_empty(), Relaxed);
    *monitors = list.into();
    Ok(())
}

impl Monitor {
    pub fn start(observers: Observers) -> Result<Arc<Self>> {
        let (tally, hears_of_ends) = (Mutex::new(Tally::new()), observers.on_finish.is_some());
        let (observers, born_in) = (RwLock::new(observers), Generation::current());
        let monitor = Arc::new(Self { tally, observers, hears_of_ends, born_in });
        change_list(|list| list.push(monitor.clone())).map(|()| monitor)
    }

    /// Waits for its observers that are running.
    pub fn stop(&self) -> Result<()> {
        if !self.born_in.is_current() {
            return Ok(());
        }
        change_list(|list| list.retain(|other| !std::ptr::eq(&**other, self)))?;
        lock(&self.tally).stop();
        *self.observers.write().unwrap_or_else(PoisonError::into_inner) = Observers::default();
        Ok(())
    }

    /// In a forked child, one of the parent's threads may hold the lock for good.
    fn own_tally(&self) -> Result<MutexGuard<'_, Tally>> {
        let refusal =
            || Error::unavailable("the monitor is that of the process that forked this one");
        self.born_in.is_current().then(|| lock(&self.tally)).ok_or_else(refusal)
    }

    pub fn summary(&self) -> Result<Summary> {
        Ok(self.own_tally()?.read())
    }

    pub fn reset(&self) -> Result<()> {
        self.own_tally().map(|mut tally| tally.reset())
    }

    fn tell(&self, observation: &Observation, choose: fn(&Observers) -> &Option<Observer>) {
        let observers = self.observers.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(observer) = choose(&observers) {
            IS_OBSERVING.set(true);
            observer(observation);
            IS_OBSERVING.set(false);
        }
    }
}

/// Since the process began.
pub fn remote_totals() -> RemoteTotals {
    REMOTE.get().map(|totals| *lock(totals)).unwrap_or_default()
}

#[cfg(feature = "remote")]
pub fn add_to_remote(add: impl Fn(&mut RemoteTotals)) {
    add(&mut lock(REMOTE.get_or_init(Mutex::default)));
    if let Some(monitors) = MONITORS.get().filter(|_| MonitoredRequest::is_wanted()) {
        lock(monitors).iter().for_each(|monitor| add(lock(&monitor.tally).remote()));
    }
}

/// Adds one to a count, and the time since `start` to a duration.
#[cfg(feature = "remote")]
pub fn note_remote(
    places: fn(&mut RemoteTotals) -> (&mut u64, &mut u64),
    start: std::time::Instant,
) {
    add_to_remote(|totals| {
        let (count, duration) = places(totals);
        (*count, *duration) = (*count + 1, *duration + start.elapsed().as_nanos() as u64);
    });
}

/// A request in flight, and the monitors that have seen it start.
pub struct MonitoredRequest {
    observation: Observation,
    monitors: Monitors,
}

impl MonitoredRequest {
    #[inline]
    pub fn is_wanted() -> bool {
        ANY.load(Relaxed)
    }

    /// An observer's own requests are not watched, since that would never end.
    pub fn begin(subject: RequestInfo) -> Option<Self> {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let monitors = lock(MONITORS.get().filter(|_| !IS_OBSERVING.get())?).clone();
        let id = LAST_ID.fetch_add(1, Relaxed) + 1;
        let observation =
            Observation { subject, id, start_ns: now(), end_ns: 0, done: 0, failure: None };
        for monitor in monitors.iter() {
            lock(&monitor.tally).begin();
            monitor.tell(&observation, |observers| &observers.on_start);
        }
        Some(Self { observation, monitors })
    }

    /// Adds it to the totals. This runs none of the application's code.
    pub fn count(&mut self, done: usize, failure: Option<Kind>) {
        let observation = &mut self.observation;
        (observation.end_ns, observation.done, observation.failure) = (now(), done, failure);
        self.monitors.iter().for_each(|monitor| lock(&monitor.tally).end(observation));
    }

    pub fn has_observers(&self) -> bool {
        self.monitors.iter().any(|monitor| monitor.hears_of_ends)
    }

    pub fn notify(self) {
        for monitor in self.monitors.iter() {
            monitor.tell(&self.observation, |observers| &observers.on_finish);
        }
    }
}
