//! Keeps threads out of an NVRTC that a fork or an exit has left broken.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::process::{PerProcess, stay_loaded};

/// Threads that are inside NVRTC. A forked child inherits the count, without the threads.
static INSIDE: AtomicUsize = AtomicUsize::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

static MAIN_HAS_LEFT: AtomicBool = AtomicBool::new(false);

thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

fn inherited() -> usize {
    static INHERITED: PerProcess<usize> = PerProcess::new();
    *INHERITED.get_or_init(|| INSIDE.load(SeqCst))
}

/// Runs `work`, which loads or calls NVRTC.
pub fn visit<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    if inherited() > 0 {
        let cause = "this process was forked during a compile, which has left NVRTC locked";
        return Err(Error::unavailable(cause).with_remedy("fork before or after compiling"));
    }
    stay_loaded();
    watch_main_thread();
    let _inside = Inside::enter();
    if IS_EXITING.load(SeqCst) || (MAIN_HAS_LEFT.load(SeqCst) && !is_main_thread()) {
        return Err(Error::unavailable("the process is exiting, and NVRTC has shut down"));
    }
    let outcome = work();
    // Handlers run last first, and NVRTC may just have added some.
    // SAFETY: the handler stays loaded.
    unsafe { libc::atexit(before_nvrtc_shuts_down) };
    outcome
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

extern "C" fn before_nvrtc_shuts_down() {
    if !IS_EXITING.swap(true, SeqCst) {
        wait_for_compiles();
    }
}

fn wait_for_compiles() {
    // Only a compile that waits for the exiting thread takes this long.
    const PATIENCE: Duration = Duration::from_secs(60);
    // A signal handler may have called exit in the middle of this thread's own compile.
    let (never_leave, start) = (inherited() + usize::from(IS_INSIDE.get()), Instant::now());
    while INSIDE.load(SeqCst) > never_leave && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn is_main_thread() -> bool {
    // SAFETY: the calls have no preconditions.
    unsafe { libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid()) }
}

/// A compile adds NVRTC's exit handlers in front of this module's. Only the destructors of the exiting
/// thread's own variables run before those, and on the main thread they run for an exit alone.
#[ctor::ctor(unsafe)]
fn watch_main_thread_from_the_start() {
    watch_main_thread();
}

fn watch_main_thread() {
    struct AtExit;
    impl Drop for AtExit {
        fn drop(&mut self) {
            MAIN_HAS_LEFT.store(true, SeqCst);
            wait_for_compiles();
        }
    }
    thread_local!(static AT_EXIT: AtExit = const { AtExit });
    if is_main_thread() {
        let _ = AT_EXIT.try_with(|_| ());
    }
}
