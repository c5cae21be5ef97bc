//! More descriptors for a file from which many threads read small ranges.
//!
//! Each read writes to its descriptor's state in the kernel. With 16 threads on one descriptor,
//! that takes two thirds of the time of a cached 4 KiB read.

use std::cell::Cell;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::remote::RetryControl;
use super::{Direction, Piece, Storage, posix};
use crate::error::Result;
use crate::process::MadeOnce;

const MOST_PER_FILE: usize = 16;

/// How many are open, for all files.
static OPEN: AtomicUsize = AtomicUsize::new(0);

/// They stay open as long as their file, since closing one would release the process's locks on it.
pub struct Spares(MadeOnce<[MadeOnce<Option<Spare>>; MOST_PER_FILE]>);

pub struct Spare(File);

impl Spares {
    pub fn new() -> Self {
        Self(MadeOnce::new())
    }

    /// None if `reopen` has failed, or the process cannot afford another descriptor.
    pub fn for_this_thread(&self, reopen: impl FnOnce() -> Result<File>) -> Option<&Spare> {
        let open = || {
            let is_affordable = OPEN.fetch_add(1, Relaxed) < allowance();
            let spare = is_affordable.then(reopen).and_then(Result::ok).map(Spare);
            if spare.is_none() {
                OPEN.fetch_sub(1, Relaxed);
            }
            spare
        };
        let spares = self.0.get_or_init(|| [const { MadeOnce::new() }; MOST_PER_FILE]);
        spares[thread_number() % MOST_PER_FILE].get_or_init(open).as_ref()
    }
}

/// A sixteenth of the process's descriptors.
fn allowance() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call only writes its output.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit.rlim_cur as usize / 16
}

fn thread_number() -> usize {
    static LAST: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static NUMBER: Cell<usize> = const { Cell::new(0) });
    if NUMBER.get() == 0 {
        NUMBER.set(LAST.fetch_add(1, Relaxed) + 1);
    }
    NUMBER.get()
}

impl Storage for Spare {
    fn size(&self) -> Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    unsafe fn transfer(
        &self,
        direction: Direction,
        piece: Piece,
        _: Option<&RetryControl>,
    ) -> Result<usize> {
        // SAFETY: the caller's promise.
        unsafe { posix::transfer(self.0.as_raw_fd(), direction, piece) }
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        OPEN.fetch_sub(1, Relaxed);
    }
}
