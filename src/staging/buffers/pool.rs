//! A context's bounce buffers: made on demand up to a budget, and handed out in turn.
//!
//! Only a thread that holds no buffer may wait for one, so waiting cannot deadlock.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use libc::pthread_t;

use super::bounce::{BounceBuffer, HUGE_PAGE};
use crate::config::Settings;
use crate::error::Result;
use crate::process::page_size;
use crate::staging::copy::backoff::Backoff;
use crate::stats::Stats;
use crate::sync::{lock, sleep_until};

/// A context's bounce buffers. Threads that wait for one are served in order.
pub(crate) struct BufferPool {
    state: Mutex<State>,
    changed: Condvar,
    waiting: AtomicUsize,
    pub stats: Arc<Stats>,
    pub kernel_backoff: Backoff,
}

#[derive(Default)]
struct State {
    /// Each buffer with the thread that used it last, whose core may still have it cached.
    idle: Vec<(pthread_t, BounceBuffer)>,
    /// The size of all buffers, idle or not.
    allocated: usize,
    /// The part of `allocated` that requests hold, and not threads.
    reserved: usize,
    buffer_size: usize,
    budget: usize,
    /// The buffer size and the budget as the settings have them.
    configured: (usize, usize),
    /// The bytes that rings have taken out of the configured budget.
    set_aside: usize,
    next_turn: u64,
    current_turn: u64,
}

impl State {
    fn has_buffer(&self) -> bool {
        // If the budget has shrunk, reserved buffers may fill it. Their request may need the very
        // thread that would wait for them.
        !self.idle.is_empty()
            || self.allocated + self.buffer_size <= self.budget
            || self.allocated == self.reserved
    }

    /// Keeps `buffer` as idle if the settings still allow it, and otherwise returns it to be freed.
    fn keep_or_return(&mut self, user: pthread_t, buffer: BounceBuffer) -> Option<BounceBuffer> {
        if buffer.size() == self.buffer_size && self.allocated <= self.budget {
            self.idle.push((user, buffer));
            return None;
        }
        self.allocated -= buffer.size();
        Some(buffer)
    }
}

fn this_thread() -> pthread_t {
    // SAFETY: pthread_self has no preconditions.
    unsafe { libc::pthread_self() }
}

impl BufferPool {
    /// Makes a pool that has no buffers yet.
    pub fn new(settings: &Settings, stats: Arc<Stats>) -> Self {
        let (state, changed, waiting, kernel_backoff) = Default::default();
        let pool = Self { state, changed, waiting, stats, kernel_backoff };
        pool.configure(settings);
        pool
    }

    /// Returns the size of each buffer. With a tight budget, that shrinks to leave each thread
    /// some.
    pub fn buffer_size(settings: &Settings) -> usize {
        const MIN_EFFICIENT: usize = 256 << 10;
        let share = (settings.pinned_budget / settings.buffers_wanted()).max(MIN_EFFICIENT);
        let size =
            HUGE_PAGE.min(share).min(settings.bounce_buffer_size).min(settings.pinned_budget);
        (size - size % page_size()).max(page_size())
    }

    /// Applies the settings' buffer size and budget.
    pub fn configure(&self, settings: &Settings) {
        let configured = (Self::buffer_size(settings), settings.pinned_budget);
        self.adjust(|state| state.configured = configured);
    }

    /// Takes `size` bytes out of the budget, until the result is dropped.
    pub fn set_aside(self: &Arc<Self>, size: usize) -> BudgetShare {
        self.adjust(|state| state.set_aside += size);
        BudgetShare { pool: self.clone(), size }
    }

    /// Takes the largest power of 2, up to `most`, that the budget has to spare. So this frees no buffer, which
    /// would wait for every running kernel.
    pub fn set_aside_spare(self: &Arc<Self>, most: usize) -> BudgetShare {
        let mut size = 0;
        self.adjust(|state| {
            let spare = state.budget.saturating_sub(state.allocated.max(state.buffer_size));
            size = most.min(spare).checked_ilog2().map_or(0, |log| 1 << log);
            state.set_aside += size;
        });
        BudgetShare { pool: self.clone(), size }
    }

    /// Frees the buffers that no longer fit: the idle ones now, the others when they come back.
    fn adjust(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        let (buffer_size, budget) = state.configured;
        state.budget = budget.saturating_sub(state.set_aside).max(page_size());
        state.buffer_size = buffer_size.min(state.budget - state.budget % page_size());
        let idle = std::mem::take(&mut state.idle).into_iter();
        let surplus = Vec::from_iter(idle.filter_map(|(user, it)| state.keep_or_return(user, it)));
        self.unlock(state);
        drop(surplus);
    }

