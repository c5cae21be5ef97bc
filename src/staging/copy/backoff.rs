//! Keeping the copy kernel away from a GPU that is busy with other work.
//!
//! The kernel takes multiprocessors from that work, and its loads over the link hold up that work's loads. The copy
//! engine does neither. There is no cheap way to ask whether the GPU is busy, so the kernel is turned off for a while
//! whenever it has met such work.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::cuda::Contention;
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

    /// Notes what some kernels have met, which is None if they were cancelled. Those before the last had `size`
    /// bytes to copy.
    pub fn note(&self, size: usize, met: Option<Contention>, now: Instant) {
        let cost = match met {
            None => PATIENCE,
            Some(Contention { delay, .. })
                if delay >= Self::copying(size) + Duration::from_micros(300) =>
            {
                delay
            }
            Some(Contention { is_crowded: true, .. }) => Duration::from_millis(1),
            Some(_) => return,
        };
        log::debug!("the GPU is busy, so the copy engine takes over from the kernels for a while");
        *lock(&self.until) = Some(now + 100 * cost.min(PATIENCE));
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
    fn only_other_work_turns_the_kernel_off_and_only_for_a_while() {
        let off_for = |size, micros, is_crowded| {
            let (backoff, now) = (Backoff::default(), Instant::now());
            backoff.note(
                size,
                Some(Contention { delay: Duration::from_micros(micros), is_crowded }),
                now,
            );
            (0..).find(|&it| backoff.is_over(now + Duration::from_millis(it)))
        };
        assert_eq!([off_for(1 << 20, 100, false), off_for(64 << 20, 6000, false)], [Some(0); 2]);
        assert_eq!(
            [off_for(1 << 20, 1400, false), off_for(1 << 20, 100, true)],
            [Some(140), Some(100)]
        );
        assert_eq!(off_for(0, 200_000, false), Some(1000));
    }
}
