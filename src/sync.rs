//! Locking and waiting.
//!
//! Waking a sleeping thread can take 50 µs, as long as a small transfer, so short waits spin first.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

/// A word that many threads write, on a cache line of its own. It is padded, since an alignment
/// would make malloc slow.
#[derive(Default)]
#[repr(C)]
pub(crate) struct CachePadded<T> {
    before: [u64; 7],
    value: T,
    after: [u64; 7],
}

impl<T> CachePadded<T> {
    /// Pads `value`.
    pub fn new(value: T) -> Self {
        Self { before: [0; 7], value, after: [0; 7] }
    }
}

impl<T> std::ops::Deref for CachePadded<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.value
    }
}

/// Locks `mutex`. Poison is ignored: a panic is reported by the call or request that it hit.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    const SPINS: usize = 200;
    for _ in 0..SPINS {
        match mutex.try_lock() {
            Ok(guard) => return guard,
            Err(TryLockError::Poisoned(poisoned)) => return poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => std::hint::spin_loop(),
        }
    }
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Sleeps on `condvar` until `ready` holds or `deadline` passes.
pub(crate) fn sleep_until<'a, T>(
    condvar: &Condvar,
    guard: MutexGuard<'a, T>,
    deadline: Option<Instant>,
    mut ready: impl FnMut(&mut T) -> bool,
) -> MutexGuard<'a, T> {
    let waiting = |state: &mut T| !ready(state);
    let Some(deadline) = deadline else {
        return condvar.wait_while(guard, waiting).unwrap_or_else(PoisonError::into_inner);
    };
    let timeout = deadline.saturating_duration_since(Instant::now());
    condvar.wait_timeout_while(guard, timeout, waiting).unwrap_or_else(PoisonError::into_inner).0
}

/// Polls for at most `timeout`, letting any other runnable thread have the core meanwhile.
pub(crate) fn spin_for<T>(timeout: Duration, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    const POLLS_PER_YIELD: usize = 32;
    let start = Instant::now();
    loop {
        for _ in 0..POLLS_PER_YIELD {
            if let Some(found) = poll() {
                return Some(found);
            }
            std::hint::spin_loop();
        }
        if start.elapsed() >= timeout {
            return None;
        }
        std::thread::yield_now();
    }
}
