//! How far each item of a batch has come, and which have finished.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

use super::layout::BatchLayout;
use crate::engine::request::{Outcome, block_in_place, describe};
use crate::error::{Error, Kind, Result, try_with_capacity};
use crate::staging::Segment;
use crate::storage::remote::display_path;
use crate::sync::{lock, sleep_until};

/// The result of each item of a batch, and the order in which the items finished.
pub(crate) struct ItemResults {
    pub layout: Arc<BatchLayout>,
    states: Vec<State>,
    /// Consecutive items that fail alike share one error. The lock is held to stop an item.
    causes: Mutex<Vec<Error>>,
    has_stopped: AtomicBool,
    finished: Mutex<Finished>,
    changed: Condvar,
}

struct State {
    /// The weight of the item's segments that are not settled.
    unsettled: AtomicU64,
    limit: AtomicU64,
    /// An index into `causes`, counted from 1. 0 means no error.
    cause: AtomicU32,
    is_finished: AtomicBool,
}

struct Finished {
    indices: Vec<u32>,
    collected: usize,
    sleepers: usize,
}

/// Returns what a segment counts for: its bytes, or 1 for the one segment of an empty item.
pub(crate) fn weight(bytes: usize) -> u64 {
    bytes.max(1) as u64
}

impl ItemResults {
    /// Makes the results of a run in which no item has finished.
    pub fn new(layout: Arc<BatchLayout>) -> Result<Self> {
        let mut states = try_with_capacity(layout.items.len())?;
        states.extend(layout.items.iter().map(|item| State {
            unsettled: weight(item.piece.size).into(),
            limit: weight(item.piece.size).into(),
            cause: 0.into(),
            is_finished: false.into(),
        }));
        let finished =
            Finished { indices: try_with_capacity(states.len())?, collected: 0, sleepers: 0 };
        let (causes, finished, changed) = (Mutex::default(), Mutex::new(finished), Condvar::new());
        Ok(Self { layout, states, causes, has_stopped: false.into(), finished, changed })
    }

    /// Returns the position from which on nothing of the item is worth moving.
    pub fn limit(&self, item: usize) -> u64 {
        self.states[item].limit.load(Relaxed)
    }

    /// Returns whether any item has stopped before its end.
    pub fn has_stopped(&self) -> bool {
        self.has_stopped.load(Relaxed)
    }

    /// Stops an item at `position`. The lowest stop wins, and a finished item stays as it is.
    pub fn stop_at(&self, item: usize, position: u64, cause: Option<&Error>) {
        let state = &self.states[item];
        if position >= self.limit(item) {
            return;
        }
        let mut causes = lock(&self.causes);
        self.has_stopped.store(true, Relaxed);
        if !state.is_finished.load(Acquire) && position < state.limit.fetch_min(position, Relaxed) {
            if let Some(new) = cause.filter(|&cause| causes.last() != Some(cause)) {
                causes.push(new.clone());
            }
            state.cause.store(cause.map_or(0, |_| causes.len() as u32), Relaxed);
        }
    }

    /// Gives an item that has stopped an error, unless it has one.
    pub fn fail_unless_failed(&self, item: usize, cause: Error) {
        let (mut causes, state) = (lock(&self.causes), &self.states[item]);
        if state.cause.load(Relaxed) == 0 {
            causes.push(cause);
            state.cause.store(causes.len() as u32, Relaxed);
        }
    }

    /// Counts segments as done, and finishes each item whose last segment is among them.
    pub fn settle(&self, segments: &[Segment]) {
        let is_last = |segment: &&Segment| {
            let weight = weight(segment.bytes());
            self.states[segment.item as usize].unsettled.fetch_sub(weight, AcqRel) == weight
        };
        self.finish(segments.iter().filter(is_last).map(|segment| segment.item as usize));
    }

    /// Makes the results of these items final, and visible.
    pub fn finish(&self, items: impl Iterator<Item = usize>) {
        let newly = items.filter(|&item| !self.states[item].is_finished.swap(true, Release));
        let indices: Vec<u32> = newly.map(|item| item as u32).collect();
        if !indices.is_empty() {
            let mut finished = lock(&self.finished);
            finished.indices.extend(indices);
            if finished.sleepers > 0 {
                self.changed.notify_all();
            }
        }
    }

    /// Returns whether every item has finished.
    pub fn are_all_finished(&self) -> bool {
        lock(&self.finished).indices.len() == self.states.len()
    }

    /// Returns how many leading bytes of a finished item were moved.
    pub fn done(&self, item: usize) -> usize {
        self.layout.items[item].piece.size.min(self.limit(item) as usize)
    }

    fn failure(&self, item: usize) -> Option<Error> {
        let cause = self.states[item].cause.load(Relaxed).checked_sub(1)?;
        let (cause, done) = (lock(&self.causes)[cause as usize].clone(), self.done(item));
        let (layout, index, item) = (&self.layout, item, &self.layout.items[item]);
        let name = display_path(&layout.names[item.source as usize]);
        let request = describe(layout.direction, false, item.piece, &name);
        Some(cause.during(format!("item {index}: {request} stopped after {done} bytes")))
    }

    /// Returns the error of the lowest failed item among these. A cancellation hides no other
    /// error.
    pub fn first_failure(&self, items: impl Iterator<Item = usize>) -> Option<Error> {
        let causes = lock(&self.causes);
        let rank = |item: usize| {
            let cause = &causes[self.states[item].cause.load(Relaxed) as usize - 1];
            (cause.kind == Kind::Cancelled, item)
        };
        let mut failures = 0;
        let failed = items.filter(|&item| self.states[item].cause.load(Relaxed) != 0);
        let first = failed.inspect(|_| failures += 1).min_by_key(|&item| rank(item))?;
        drop(causes);
        let error = self.failure(first)?;
        match failures {
            1 => Some(error),
            _ => Some(error.with_remedy(format!("{failures} items failed in all"))),
        }
    }

    /// Returns an item's outcome, or None while the item is not finished.
    pub fn outcome_of(&self, item: usize) -> Result<Option<Outcome>> {
        let count = self.states.len();
        let missing = || Error::invalid(format!("a batch of {count} has no item {item}"));
        let state = self.states.get(item).ok_or_else(missing)?;
        let is_finished = state.is_finished.load(Acquire);
        Ok(is_finished.then(|| Outcome { done: self.done(item), error: self.failure(item) }))
    }

    /// Waits for finished items that no call has returned, and returns up to `most` indices. The
    /// list is empty once all have been returned. None means that the deadline has passed.
    pub fn take_finished(&self, most: usize, deadline: Option<Instant>) -> Option<Vec<u32>> {
        let is_ready = |finished: &mut Finished| {
            finished.collected < finished.indices.len() || finished.collected == self.states.len()
        };
        let mut finished = lock(&self.finished);
        if !is_ready(&mut finished) {
            drop(finished);
            finished = block_in_place(|| {
                let mut finished = lock(&self.finished);
                finished.sleepers += 1;
                let mut finished = sleep_until(&self.changed, finished, deadline, is_ready);
                finished.sleepers -= 1;
                finished
            });
        }
        is_ready(&mut finished).then(|| {
            let indices: Vec<u32> =
                finished.indices[finished.collected..].iter().copied().take(most).collect();
            finished.collected += indices.len();
            indices
        })
    }
}
