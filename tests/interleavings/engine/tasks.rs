//! Work that checks how its tasks are run.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::request::outcome::Outcome;
use super::request::work::{RequestTarget, Routes, Work};
use crate::error::Error;
use crate::staging::Transfer;
use crate::storage::Direction;
use crate::sync::lock;

pub struct Tasks {
    count: u64,
    /// No task may run before this has concluded.
    after: Option<Arc<Tasks>>,
    state: Mutex<State>,
    transfer: Transfer,
}

#[derive(Default)]
struct State {
    run: Vec<u64>,
    skipped: Vec<u64>,
    /// The threads that may still touch the memory.
    inside: usize,
    has_concluded: bool,
}

impl Tasks {
    pub fn new(count: u64, after: Option<&Arc<Self>>) -> Arc<Self> {
        let transfer = Transfer { direction: Direction::Write, retry: None, stats: Arc::default() };
        Arc::new(Self { count, after: after.cloned(), state: Mutex::default(), transfer })
    }

    pub fn has_concluded(&self) -> bool {
        lock(&self.state).has_concluded
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        assert!(!state.has_concluded && state.inside <= self.threads());
    }
}

impl Work for Tasks {
    fn transfer(&self) -> &Transfer {
        &self.transfer
    }

    fn threads(&self) -> usize {
        2
    }

    fn describe(&self) -> String {
        "tasks".into()
    }

    fn routes(&self) -> Routes {
        Routes::only(None)
    }

    fn target(&self) -> RequestTarget {
        unreachable!("no monitor is watching")
    }

    fn next_useful(&self, task: u64) -> u64 {
        task
    }

    fn fail_remaining(&self, cause: Error) {
        panic!("{cause}")
    }

    fn moved(&self) -> usize {
        unreachable!()
    }

    fn tasks(&self) -> u64 {
        self.count
    }

    unsafe fn run(&self, tasks: &mut dyn Iterator<Item = u64>) {
        assert!(self.after.as_deref().is_none_or(Self::has_concluded));
        self.change(|state| state.inside += 1);
        tasks.for_each(|task| self.change(|state| state.run.push(task)));
        self.change(|state| state.inside -= 1);
    }

    fn skip(&self, tasks: Range<u64>, _: Option<Error>) {
        self.change(|state| state.skipped.extend(tasks));
    }

    fn conclude(&self) -> Outcome {
        let mut state = lock(&self.state);
        let mut settled = [&state.run[..], &state.skipped].concat();
        settled.sort();
        assert_eq!((settled, state.inside), (Vec::from_iter(0..self.count), 0));
        assert!(!std::mem::replace(&mut state.has_concluded, true));
        Outcome { done: state.run.len(), error: None }
    }
}
