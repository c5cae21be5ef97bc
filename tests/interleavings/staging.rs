//! The hand-over of bounce buffers.

#[path = "../../src/staging/buffers/pool.rs"]
mod pool;

use std::sync::Arc;
use std::thread::{spawn, step};

use pool::BufferPool;

use crate::config::Settings;
use crate::explore;
use crate::stats::{DirectionStats, Stats};
use crate::storage::{Direction, RetryControl};

pub use kvikio::internal::{Segment, SegmentOwner};

pub trait StreamHold: Send + Sync {
    fn release(&self);
    fn abandon(&self, cause: crate::error::Error);
}

pub struct Transfer {
    pub direction: Direction,
    pub retry: Option<RetryControl>,
    pub stats: Arc<Stats>,
}

impl Transfer {
    pub fn direction_stats(&self) -> &DirectionStats {
        &self.stats.write
    }

    pub fn freeze_steps(&self) {}

    pub fn reads_cache(&self) -> bool {
        false
    }
}

mod copy {
    pub mod backoff {
        pub type Backoff = ();
    }
}

mod bounce {
    use super::*;
    use crate::error::{Error, Result};

    pub const HUGE_PAGE: usize = 2 << 20;

    pub struct BounceBuffer(usize, Arc<Stats>);

    impl BounceBuffer {
        /// Fails one time in four.
        pub fn map(size: usize, stats: Arc<Stats>) -> Result<Self> {
            step();
            if crate::toss() && crate::toss() {
                return Err(Error::from_errno(libc::ENOMEM));
            }
            stats.pinned.rise(size);
            Ok(Self(size, stats))
        }

        pub fn size(&self) -> usize {
            self.0
        }
    }

    impl Drop for BounceBuffer {
        fn drop(&mut self) {
            self.1.pinned.fall(self.0);
        }
    }
}

const PAGE: usize = 4096;

fn settings(buffer_pages: usize, budget_pages: usize) -> Settings {
    Settings { bounce_buffer_size: buffer_pages * PAGE, pinned_budget: budget_pages * PAGE }
}

/// Lets three threads use the pool as a transfer does, while this one does `meanwhile`. Returns the
/// peak of allocated bytes.
fn contend(meanwhile: impl FnOnce(&Arc<BufferPool>)) -> u64 {
    let stats = Arc::<Stats>::default();
    let pool = Arc::new(BufferPool::new(&settings(1, 2), stats.clone()));
    let transfer = |pool: Arc<BufferPool>| {
        for _ in 0..2 {
            let _both = (pool.take(), pool.try_take());
            step();
        }
    };
    let threads = [(); 3].map(|()| pool.clone()).map(|pool| spawn(move || transfer(pool)));
    meanwhile(&pool);
    threads.into_iter().for_each(|thread| thread.join().unwrap());

    // The whole budget is free again.
    pool.configure(&settings(1, 2));
    let take = || std::iter::repeat_with(|| pool.take()).find_map(Result::ok);
    drop([take(), take()]);
    pool.free_idle();
    assert_eq!(stats.get("pinned.bytes").unwrap(), 0);
    stats.get("pinned.peak").unwrap()
}

#[test]
fn every_waiter_gets_a_buffer_within_the_budget() {
    explore(|| assert!(contend(|pool| drop(pool.reserve(1, PAGE))) <= 2 * PAGE as u64));
}

#[test]
fn and_while_the_budget_and_the_size_change() {
    explore(|| {
        contend(|pool| {
            let (_reserved, ring) = (pool.reserve(1, PAGE), pool.set_aside(PAGE));
            drop(pool.take());
            pool.configure(&settings(2, 3));
            pool.free_idle();
            drop(ring);
        });
    });
}
