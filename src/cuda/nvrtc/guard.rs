//! Keeps threads out of an NVRTC that a fork or an exit has left broken.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::process::{PerProcess, stay_loaded};

/// The number of threads inside NVRTC. A forked child inherits the count, without the threads.
static ACTIVE_CALLS: AtomicUsize = AtomicUsize::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

thread_local!(static IS_IN_CALL: Cell<bool> = const { Cell::new(false) });

/// Returns how many threads were inside NVRTC when this process was forked.
fn inherited_calls() -> usize {
    static INHERITED: PerProcess<usize> = PerProcess::new();
    *INHERITED.get_or_init(|| ACTIVE_CALLS.load(SeqCst))
}

/// Runs `work`, which calls NVRTC. An exit waits for the call, and later calls fail.
pub(crate) fn guard_call<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    if inherited_calls() > 0 {
        let cause = "this process was forked during a compile, which has left NVRTC locked";
        return Err(Error::unavailable(cause).with_remedy("fork before or after compiling"));
    }
    stay_loaded();
    let _call = ActiveCall::enter();
    if IS_EXITING.load(SeqCst) {
        return Err(Error::unavailable("the process is exiting, and NVRTC has shut down"));
    }
    work()
}

/// A guard that counts this thread as inside NVRTC.
struct ActiveCall;

impl ActiveCall {
    fn enter() -> Self {
        ACTIVE_CALLS.fetch_add(1, SeqCst);
        IS_IN_CALL.set(true);
        Self
    }
}

impl Drop for ActiveCall {
    fn drop(&mut self) {
        IS_IN_CALL.set(false);
        ACTIVE_CALLS.fetch_sub(1, SeqCst);
    }
}

/// Waits for the threads that are inside NVRTC, and makes later calls fail.
pub(crate) extern "C" fn before_nvrtc_shuts_down() {
    // Only a compile that waits for the exiting thread takes this long.
    const TIMEOUT: Duration = Duration::from_secs(60);
    if IS_EXITING.swap(true, SeqCst) {
        return;
    }
    // A signal handler may have called exit in the middle of this thread's own compile.
    let (never_end, start) = (inherited_calls() + usize::from(IS_IN_CALL.get()), Instant::now());
    while ACTIVE_CALLS.load(SeqCst) > never_end && start.elapsed() < TIMEOUT {
        std::thread::sleep(Duration::from_millis(1));
    }
}
