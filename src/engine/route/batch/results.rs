//! How far each item of a batch has come, and which have finished.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

use super::layout::BatchLayout;
use crate::engine::request::outcome::{Outcome, describe};
use crate::engine::request::workers::block_in_place;
use crate::error::{Error, Kind, Result, try_with_capacity};
use crate::staging::Segment;
use crate::storage::remote::display_path;
use crate::sync::{lock, sleep_until};

pub struct ItemResults {
    pub layout: Arc<BatchLayout>,
    states: Vec<State>,
    /// Also held while an item is stopped. SegmentOwner that fail alike, one after the other, share one.
    causes: Mutex<Vec<Error>>,
    finished: Mutex<Finished>,
    changed: Condvar,
}

struct State {
    /// The weight of its segments that are not settled.
    unsettled: AtomicU64,
    limit: AtomicU64,
    /// Counted from 1, and 0 for none.
    cause: AtomicU32,
    is_finished: AtomicBool,
}

struct Finished {
    indices: Vec<u32>,
    collected: usize,
    sleepers: usize,
}

/// An empty item has one empty segment, which must count too.
pub fn weight(bytes: usize) -> u64 {
    bytes.max(1) as u64
}

impl ItemResults {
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
        Ok(Self {
            layout,
            states,
            causes: Mutex::default(),
            finished: Mutex::new(finished),
            changed: Condvar::new(),
        })
    }

    pub fn limit(&self, item: usize) -> u64 {
        self.states[item].limit.load(Relaxed)
    }

    /// The lowest stop wins, and a finished item stays as it is.
    pub fn stop_at(&self, item: usize, position: u64, cause: Option<&Error>) {
        let state = &self.states[item];
        if position >= self.limit(item) {
            return;
        }
        let mut causes = lock(&self.causes);
        if !state.is_finished.load(Acquire) && position < state.limit.fetch_min(position, Relaxed) {
            if let Some(new) = cause.filter(|&cause| causes.last() != Some(cause)) {
                causes.push(new.clone());
            }
            state.cause.store(cause.map_or(0, |_| causes.len() as u32), Relaxed);
        }
    }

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

    pub fn are_all_finished(&self) -> bool {
        lock(&self.finished).indices.len() == self.states.len()
    }

    pub fn done(&self, item: usize) -> usize {
        self.layout.items[item].piece.size.min(self.limit(item) as usize)
    }

    pub fn has_failed(&self, item: usize) -> bool {
        self.states[item].cause.load(Relaxed) != 0
    }

    fn failure(&self, item: usize) -> Option<Error> {
        let cause = self.states[item].cause.load(Relaxed).checked_sub(1)?;
        let (cause, done) = (lock(&self.causes)[cause as usize].clone(), self.done(item));
        let (layout, index, item) = (&self.layout, item, &self.layout.items[item]);
        let name = display_path(&layout.names[item.source as usize]);
        let request = describe(layout.direction, false, item.piece, &name);
        Some(cause.during(format!("item {index}: {request} stopped after {done} bytes")))
    }

    /// The failure of the caller's first among these items. A cancellation hides no other.
    pub fn first_failure(&self, items: impl Iterator<Item = usize>) -> Option<Error> {
        let causes = lock(&self.causes);
        let rank = |item: usize| {
            let cause = &causes[self.states[item].cause.load(Relaxed) as usize - 1];
            (cause.kind == Kind::Cancelled, item)
        };
        let mut failures = 0;
        let first = items
            .filter(|&item| self.has_failed(item))
            .inspect(|_| failures += 1)
            .min_by_key(|&item| rank(item))?;
        drop(causes);
        let error = self.failure(first)?;
        Some(if failures > 1 {
            error.with_remedy(format!("{failures} items failed in all"))
        } else {
            error
        })
    }

    /// None while the item is not finished.
    pub fn outcome_of(&self, item: usize) -> Result<Option<Outcome>> {
        let count = self.states.len();
        let state = self
            .states
            .get(item)
            .ok_or_else(|| Error::invalid(format!("a batch of {count} has no item {item}")))?;
        let is_finished = state.is_finished.load(Acquire);
        Ok(is_finished.then(|| Outcome { done: self.done(item), error: self.failure(item) }))
    }

    /// Up to `most` finished items that no call has returned: none if all have been, and None if
    /// the deadline passes first.
    pub fn collect(&self, most: usize, deadline: Option<Instant>) -> Option<Vec<u32>> {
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
