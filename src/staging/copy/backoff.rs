//! Keeping the copy kernel away from a GPU that is busy with other work.
//!
//! The kernel needs a free multiprocessor and the copy engine does not. There is no way to ask
//! whether one is free, so one slow copy turns the kernel off for a hundred times its delay.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sync::lock;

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

    /// Notes how long a read of `size` bytes waited for its last copies.
    pub fn note(&self, size: usize, waited: Duration, now: Instant) {
        const SLOW_LINK_BYTES_PER_MICROSECOND: usize = 10_000;
        let copying = Duration::from_micros((size / SLOW_LINK_BYTES_PER_MICROSECOND) as u64);
        if waited >= copying + Duration::from_millis(2) {
            log::debug!(
                "the copy kernel took {waited:?}, so the copy engine takes over for a while"
            );
            *lock(&self.until) = Some(now + 100 * waited);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_slow_copy_turns_the_kernel_off_and_only_for_a_while() {
        let (backoff, now) = (Backoff::default(), Instant::now());
        backoff.note(1 << 20, Duration::from_micros(100), now);
        backoff.note(64 << 20, Duration::from_millis(6), now);
        assert!(backoff.is_over(now));
        backoff.note(1 << 20, Duration::from_millis(10), now);
        assert!(!backoff.is_over(now + Duration::from_millis(999)));
        assert!(backoff.is_over(now + Duration::from_secs(1)));
    }
}
