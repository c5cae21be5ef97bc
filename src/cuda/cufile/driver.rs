//! Opens cuFile's driver.
//!
//! The driver is never closed, and is not called once the process has begun to exit: libcufile
//! crashes when used during its own teardown.

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::library::CuFile;
use crate::cuda::driver::Driver;
use crate::dylib::output;
use crate::error::{Error, Result};
use crate::process::{Generation, PerProcess, stay_loaded};
use crate::sync::lock;

/// The process in which the driver was opened.
static OPENED_IN: OnceBox<Generation> = OnceBox::new();
static EXITING: AtomicBool = AtomicBool::new(false);

/// Returns libcufile's version, as 1000 × major + 10 × minor. Does not open the driver.
pub fn version() -> Result<i32> {
    let functions = &CuFile::loaded()?.functions;
    // SAFETY: the call only writes its output.
    output(0, |out| unsafe { functions.cuFileGetVersion(out) })
}

/// Returns whether this process, or the parent that forked it, has opened the driver.
pub(crate) fn is_open() -> bool {
    OPENED_IN.get().is_some()
}

/// Returns the lock that is held while the driver opens, and while a property is set before that.
pub(crate) fn open_lock() -> &'static Mutex<()> {
    static OPENING: PerProcess<Mutex<()>> = PerProcess::new();
    OPENING.get_or_init(Mutex::default)
}

/// Loads the library and opens the driver, unless the driver is open already.
pub fn open() -> Result<()> {
    opened().map(drop)
}

/// Returns the library, and opens the driver on first use.
pub(crate) fn opened() -> Result<&'static CuFile> {
    let cufile = CuFile::loaded()?;
    if !is_open() {
        let _opening = lock(open_lock());
        if !is_open() {
            open_driver(cufile)?;
        }
    }
    if !OPENED_IN.get().is_some_and(|generation| generation.is_current()) {
        Err(Error::unavailable("cuFile cannot be used in a child forked after its parent used it"))
    } else if EXITING.load(Relaxed) {
        Err(Error::unavailable("cuFile cannot be used while the process exits"))
    } else {
        Ok(cufile)
    }
}

fn open_driver(cufile: &CuFile) -> Result<()> {
    extern "C" fn at_exit() {
        EXITING.store(true, Relaxed);
    }
    Driver::initialised()?;
    // SAFETY: CUDA is initialised.
    keeping_stdin(|| unsafe { cufile.functions.cuFileDriverOpen() })?;
    stay_loaded();
    // SAFETY: the handler only sets an atomic. Registered last, it runs before libcufile's.
    unsafe { libc::atexit(at_exit) };
    OPENED_IN.get_or_init(|| Box::new(Generation::current()));
    Ok(())
}

/// Runs `action`, and restores descriptor 0, which a failed `cuFileDriverOpen` closes.
fn keeping_stdin<T>(action: impl FnOnce() -> T) -> T {
    const STDIN: RawFd = libc::STDIN_FILENO;
    // SAFETY: if the descriptor is not open, the duplication just fails.
    let saved = unsafe { BorrowedFd::borrow_raw(STDIN) }.try_clone_to_owned();
    let outcome = action();
    // SAFETY: the descriptor is replaced only if nothing holds its number.
    unsafe {
        if let Ok(saved) = saved
            && libc::fcntl(STDIN, libc::F_GETFD) < 0
        {
            libc::dup2(saved.as_raw_fd(), STDIN);
        }
    }
    outcome
}
