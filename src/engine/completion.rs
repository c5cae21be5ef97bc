//! The end of a request, and everyone who wants to hear of it.

use std::sync::{Condvar, Mutex, OnceLock};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;

use super::outcome::Outcome;
use super::workers::with_stand_in;
use crate::sync::{lock, sleep_until, spin_for};

pub type Callback = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Completion {
    outcome: OnceLock<Outcome>,
    listeners: Mutex<Listeners>,
    changed: Condvar,
}

#[derive(Default)]
struct Listeners {
    any_sleeper: bool,
    watchers: Vec<Sender<()>>,
    callbacks: Vec<Callback>,
    /// The thread that is running the callbacks.
    calling: Option<ThreadId>,
}

impl Completion {
    pub fn outcome(&self) -> Option<&Outcome> {
        self.outcome.get()
    }

    /// Makes the outcome visible. [`Self::announce`] must follow.
    pub fn set(&self, outcome: Outcome) {
        self.outcome.set(outcome).expect("a request completes once");
    }

    /// Wakes the waiters, and runs the callbacks.
    pub fn announce(&self) {
        let mut listeners = lock(&self.listeners);
        for watcher in listeners.watchers.drain(..) {
            let _ = watcher.try_send(());
        }
        if listeners.any_sleeper {
            self.changed.notify_all();
        }
        let callbacks = std::mem::take(&mut listeners.callbacks);
        if !callbacks.is_empty() {
            listeners.calling = Some(thread::current().id());
            drop(listeners);
            callbacks.into_iter().for_each(|callback| callback());
            lock(&self.listeners).calling = None;
            self.changed.notify_all();
        }
    }

    /// Runs `callback` after completion: at once, if that has happened.
    pub fn on_completion(&self, callback: Callback) {
        let mut listeners = lock(&self.listeners);
        if self.outcome().is_none() {
            return listeners.callbacks.push(callback);
        }
        drop(listeners);
        callback();
    }

    /// Signals `watcher` on completion. Check the outcome afterwards, in case that was earlier.
    pub fn watch(&self, watcher: &Sender<()>) {
        lock(&self.listeners).watchers.push(watcher.clone());
    }

    pub fn unwatch(&self, watcher: &Sender<()>) {
        lock(&self.listeners).watchers.retain(|other| !other.same_channel(watcher));
    }

    pub fn wait(&self, deadline: Option<Instant>) -> Option<&Outcome> {
        // About as long as the other threads' last pieces of a middle-sized request take.
        const PATIENCE: Duration = Duration::from_micros(300);
        if self.outcome().is_some() || deadline.is_some_and(|at| at <= Instant::now()) {
            return self.outcome();
        }
        if deadline.is_some() || spin_for(PATIENCE, || self.outcome()).is_none() {
            self.sleep(deadline, |_| self.outcome().is_some());
        }
        self.outcome()
    }

    /// After completion, waits until no callback is running, unless this thread is inside one.
    pub fn wait_for_callbacks(&self) {
        let finished = |listeners: &mut Listeners| {
            listeners.callbacks.is_empty()
                && listeners.calling.is_none_or(|caller| caller == thread::current().id())
        };
        if !finished(&mut lock(&self.listeners)) {
            self.sleep(None, finished);
        }
    }

    fn sleep(&self, deadline: Option<Instant>, ready: impl FnMut(&mut Listeners) -> bool) {
        with_stand_in(|| {
            let mut listeners = lock(&self.listeners);
            listeners.any_sleeper = true;
            drop(sleep_until(&self.changed, listeners, deadline, ready));
        });
    }
}
