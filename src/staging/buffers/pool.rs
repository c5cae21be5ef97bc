//! A context's bounce buffers: made on demand up to a budget, and handed out in turn.
//!
//! Only a thread that holds no buffer may wait for one, so waiting cannot deadlock.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use super::bounce::{BounceBuffer, HUGE_PAGE};
use crate::config::Settings;
use crate::error::Result;
use crate::process::page_size;
use crate::staging::copy::backoff::Backoff;
use crate::stats::Stats;
use crate::sync::{lock, sleep_until};

pub struct BufferPool {
    state: Mutex<State>,
    changed: Condvar,
    waiting: AtomicUsize,
    pub stats: Arc<Stats>,
    pub kernel_backoff: Backoff,
}

#[derive(Default)]
struct State {
    /// Each with the thread that used it last, whose core may still have it cached.
    idle: Vec<(libc::pthread_t, BounceBuffer)>,
    /// The size of all buffers, idle or not.
    allocated: usize,
    /// The part of that which requests hold, and not threads.
    reserved: usize,
    buffer_size: usize,
    budget: usize,
    /// The two above as the settings have them, and what rings have taken out of that budget.
    configured: (usize, usize),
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

    /// Keeps `buffer` if the settings still allow it.
    fn keep_or_return(
        &mut self,
        user: libc::pthread_t,
        buffer: BounceBuffer,
    ) -> Option<BounceBuffer> {
        if buffer.size() == self.buffer_size && self.allocated <= self.budget {
            self.idle.push((user, buffer));
            return None;
        }
        self.allocated -= buffer.size();
        Some(buffer)
    }
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: pthread_self has no preconditions.
    unsafe { libc::pthread_self() }
}

impl BufferPool {
    pub fn new(settings: &Settings, stats: Arc<Stats>) -> Self {
        let pool = Self {
            state: Mutex::default(),
            changed: Condvar::new(),
            waiting: 0.into(),
            stats,
            kernel_backoff: Backoff::default(),
        };
        pool.configure(settings);
        pool
    }

    /// Small enough, if the budget is tight, to leave each thread its own.
    pub fn buffer_size(settings: &Settings) -> usize {
        const SMALLEST_EFFICIENT: usize = 256 << 10;
        let share = (settings.pinned_budget / settings.buffers_wanted()).max(SMALLEST_EFFICIENT);
        let size =
            HUGE_PAGE.min(share).min(settings.bounce_buffer_size).min(settings.pinned_budget);
        (size - size % page_size()).max(page_size())
    }

    pub fn configure(&self, settings: &Settings) {
        self.adjust(|state| {
            state.configured = (Self::buffer_size(settings), settings.pinned_budget)
        });
    }

    /// Takes `size` bytes out of the budget, until the result is dropped.
    pub fn set_aside(self: &Arc<Self>, size: usize) -> SetAside {
        self.adjust(|state| state.set_aside += size);
        SetAside { pool: self.clone(), size }
    }

    /// Frees the buffers that no longer fit: the idle ones now, the others when they come back.
    fn adjust(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        let (buffer_size, budget) = state.configured;
        state.budget = budget.saturating_sub(state.set_aside).max(page_size());
        state.buffer_size = buffer_size.min(state.budget - state.budget % page_size());
        let idle = std::mem::take(&mut state.idle);
        let surplus: Vec<BounceBuffer> = idle
            .into_iter()
            .filter_map(|(user, buffer)| state.keep_or_return(user, buffer))
            .collect();
        self.unlock(state);
        drop(surplus);
    }

    pub fn free_idle(&self) {
        let mut state = lock(&self.state);
        let idle = std::mem::take(&mut state.idle);
        state.allocated -= idle.len() * state.buffer_size;
        self.unlock(state);
        drop(idle);
    }

    /// Whether a thread is waiting, for whose sake others should give their buffers back.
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
            state = sleep_until(&self.changed, state, None, |s| {
                s.current_turn == turn && s.has_buffer()
            });
            state.current_turn += 1;
            self.waiting.fetch_sub(1, Relaxed);
        }
        self.lend(state)
    }

    pub fn try_take(self: &Arc<Self>) -> Option<PooledBuffer> {
        let state = lock(&self.state);
        (!self.is_contended() && state.has_buffer()).then(|| self.lend(state).ok())?
    }

    /// Takes `count` idle buffers of `size` bytes for a request, or none. Half the budget stays free.
    pub fn reserve(self: &Arc<Self>, count: usize, size: usize) -> Option<Vec<PooledBuffer>> {
        let mut state = lock(&self.state);
        let first = state.idle.len().checked_sub(count)?;
        if size != state.buffer_size
            || state.reserved + count * size > state.budget / 2
            || self.is_contended()
        {
            return None;
        }
        state.reserved += count * size;
        let loan =
            |(_, buffer)| PooledBuffer { pool: self.clone(), reserved: true, buffer: Some(buffer) };
        Some(state.idle.drain(first..).map(loan).collect())
    }

    fn lend(self: &Arc<Self>, mut state: MutexGuard<State>) -> Result<PooledBuffer> {
        let me = this_thread();
        let own = state.idle.iter().rposition(|(user, _)| *user == me);
        let idle = own.or(state.idle.len().checked_sub(1)).map(|at| state.idle.swap_remove(at).1);
        let size = state.buffer_size;
        if idle.is_none() {
            state.allocated += size;
        }
        self.unlock(state);
        let buffer = idle
            .map_or_else(|| BounceBuffer::map(size, self.stats.clone()), Ok)
            .inspect_err(|_| {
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

pub struct SetAside {
    pool: Arc<BufferPool>,
    size: usize,
}

impl Drop for SetAside {
    fn drop(&mut self) {
        self.pool.adjust(|state| state.set_aside -= self.size);
    }
}

/// A buffer that goes back to its pool when dropped.
pub struct PooledBuffer {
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
