//! Keeps threads out of an NVRTC that a fork or an exit has left broken.

use std::cell::Cell;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::process::{PerProcess, stay_loaded};

/// Threads that are inside NVRTC. A forked child inherits the count, without the threads.
static INSIDE: AtomicUsize = AtomicUsize::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

fn inherited() -> usize {
    static INHERITED: PerProcess<usize> = PerProcess::new();
    *INHERITED.get_or_init(|| INSIDE.load(SeqCst))
}

/// Runs `work`, which calls NVRTC. An exit waits for the call, and later calls fail.
pub fn guard_call<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    if inherited() > 0 {
        let cause = "this process was forked during a compile, which has left NVRTC locked";
        return Err(Error::unavailable(cause).with_remedy("fork before or after compiling"));
    }
    stay_loaded();
    let _inside = Inside::enter();
    if IS_EXITING.load(SeqCst) {
        return Err(Error::unavailable("the process is exiting, and NVRTC has shut down"));
    }
    work()
}

struct Inside;

impl Inside {
    fn enter() -> Self {
        INSIDE.fetch_add(1, SeqCst);
        IS_INSIDE.set(true);
        Self
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        IS_INSIDE.set(false);
        INSIDE.fetch_sub(1, SeqCst);
    }
}

/// Waits for the threads that are inside NVRTC, and makes later calls fail.
pub extern "C" fn before_nvrtc_shuts_down() {
    // Only a compile that waits for the exiting thread takes this long.
    const PATIENCE: Duration = Duration::from_secs(60);
    if IS_EXITING.swap(true, SeqCst) {
        return;
    }
    // A signal handler may have called exit in the middle of this thread's own compile.
    let (never_leave, start) = (inherited() + usize::from(IS_INSIDE.get()), Instant::now());
    while INSIDE.load(SeqCst) > never_leave && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
}
