//! A request's outcome, and the threads and callbacks that wait for it.

use std::ffi::c_void;
use std::sync::{Condvar, Mutex, OnceLock};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use smallvec::SmallVec;

use super::outcome::Outcome;
use super::workers::block_in_place;
use crate::sync::{lock, sleep_until, spin_for};

/// A function to call once a request has completed.
pub enum Callback {
    /// The application's function, with its argument. Unlike a closure, it needs no allocation.
    Foreign(unsafe extern "C" fn(*mut c_void), usize),
    Closure(Box<dyn FnOnce() + Send>),
}

impl Callback {
    /// Calls the function on this thread.
    pub fn call(self) {
        match self {
            // SAFETY: the application has allowed this call, on any thread.
            Self::Foreign(function, user) => unsafe { function(user as _) },
            Self::Closure(closure) => closure(),
        }
    }
}

/// A request's outcome, which is set once, and whoever waits for it.
#[derive(Default)]
pub(crate) struct Completion {
    outcome: OnceLock<Outcome>,
    listeners: Mutex<Listeners>,
    changed: Condvar,
}

#[derive(Default)]
struct Listeners {
    any_sleeper: bool,
    watchers: Vec<Sender<()>>,
    callbacks: SmallVec<[Callback; 1]>,
    /// The threads that are running callbacks.
    calling: SmallVec<[ThreadId; 1]>,
}

impl Completion {
    /// Returns the outcome, or None while the request is in flight.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.outcome.get()
    }

    /// Makes the outcome visible. [`Self::wake`] must follow.
    pub fn set(&self, outcome: Outcome) {
        self.outcome.set(outcome).expect("a request completes once");
    }

    /// Wakes the waiters, and returns whether [`Self::run_callbacks`] has any to run.
    pub fn wake(&self) -> bool {
        let mut listeners = lock(&self.listeners);
        for watcher in listeners.watchers.drain(..) {
            let _ = watcher.try_send(());
        }
        if listeners.any_sleeper {
            self.changed.notify_all();
        }
        !listeners.callbacks.is_empty()
    }

    /// Runs the callbacks that have been kept. [`Self::wake`] comes first.
    pub fn run_callbacks(&self) {
        let mut listeners = lock(&self.listeners);
        let callbacks = std::mem::take(&mut listeners.callbacks);
        if !callbacks.is_empty() {
            let me = std::thread::current().id();
            listeners.calling.push(me);
            drop(listeners);
            callbacks.into_iter().for_each(Callback::call);
            let mut listeners = lock(&self.listeners);
            listeners.calling.retain(|caller| *caller != me);
            if listeners.any_sleeper {
                self.changed.notify_all();
            }
        }
    }

    /// Keeps `callback` for [`Self::run_callbacks`], or hands it back if the outcome is set.
    pub fn keep_if_pending(&self, callback: Callback) -> Option<Callback> {
        let mut listeners = lock(&self.listeners);
        if self.outcome().is_some() {
            return Some(callback);
        }
        listeners.callbacks.push(callback);
        None
    }

    /// Keeps `callback` for another [`Self::run_callbacks`], which the caller arranges.
    pub fn keep(&self, callback: Callback) {
        lock(&self.listeners).callbacks.push(callback);
    }

    /// Signals `watcher` on completion. Check the outcome afterwards, in case that was earlier.
    pub fn watch(&self, watcher: &Sender<()>) {
        lock(&self.listeners).watchers.push(watcher.clone());
    }

    /// Undoes [`Self::watch`].
    pub fn unwatch(&self, watcher: &Sender<()>) {
        lock(&self.listeners).watchers.retain(|other| !other.same_channel(watcher));
    }

    /// Waits for the outcome. Returns None if the deadline passes first.
    pub fn wait(&self, deadline: Option<Instant>) -> Option<&Outcome> {
        // About as long as the other threads' last pieces of a middle-sized request take.
        const SPIN_TIME: Duration = Duration::from_micros(300);
        if self.outcome().is_some() {
            return self.outcome();
        }
        if deadline.is_some_and(|at| at <= Instant::now()) {
            // A callback that polls in a loop blocks its worker as much as one that sleeps.
            return block_in_place(|| self.outcome());
        }
        if deadline.is_some() || spin_for(SPIN_TIME, || self.outcome()).is_none() {
            self.sleep(deadline, |_| self.outcome().is_some());
        }
        self.outcome()
    }

    /// After completion, waits until no callback is running, unless this thread is inside one.
    pub fn wait_for_callbacks(&self, deadline: Option<Instant>) -> bool {
        let finished = |listeners: &mut Listeners| match listeners.calling.is_empty() {
            true => listeners.callbacks.is_empty(),
            false => listeners.calling.contains(&std::thread::current().id()),
        };
        if finished(&mut lock(&self.listeners)) {
            return true;
        }
        self.sleep(deadline, finished);
        finished(&mut lock(&self.listeners))
    }

    fn sleep(&self, deadline: Option<Instant>, ready: impl FnMut(&mut Listeners) -> bool) {
        block_in_place(|| {
            let mut listeners = lock(&self.listeners);
            listeners.any_sleeper = true;
            drop(sleep_until(&self.changed, listeners, deadline, ready));
        });
    }
}
