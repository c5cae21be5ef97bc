//! Extra descriptors for a file from which many threads read small ranges.
//!
//! Each read writes to its descriptor's state in the kernel. With 16 threads on one descriptor,
//! that takes two thirds of the time of a cached 4 KiB read.

use std::cell::Cell;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Direction, Piece, Retry, Storage, syscall};
use crate::error::Result;
use crate::process::MadeOnce;

const MAX_PER_FILE: usize = 16;

/// The number of extra descriptors that are open, over all files.
static OPEN_COUNT: AtomicUsize = AtomicUsize::new(0);

/// A file's extra read-only descriptors, each opened on first use. They stay open as long as the
/// file, since closing one would release the process's locks on it.
pub(crate) struct ThreadDescriptors(MadeOnce<[MadeOnce<Option<Descriptor>>; MAX_PER_FILE]>);

struct Descriptor(File);

impl ThreadDescriptors {
    /// Makes a set with no descriptor open yet.
    pub fn new() -> Self {
        Self(MadeOnce::new())
    }

    /// Returns this thread's descriptor. None means that `reopen` failed, or too many are open.
    pub fn for_this_thread(&self, reopen: impl FnOnce() -> Result<File>) -> Option<&dyn Storage> {
        let open = || {
            let is_within_limit = OPEN_COUNT.fetch_add(1, Relaxed) < max_open();
            let descriptor = is_within_limit.then(reopen).and_then(Result::ok).map(Descriptor);
            if descriptor.is_none() {
                OPEN_COUNT.fetch_sub(1, Relaxed);
            }
            descriptor
        };
        let descriptors = self.0.get_or_init(|| [const { MadeOnce::new() }; MAX_PER_FILE]);
        Some(descriptors[thread_number() % MAX_PER_FILE].get_or_init(open).as_ref()?)
    }
}

/// Returns how many extra descriptors may be open: a sixteenth of the process's limit.
fn max_open() -> usize {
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

impl Storage for Descriptor {
    fn size(&self) -> Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    unsafe fn transfer(&self, direction: Direction, piece: Piece, _: Retry) -> Result<usize> {
        // SAFETY: the caller lends the piece's memory to this call.
        unsafe { syscall::transfer(self.0.as_raw_fd(), direction, piece) }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        OPEN_COUNT.fetch_sub(1, Relaxed);
    }
}
