//! Runs the library's own source for requests, workers and bounce buffers under shuttle, which picks
//! the order of their steps. It finds deadlocks too, and threads that never end.

// The tests use only a part of each file.
#![allow(dead_code, unused_imports, hidden_glob_reexports)]

// With these, `std::sync` and the like in that source mean the modules of this crate.
extern crate self as crossbeam_channel;
extern crate self as std;
extern crate std as real_std;

#[macro_use]
mod primitives;
mod engine;
mod staging;

use kvikio::internal::{self as stats, self as storage};
use kvikio::internal::{self as error, self as logging, self as monitor, self as profile};
pub use primitives::*;
pub use primitives::{sync, thread, time};
pub use real_std::*;

mod process {
    pub fn prepare_thread() {}

    /// Keeps nothing, since two runs must not share a lock.
    pub struct PerProcess<T>(std::marker::PhantomData<T>);

    impl<T> PerProcess<T> {
        pub const fn new() -> Self {
            Self(std::marker::PhantomData)
        }

        pub fn get(&self) -> Option<&T> {
            None
        }

        pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
            Box::leak(Box::new(make()))
        }
    }

    impl<T: Default> PerProcess<crate::sync::Mutex<T>> {
        pub fn lock(&self) -> crate::sync::MutexGuard<'_, T> {
            crate::sync::lock(self.get_or_init(Default::default))
        }
    }

    pub struct Generation;

    impl Generation {
        pub fn current() -> Self {
            Self
        }
    }

    pub fn stay_loaded() {}

    pub fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
        spawn()
    }

    pub fn page_size() -> usize {
        4096
    }
}

/// Tries seeded schedules: random ones, and ones that starve threads at a few points.
fn explore(scenario: fn()) {
    use shuttle::scheduler::{PctScheduler, RandomScheduler};
    // The library's source has a static, which two runs must not share.
    static ONE_AT_A_TIME: real_std::sync::Mutex<()> = real_std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let count = env::var("SCHEDULES").map_or(1000, |count| count.parse().unwrap());
    shuttle::Runner::new(RandomScheduler::new_from_seed(1, count), Default::default())
        .run(scenario);
    shuttle::Runner::new(PctScheduler::new_from_seed(1, 4, count), Default::default())
        .run(scenario);
}

fn toss() -> bool {
    shuttle::rand::Rng::r#gen(&mut shuttle::rand::thread_rng())
}

mod config {
    pub struct Settings {
        pub pinned_budget: usize,
        pub bounce_buffer_size: usize,
    }

    impl Settings {
        pub fn buffers_wanted(&self) -> usize {
            2
        }
    }
}
