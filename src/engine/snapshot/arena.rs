//! One range of addresses, of host or of device memory, from which snapshots take their room.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::cuda::{CudaContext, EnteredContext, Location, MemoryKind, allocation};
use crate::engine::request::WorkerPool;
use crate::error::{Error, Result};
use crate::process::page_size;
use crate::staging::{BounceBuffer, HUGE_PAGE};
use crate::stats::Stats;
use crate::sync::lock;

/// Memory for snapshots, which is kept for later ones. Dropping it may wait for every running kernel.
pub(super) struct Arena {
    pub address: usize,
    pub size: usize,
    /// None for host memory.
    pub device: Option<CudaContext>,
    /// The start and the end of each range that is taken.
    taken: Mutex<BTreeMap<usize, usize>>,
    /// The host memory so far, from `address` on. The lock is held across driver calls.
    parts: Mutex<Vec<BounceBuffer>>,
    stats: Arc<Stats>,
}

impl Arena {
    /// Reserves addresses for host memory, which is added as snapshots need it.
    pub fn on_host(size: usize, stats: Arc<Stats>) -> Result<Self> {
        let address = BounceBuffer::reserve_addresses(size.next_multiple_of(HUGE_PAGE))?;
        Ok(Self {
            address,
            size,
            device: None,
            taken: Mutex::default(),
            parts: Mutex::default(),
            stats,
        })
    }

    /// Allocates device memory.
    pub fn on_device(context: CudaContext, size: usize, stats: Arc<Stats>) -> Result<Self> {
        let address = allocation::allocate(&context.enter()?, MemoryKind::Device, size)
            .map_err(|error: Error| error.during("allocate SNAPSHOT_DEVICE_BUDGET"))?;
        stats.snapshots.device_memory.rise(size);
        Ok(Self {
            address,
            size,
            device: Some(context),
            taken: Mutex::default(),
            parts: Mutex::default(),
            stats,
        })
    }

    /// Returns the kind of memory, as a write sees it. Pinned memory that no kernel uses needs no ordering.
    pub fn location(&self) -> Location {
        self.device.map_or(Location::PAGEABLE, |it| Location {
            kind: MemoryKind::Device,
            context: Some(it),
        })
    }

    /// Takes the first free range of this size, and returns its addresses.
    pub fn take(&self, size: usize) -> Option<Range<usize>> {
        let (mut taken, mut start) = (lock(&self.taken), self.address);
        for (&next, &end) in taken.iter() {
            if start + size <= next {
                break;
            }
            start = end.next_multiple_of(page_size());
        }
        (start + size <= self.address + self.size).then(|| {
            taken.insert(start, start + size);
            start..start + size
        })
    }

    /// Frees a range that [`Self::take`] has returned.
    pub fn give_back(&self, range: &Range<usize>) {
        lock(&self.taken).remove(&range.start);
    }

    /// Gives host addresses their memory, and pins that for a context. Returns the range in parts that were each
    /// pinned at once, since no copy may reach across two.
    pub fn prepare(
        &self,
        range: Range<usize>,
        pins_for: Option<&EnteredContext>,
        workers: &Arc<WorkerPool>,
    ) -> Result<Vec<Range<usize>>> {
        if self.device.is_some() {
            return Ok(vec![range]);
        }
        let mut parts = lock(&self.parts);
        let end_of = |part: &BounceBuffer| part.address() + part.size();
        let mapped = parts.last().map_or(self.address, end_of);
        if range.end > mapped {
            // Growing by a share keeps the parts few.
            let wanted = (range.end - mapped).max((mapped - self.address) / 8);
            let size = wanted.min(self.address + self.size - mapped).next_multiple_of(HUGE_PAGE);
            // SAFETY: the addresses are reserved, and have no memory yet.
            parts.push(unsafe { BounceBuffer::map_at(mapped, size) }?);
            self.stats.snapshots.host_memory.rise(size);
            // The driver would take all the page faults on one thread.
            workers.share(size / HUGE_PAGE, move |index| {
                for page in (0..HUGE_PAGE).step_by(page_size()) {
                    // SAFETY: nothing else uses the new part until the lock is released.
                    unsafe { ((mapped + index * HUGE_PAGE + page) as *mut u8).write_volatile(0) };
                }
            });
        }
        let used =
            parts.iter_mut().filter(|it| it.address() < range.end && range.start < end_of(it));
        let prepare = |part: &mut BounceBuffer| {
            pins_for.inspect(|entered| part.attach(entered));
            part.address().max(range.start)..end_of(part).min(range.end)
        };
        Ok(used.map(prepare).collect())
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        let Some(context) = self.device else {
            let mapped = lock(&self.parts).iter().map(BounceBuffer::size).sum();
            self.stats.snapshots.host_memory.fall(mapped);
            // SAFETY: the parts unmap their own addresses, and nothing has the others.
            unsafe {
                libc::munmap(
                    (self.address + mapped) as _,
                    self.size.next_multiple_of(HUGE_PAGE) - mapped,
                )
            };
            return;
        };
        self.stats.snapshots.device_memory.fall(self.size);
        // SAFETY: no snapshot has the memory any more.
        let _ = context.clean_up(|entered| unsafe {
            allocation::free(entered, MemoryKind::Device, self.address)
        });
    }
}
