//! A part of a file in the address space, from which a device can copy without the CPU.
//!
//! The CPU never reads through a mapping here. `pread` is as fast, and returns a short count for a
//! file that has shrunk, where the mapping would raise SIGBUS.

use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::Piece;
use crate::cuda::{CudaContext, memory};
use crate::error::{Error, Result};
use crate::process::{MadeOnce, page_size};

/// A read-only `mmap` of a range of a file, which can be registered with CUDA.
pub struct Mapping {
    /// The mapped offsets in the file. The start is page-aligned.
    range: Range<u64>,
    address: usize,
    registration: MadeOnce<Result<Registration>>,
    is_stale: AtomicBool,
}

struct Registration {
    context: CudaContext,
    stamp: Stamp,
}

/// A file's size and its ctime, in seconds and nanoseconds. No program can set a ctime back.
type Stamp = (u64, i64, i64);

fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.len(), metadata.ctime(), metadata.ctime_nsec())
}

impl Mapping {
    /// Maps `wanted`, which must not be empty, and loads its pages if `populates`.
    pub fn new(file: &File, wanted: Range<u64>, populates: bool) -> Result<Self> {
        let range = wanted.start - wanted.start % page_size() as u64..wanted.end;
        // Pinning a private mapping would copy its pages.
        let flags = libc::MAP_SHARED | if populates { libc::MAP_POPULATE } else { 0 };
        let (size, fd) = ((range.end - range.start) as usize, file.as_raw_fd());
        let (anywhere, offset) = (std::ptr::null_mut(), range.start as i64);
        // SAFETY: the system chooses a free address.
        let start = unsafe { libc::mmap64(anywhere, size, libc::PROT_READ, flags, fd, offset) };
        if start == libc::MAP_FAILED {
            return Err(std::io::Error::last_os_error().into());
        }
        let address = start as usize;
        Ok(Self { range, address, registration: MadeOnce::new(), is_stale: false.into() })
    }

    fn size(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }

    /// Returns the address at which the file's byte at `offset` is mapped.
    pub fn address_of(&self, offset: u64) -> usize {
        self.address + (offset - self.range.start) as usize
    }

    /// Pins the pages for the device. Only the first call tries; later calls repeat its result.
    pub fn register(&self, file: &File, context: CudaContext) -> Result<()> {
        let register = || {
            let stamp = settled_stamp(file)?;
            if stamp.0 < self.range.end {
                return Err(Error::invalid("the file has shrunk"));
            }
            // SAFETY: the drop unpins the range before unmapping it.
            unsafe { memory::pin_read_only(&context.enter()?, self.address, self.size()) }?;
            Ok(Registration { context, stamp })
        };
        let outcome = self.registration.get_or_init(|| {
            let outcome =
                register().map_err(|error| error.during("a mapping cannot be registered"));
            outcome.inspect_err(|error| log::warn!("{error}"))
        });
        outcome.as_ref().map(drop).map_err(Error::clone)
    }

    /// Returns whether the whole of `piece` is mapped.
    pub fn covers(&self, piece: Piece) -> bool {
        self.range.start <= piece.offset && piece.end() <= self.range.end
    }

    /// Returns whether a device can copy the file's current bytes from the mapping. A truncation or
    /// a direct write replaces the pinned pages in the file, so the answer is false after any
    /// change.
    pub fn is_fresh(&self, file: &File) -> bool {
        let registration = self.registration.get().filter(|_| !self.is_stale.load(Relaxed));
        let Some(Ok(registration)) = registration else { return false };
        let is_fresh = registration.context.check_exists().is_ok()
            && file.metadata().is_ok_and(|now| stamp(&now) == registration.stamp);
        if !is_fresh && !self.is_stale.swap(true, Relaxed) {
            log::warn!(
                "a registered mapping is no longer used: its file has changed, or its device was reset"
            );
        }
        is_fresh
    }
}

/// Returns a stamp that the next change is sure to alter, by waiting out one tick of the clock for
/// file times. A tick takes up to 10 ms, and whole seconds on some file systems.
fn settled_stamp(file: &File) -> Result<Stamp> {
    let (_, seconds, nanoseconds) = stamp(&file.metadata()?);
    let tick = if nanoseconds == 0 { Duration::from_secs(2) } else { Duration::from_millis(20) };
    let changed = UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds as u32);
    let age = SystemTime::now().duration_since(changed).unwrap_or_default();
    std::thread::sleep(tick.saturating_sub(age));
    match stamp(&file.metadata()?) {
        later if (later.1, later.2) == (seconds, nanoseconds) => Ok(later),
        _ => Err(Error::invalid("the file is being changed")),
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: a request that uses the mapping keeps the file alive, so all such requests have ended.
        unsafe {
            if let Some(Ok(_)) = self.registration.get()
                && let Err(error) = memory::unpin(self.address)
            {
                // The driver would take a later mapping at this address for the pinned one.
                return log::warn!("a mapping is kept, since it cannot be unpinned: {error}");
            }
            libc::munmap(self.address as _, self.size());
        }
    }
}