    /// Frees the buffers that are not in use.
    pub fn free_idle(&self) {
        let mut state = lock(&self.state);
        let idle = std::mem::take(&mut state.idle);
        state.allocated -= idle.len() * state.buffer_size;
        self.unlock(state);
        drop(idle);
    }

    /// Returns whether a thread is waiting for a buffer, so that others should give theirs back.
    pub fn is_contended(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }

    /// Waits for a buffer. The caller must hold none.
    pub fn take(self: &Arc<Self>) -> Result<PooledBuffer> {
        let mut state = lock(&self.state);
        if self.is_contended() || !state.has_buffer() {
            let turn = state.next_turn;
            state.next_turn += 1;
            self.waiting.fetch_add(1, Relaxed);
            let is_ready = |state: &mut State| state.current_turn == turn && state.has_buffer();
            state = sleep_until(&self.changed, state, None, is_ready);
            state.current_turn += 1;
            self.waiting.fetch_sub(1, Relaxed);
        }
        self.hand_out(state)
    }

    /// Takes a buffer if one is free and no thread is waiting.
    pub fn try_take(self: &Arc<Self>) -> Option<PooledBuffer> {
        let state = lock(&self.state);
        (!self.is_contended() && state.has_buffer()).then(|| self.hand_out(state).ok())?
    }

    /// Takes `count` idle buffers of `size` bytes for a request, if half the budget then stays
    /// free.
    pub fn reserve(self: &Arc<Self>, count: usize, size: usize) -> Option<Vec<PooledBuffer>> {
        let mut state = lock(&self.state);
        let first = state.idle.len().checked_sub(count)?;
        let fits = size == state.buffer_size && state.reserved + count * size <= state.budget / 2;
        if !fits || self.is_contended() {
            return None;
        }
        state.reserved += count * size;
        let reserve =
            |(_, buffer)| PooledBuffer { pool: self.clone(), reserved: true, buffer: Some(buffer) };
        Some(state.idle.drain(first..).map(reserve).collect())
    }

    /// Returns the buffer that this thread used last, or another idle one, or a new one.
    fn hand_out(self: &Arc<Self>, mut state: MutexGuard<State>) -> Result<PooledBuffer> {
        let me = this_thread();
        let own = state.idle.iter().rposition(|(user, _)| *user == me);
        let idle = own.or(state.idle.len().checked_sub(1)).map(|at| state.idle.swap_remove(at).1);
        let size = state.buffer_size;
        if idle.is_none() {
            state.allocated += size;
        }
        self.unlock(state);
        let buffer = idle.map_or_else(|| BounceBuffer::map(size, self.stats.clone()), Ok);
        let buffer = buffer.inspect_err(|_| {
            let mut state = lock(&self.state);
            state.allocated -= size;
            self.unlock(state);
        })?;
        Ok(PooledBuffer { pool: self.clone(), reserved: false, buffer: Some(buffer) })
    }

    fn unlock(&self, state: MutexGuard<State>) {
        drop(state);
        if self.is_contended() {
            self.changed.notify_all();
        }
    }
}

/// A part of the pool's budget, which the pool gets back when this is dropped.
pub(crate) struct BudgetShare {
    pool: Arc<BufferPool>,
    pub size: usize,
}

impl Drop for BudgetShare {
    fn drop(&mut self) {
        self.pool.adjust(|state| state.set_aside -= self.size);
    }
}

/// A buffer that goes back to its pool when dropped.
pub(crate) struct PooledBuffer {
    pool: Arc<BufferPool>,
    reserved: bool,
    buffer: Option<BounceBuffer>,
}

impl Deref for PooledBuffer {
    type Target = BounceBuffer;
    fn deref(&self) -> &BounceBuffer {
        self.buffer.as_ref().expect("held until dropped")
    }
}

impl DerefMut for PooledBuffer {
    fn deref_mut(&mut self) -> &mut BounceBuffer {
        self.buffer.as_mut().expect("held until dropped")
    }
}

impl Drop for PooledBuffer {
    fn drop(&mut self) {
        let mut state = lock(&self.pool.state);
        if self.reserved {
            state.reserved -= self.size();
        }
        let surplus =
            self.buffer.take().and_then(|buffer| state.keep_or_return(this_thread(), buffer));
        self.pool.unlock(state);
        drop(surplus);
    }
}
