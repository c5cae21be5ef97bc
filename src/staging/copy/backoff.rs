//! Keeping the copy kernel away from a GPU that is busy with other work.
//!
//! The kernel needs a free multiprocessor and the copy engine does not. There is no way to ask
//! whether one is free, so one late start turns the kernel off for a hundred times its delay.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sync::lock;

/// How long a kernel may take to start, if the copy engine would be as fast.
pub(crate) const PATIENCE: Duration = Duration::from_millis(10);

/// The time until which the copy kernel is turned off.
#[derive(Default)]
pub(crate) struct Backoff {
    until: Mutex<Option<Instant>>,
}

impl Backoff {
    /// Returns whether the kernel may be used.
    pub fn is_over(&self, now: Instant) -> bool {
        lock(&self.until).is_none_or(|until| until <= now)
    }

    /// Notes the wait for the last of some kernels to start, which is None if it was cancelled. The others
    /// had `size` bytes to copy.
    pub fn note(&self, size: usize, waited: Option<Duration>, now: Instant) {
        let waited = waited.unwrap_or(Self::copying(size) + PATIENCE);
        if waited >= Self::copying(size) + Duration::from_micros(300) {
            log::debug!(
                "a kernel has waited for {waited:?}, so the copy engine takes over for a while"
            );
            *lock(&self.until) = Some(now + 100 * waited.min(PATIENCE));
        }
    }

    /// Returns the time for a copy over a slow link.
    pub fn copying(size: usize) -> Duration {
        Duration::from_nanos(size as u64 / 10)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_slow_copy_turns_the_kernel_off_and_only_for_a_while() {
        let (backoff, now) = (Backoff::default(), Instant::now());
        backoff.note(1 << 20, Some(Duration::from_micros(100)), now);
        backoff.note(64 << 20, Some(Duration::from_millis(6)), now);
        assert!(backoff.is_over(now));
        backoff.note(1 << 20, Some(Duration::from_millis(10)), now);
        assert!(!backoff.is_over(now + Duration::from_millis(999)));
        assert!(backoff.is_over(now + Duration::from_secs(1)));
    }
}
