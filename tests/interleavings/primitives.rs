//! Locks, threads, time and channels, at each use of which shuttle may switch threads.

use std::collections::VecDeque;

use sync::{Arc, Condvar, Mutex, lock, sleep_until};

pub mod sync {
    pub use real_std::sync::{Arc, Weak};
    pub use shuttle::sync::{Condvar, Mutex, MutexGuard, RwLock, atomic};

    use crate::time::{Duration, Instant};

    pub type CachePadded<T> = Box<T>;

    pub struct OnceLock<T>(real_std::sync::OnceLock<T>);

    impl<T> Default for OnceLock<T> {
        fn default() -> Self {
            Self(Default::default())
        }
    }

    impl<T> OnceLock<T> {
        pub fn get(&self) -> Option<&T> {
            crate::thread::step();
            self.0.get()
        }

        pub fn set(&self, value: T) -> Result<(), T> {
            crate::thread::step();
            self.0.set(value)
        }
    }

    pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }

    pub fn sleep_until<'a, T>(
        condvar: &Condvar,
        guard: MutexGuard<'a, T>,
        deadline: Option<Instant>,
        mut ready: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        assert!(deadline.is_none(), "a timeout would hide a lost wake-up");
        condvar.wait_while(guard, |state| !ready(state)).unwrap()
    }

    pub fn spin_for<T>(_: Duration, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
        poll()
    }
}

pub mod thread {
    pub use shuttle::thread::*;

    /// Lets other threads in.
    pub fn step() {
        sleep(Default::default());
    }
}

pub mod time {
    pub use real_std::time::Duration;

    #[derive(Clone, Copy, PartialEq, PartialOrd)]
    pub struct Instant;

    impl Instant {
        pub fn now() -> Self {
            Self
        }

        pub fn elapsed(&self) -> Duration {
            if crate::toss() { Duration::MAX } else { Duration::ZERO }
        }
    }
}

/// shuttle's keys lack `get` and `set`.
pub struct CellKey<T: 'static>(pub &'static thread::LocalKey<std::cell::Cell<T>>);

impl<T: Copy> CellKey<T> {
    pub fn get(&self) -> T {
        self.0.with(|cell| cell.get())
    }

    pub fn set(&self, value: T) {
        self.0.with(|cell| cell.set(value));
    }
}

macro_rules! thread_local {
    ($(#[$doc:meta])* static $name:ident: Cell<$type:ty> = const $first:block;) => {
        shuttle::thread_local!(static KEY: Cell<$type> = $first);
        static $name: crate::CellKey<$type> = crate::CellKey(&KEY);
    };
}

/// Either end of a channel.
pub struct Sender<T>(Arc<(Mutex<VecDeque<T>>, Condvar)>);
pub type Receiver<T> = Sender<T>;

pub fn unbounded<T>() -> (Sender<T>, Receiver<T>) {
    let end = Sender(Arc::new((Mutex::default(), Condvar::new())));
    (end.clone(), end)
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Sender<T> {
    pub fn send(&self, value: T) -> Result<(), T> {
        lock(&self.0.0).push_back(value);
        self.0.1.notify_one();
        Ok(())
    }

    pub fn try_send(&self, value: T) -> Result<(), T> {
        self.send(value)
    }

    pub fn try_recv(&self) -> Result<T, &str> {
        lock(&self.0.0).pop_front().ok_or("empty")
    }

    pub fn recv(&self) -> Result<T, &str> {
        let mut queue = sleep_until(&self.0.1, lock(&self.0.0), None, |queue| !queue.is_empty());
        queue.pop_front().ok_or("empty")
    }

    pub fn same_channel(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
