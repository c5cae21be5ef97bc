//! Watching one CUDA context's ports, and starting each request when its kernel has begun to run.
//!
//! A callback on the stream would spare the polling, but it would wait behind the application's own
//! callbacks, and could not tell when the kernel has got a multiprocessor.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use crate::cuda::{Entered, PerContext};
use crate::engine::request::Request;
use crate::engine::workers::Workers;
use crate::error::{Error, Result};
use crate::staging::{Berth, Port, Ports};
use crate::sync::{lock, sleep_until};

pub struct Dock {
    pub ports: &'static Ports,
    state: Mutex<State>,
    changed: Condvar,
    /// One watches. The other asks the driver, where it may stall, whether the context still works.
    threads: Arc<Workers>,
    is_asking: AtomicBool,
}

#[derive(Default)]
struct State {
    /// A ticket stands for one request, or for each replay of a captured one in turn.
    expected: HashMap<u64, VecDeque<Visit>>,
    /// Those that have all their blocks, and may not have completed.
    docked: Vec<Visit>,
    is_watched: bool,
    has_news: bool,
}

struct Visit {
    request: Arc<Request>,
    berth: Arc<Berth>,
    blocks: usize,
    arrived: usize,
}

pub fn new_ticket() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}

impl Dock {
    pub fn of(entered: &Entered) -> Result<&'static Self> {
        static DOCKS: PerContext<&Dock> = PerContext::new();
        DOCKS.get_or_make(entered, || {
            let threads = Workers::new(2, Arc::default());
            threads.start()?;
            let ports = Ports::new(entered).inspect_err(|_| threads.resize(0))?;
            let (state, changed, is_asking) = Default::default();
            Ok(Box::leak(Box::new(Self { ports, state, changed, threads, is_asking })))
        })
    }

    /// The request gives up its first hold when the first of its blocks docks.
    pub fn expect(
        &'static self,
        ticket: u64,
        blocks: usize,
        request: Arc<Request>,
        berth: Arc<Berth>,
    ) {
        let mut state = lock(&self.state);
        state.expected.entry(ticket).or_default().push_back(Visit {
            request,
            berth,
            blocks,
            arrived: 0,
        });
        state.has_news = true;
        let is_watched = std::mem::replace(&mut state.is_watched, true);
        drop(state);
        if is_watched { self.changed.notify_one() } else { self.threads.run(|| self.watch()) }
    }

    /// For a kernel that could not be launched.
    pub fn forget(&self, ticket: u64) {
        lock(&self.state).expected.remove(&ticket);
    }

    fn watch(&'static self) {
        const ALERT: Duration = Duration::from_micros(200);
        const LONGEST_NAP: Duration = Duration::from_micros(500);
        const CHECK_EVERY: Duration = Duration::from_millis(250);
        let (mut last_news, mut last_check) = (Instant::now(), Instant::now());
        loop {
            self.ports.arrivals().for_each(|(ticket, port)| self.welcome(ticket, port));
            let (mut state, now) = (lock(&self.state), Instant::now());
            let docked = state.docked.len();
            state.docked.retain(|visit| visit.request.completion.outcome().is_none());
            if state.expected.is_empty() && state.docked.is_empty() {
                return state.is_watched = false;
            }
            if std::mem::take(&mut state.has_news) || state.docked.len() < docked {
                last_news = now;
            }
            // A nap adds at most a small share to the time that a stream has taken to get here.
            let quiet = now - last_news;
            let wake_at = now + (quiet / 64).min(LONGEST_NAP);
            if quiet > ALERT {
                drop(sleep_until(&self.changed, state, Some(wake_at), |state| state.has_news));
            } else {
                drop(state);
                std::thread::yield_now();
            }
            if now - last_check > CHECK_EVERY && !self.is_asking.swap(true, Relaxed) {
                last_check = now;
                self.threads.run(|| {
                    // A lasting failure shows every time. Giving up on another would leave a kernel waiting.
                    let check = || self.ports.check_context();
                    check()
                        .or_else(|_| check())
                        .or_else(|_| check())
                        .unwrap_or_else(|cause| self.abandon_all(cause));
                    self.is_asking.store(false, Relaxed);
                });
            }
        }
    }

    fn welcome(&self, ticket: u64, port: Port) {
        let mut state = lock(&self.state);
        let State { expected, docked, has_news, .. } = &mut *state;
        *has_news = true;
        let Some(visits) = expected.get_mut(&ticket) else { return port.dismiss() };
        let visit = visits.front_mut().expect("a ticket goes with its last visit");
        visit.berth.welcome(port);
        visit.arrived += 1;
        let started = (visit.arrived == 1).then(|| visit.request.clone());
        if visit.arrived == visit.blocks {
            docked.extend(visits.pop_front());
        }
        if visits.is_empty() {
            expected.remove(&ticket);
        }
        drop(state);
        started.into_iter().for_each(Request::release);
    }

    /// After a kernel has faulted, or the device was reset, no block runs or ever will.
    fn abandon_all(&self, cause: Error) {
        let cause = cause.during("the stream's context has failed");
        let mut state = lock(&self.state);
        let (expected, docked) =
            (std::mem::take(&mut state.expected), std::mem::take(&mut state.docked));
        drop(state);
        for Visit { request, berth, .. } in expected.into_values().flatten().chain(docked) {
            berth.lose(cause.clone());
            request.abort(cause.clone());
        }
    }
}
