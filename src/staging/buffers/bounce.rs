//! One bounce buffer.

use std::sync::Arc;
use std::{io, ptr};

use crate::cuda::{EnteredContext, memory};
use crate::error::{Error, Kind, Result};
use crate::process::{page_offset, page_size};
use crate::stats::Stats;
use crate::storage::{MoveResult, Piece};

/// Huge pages pin twice as fast, and let the disk take a buffer in one request.
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Page-aligned memory, pinned when a device first uses it.
pub(crate) struct BounceBuffer {
    address: usize,
    size: usize,
    /// The id of the context that pinned the memory. Destroying that context unpins it.
    pinned_by: Option<u64>,
    /// The id of the context that the buffer was last attached to, which `device_address` belongs to.
    attached_to: Option<u64>,
    device_address: Option<usize>,
    stats: Arc<Stats>,
}

/// Maps memory, which starts with a huge page if it can have one.
fn map_aligned(size: usize, access: libc::c_int) -> Result<usize> {
    let (alignment, padded) =
        if size >= HUGE_PAGE { (HUGE_PAGE, size + HUGE_PAGE) } else { (1, size) };
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the mapping is new, and only its own padding is unmapped.
    unsafe {
        let start = libc::mmap(ptr::null_mut(), padded, access, flags, -1, 0);
        if start == libc::MAP_FAILED {
            return Err(Error::from(io::Error::last_os_error()).during("allocate a bounce buffer"));
        }
        let address = (start as usize).next_multiple_of(alignment);
        let front = address - start as usize;
        for (at, length) in [(start as usize, front), (address + size, padded - front - size)] {
            if length > 0 {
                libc::munmap(at as _, length);
            }
        }
        Ok(address)
    }
}

impl BounceBuffer {
    /// Allocates a buffer that is not pinned yet.
    pub fn map(size: usize, stats: Arc<Stats>) -> Result<Self> {
        let address = map_aligned(size, libc::PROT_READ | libc::PROT_WRITE)?;
        // SAFETY: the mapping is new.
        Ok(unsafe { Self::adopt(address, size, stats) })
    }

    /// Reserves addresses for [`Self::map_at`], which take no memory.
    pub fn reserve_addresses(size: usize) -> Result<usize> {
        map_aligned(size, libc::PROT_NONE)
    }

    /// Allocates a buffer at reserved addresses. The counters of bounce buffers leave it out.
    ///
    /// # Safety
    /// Nothing else has these addresses.
    pub unsafe fn map_at(address: usize, size: usize) -> Result<Self> {
        // SAFETY: the caller's promise.
        match unsafe { libc::mprotect(address as _, size, libc::PROT_READ | libc::PROT_WRITE) } {
            // SAFETY: as above.
            0 => Ok(unsafe { Self::adopt(address, size, Arc::default()) }),
            _ => {
                Err(Error::from(io::Error::last_os_error()).during("allocate a snapshot's memory"))
            }
        }
    }

    unsafe fn adopt(address: usize, size: usize, stats: Arc<Stats>) -> Self {
        // SAFETY: the callers have just mapped the memory.
        unsafe {
            libc::madvise(address as _, size, libc::MADV_HUGEPAGE);
            // After a fork, copy-on-write could part the CPU's pages from the device's.
            libc::madvise(address as _, size, libc::MADV_DONTFORK);
            // Faulting here runs on all workers at once; inside the driver it would not.
            (address as *mut u8).write_volatile(0);
        }
        Self { address, size, pinned_by: None, attached_to: None, device_address: None, stats }
    }

    /// Returns the addresses, on the host and on the device, of zeros that are pinned and never freed.
    pub fn pin_for_good(size: usize, entered: &EnteredContext) -> Result<(usize, usize)> {
        let mut buffer = Self::map(size.next_multiple_of(page_size()), Arc::default())?;
        let on_device = buffer.attach_for_kernels(entered)?;
        Ok((Box::leak(Box::new(buffer)).address, on_device))
    }

    /// Returns the buffer's host address.
    pub fn address(&self) -> usize {
        self.address
    }

    /// Returns the buffer's size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Moves `piece` in parts that fit, until one of them stops short.
    pub fn in_chunks(&self, piece: Piece, mut step: impl FnMut(Piece) -> MoveResult) -> MoveResult {
        let mut done = 0;
        while done < piece.size {
            let rest = piece.after(done);
            let chunk = rest.first(self.size - page_offset(rest.offset));
            step(chunk).map_err(|short| short.after(done))?;
            done += chunk.size;
        }
        Ok(())
    }

    /// Returns where `chunk` goes in the buffer, so that pages of the file fall on pages of memory.
    pub fn place(&self, chunk: Piece) -> Piece {
        assert!(page_offset(chunk.offset) + chunk.size <= self.size, "the chunk fits its buffer");
        chunk.at(self.address + page_offset(chunk.offset))
    }

    /// Pins the buffer if it can, and finds its address in the entered context.
    pub fn attach(&mut self, entered: &EnteredContext) {
        let context = entered.context_id();
        let was_unpinned = self.pinned_by.is_some_and(|owner| owner != context)
            && !memory::is_pinned(self.address);
        if was_unpinned {
            self.pinned_by = None;
            self.stats.pinned.fall(self.size);
        }
        if self.attached_to.replace(context) == Some(context) && !was_unpinned {
            return;
        }
        if self.pinned_by.is_none() {
            // SAFETY: `drop` unmaps only what it could unpin.
            match unsafe { memory::pin(entered, self.address, self.size) } {
                Ok(()) => {
                    self.pinned_by = Some(context);
                    self.stats.pinned.rise(self.size);
                }
                Err(error) => {
                    log::warn!("a bounce buffer is not pinned, so copies are slower: {error}");
                    self.stats.pin_failures.add(1);
                }
            }
        }
        self.device_address =
            self.pinned_by.and_then(|_| memory::device_address(entered, self.address));
    }

    /// As [`Self::attach`], but returns the device address, and fails if pinning does.
    pub fn attach_for_kernels(&mut self, entered: &EnteredContext) -> Result<usize> {
        if self.pinned_by.is_none() {
            // This has `attach` try to pin again.
            self.attached_to = None;
        }
        self.attach(entered);
        self.device_address.ok_or_else(|| {
            Error::new(Kind::OutOfMemory, format!("{} bytes could not be pinned", self.size))
                .with_remedy("streams need pinned memory; lower PINNED_BUDGET, or see the log")
        })
    }

    /// Returns the address at which kernels see the buffer, if it is pinned.
    pub fn device_address(&self) -> Option<usize> {
        self.device_address
    }
}

impl Drop for BounceBuffer {
    fn drop(&mut self) {
        if self.pinned_by.is_some() {
            // SAFETY: every copy was waited for before the buffer was given back.
            if let Err(error) = unsafe { memory::unpin(self.address) } {
                // The driver would take a later mapping at this address for the pinned one.
                log::warn!("a bounce buffer is kept, since it cannot be unpinned: {error}");
                return;
            }
            self.stats.pinned.fall(self.size);
        }
        // SAFETY: the mapping is this buffer's alone.
        unsafe { libc::munmap(self.address as _, self.size) };
    }
}
