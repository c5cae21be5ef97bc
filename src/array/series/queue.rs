//! What passes between the application's calls on a series and its background thread.

use std::any::Any;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::plan::Declaration;
use crate::engine::{Source, block_in_place};
use crate::error::{Error, Result};
use crate::sync::{lock, sleep_until};

/// One field of one step, whose elements are ready to be written.
pub(super) struct Put {
    /// The field's index in the rank's declaration.
    pub field: usize,
    pub step: u64,
    pub block: Source,
    /// Dropped once the block's memory is no longer needed.
    pub _memory: (Option<Arc<dyn Any + Send + Sync>>, PendingPut),
}

/// What the application has done, and what the thread has made of it.
#[derive(Default)]
pub(super) struct State {
    pub declaration: Option<Declaration>,
    pub puts: Vec<Put>,
    /// The times of the steps that have been ended since the thread last looked.
    pub times: Vec<f64>,
    /// Ends the thread: a copy has failed, or the application has aborted.
    pub failure: Option<Error>,
    pub is_closing: bool,
    /// How many calls are waiting for a commit.
    pub waiters: usize,
    /// How long to wait for another rank.
    pub timeout: Duration,
    pub has_news: bool,
    /// The puts whose memory is still needed.
    pub pending_puts: usize,
    /// Whether the ranks have agreed on the fields, and any rewind is done.
    pub has_plan: bool,
    pub committed: u64,
    /// Set once the thread has ended.
    pub outcome: Option<Result<()>>,
}

/// The state, and the means to wait for a change of it.
#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

/// Counts a put as pending, until this is dropped.
pub(super) struct PendingPut(Arc<Queue>);

impl Queue {
    /// Changes the state, and wakes whoever waits.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut lock(&self.state));
        self.changed.notify_all();
        result
    }

    /// Changes the state, and has the thread look at it.
    pub fn tell(&self, change: impl FnOnce(&mut State)) {
        self.update(|state| {
            change(state);
            state.has_news = true;
        });
    }

    /// Waits until `is_ready` holds, or the deadline has passed.
    pub fn wait(
        &self,
        deadline: Option<Instant>,
        is_ready: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'_, State> {
        block_in_place(|| sleep_until(&self.changed, lock(&self.state), deadline, is_ready))
    }

    /// Fails if the thread has.
    pub fn check(&self) -> Result<()> {
        lock(&self.state).outcome.clone().unwrap_or(Ok(()))
    }

    /// Counts one more put as pending.
    pub fn begin_put(self: &Arc<Self>) -> PendingPut {
        lock(&self.state).pending_puts += 1;
        PendingPut(self.clone())
    }

    /// Hands the thread a put whose copy has ended. If that has failed, so does the series.
    ///
    /// # Safety
    /// The block's memory stays valid, and is not written, until the put is dropped.
    pub unsafe fn deliver(&self, put: Put, copied: Result<()>) {
        let mut put = Some(put);
        self.tell(|state| match copied {
            Ok(()) if state.outcome.is_none() => state.puts.extend(put.take()),
            Ok(()) => {}
            Err(error) => _ = state.failure.get_or_insert(error),
        });
    }
}

impl Drop for PendingPut {
    fn drop(&mut self) {
        self.0.update(|state| state.pending_puts -= 1);
    }
}
