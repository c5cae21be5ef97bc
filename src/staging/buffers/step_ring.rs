//! The pinned memory through which one stream's requests pass in steps.

use std::sync::{Arc, Mutex, MutexGuard};

use super::bounce::BounceBuffer;
use super::pool::{BudgetShare, BufferPool};
use crate::config::Settings;
use crate::cuda::EnteredContext;
use crate::error::Result;
use crate::process::page_size;
use crate::sync::lock;

/// One pinned allocation. A stream's requests run one after another, and so can each use all of it. Dropping it
/// waits for every running kernel, to unpin.
pub(crate) struct StepRing {
    /// Locked across driver calls, so only the application's threads may lock it.
    buffer: Mutex<BounceBuffer>,
    address: usize,
    /// A power of 2, of at least two pages.
    pub size: usize,
    /// The setting that it was made for.
    pub budget: usize,
    owner: Arc<Mutex<Owner>>,
    _share: BudgetShare,
}

/// The stream that has unfinished requests in a ring, by its id, and the number of their operations.
#[derive(Default)]
struct Owner {
    stream: u64,
    operations: usize,
}

/// One request's right to a ring, until this is dropped.
pub(crate) struct RingClaim {
    /// The ring's address.
    pub address: usize,
    owner: Arc<Mutex<Owner>>,
    operations: usize,
}

impl StepRing {
    /// The most rings of one context. They leave half of the budget to other transfers.
    pub const MOST: usize = 2;
    /// The most waits and copies on one stream. The driver blocks its caller at about 1,020.
    pub const MOST_OPERATIONS: usize = 840;

    /// Allocates a ring out of the pool's budget. Returns None if that has too little to spare.
    pub fn new(settings: &Settings, pool: &Arc<BufferPool>) -> Option<Self> {
        let (budget, most) = (settings.pinned_budget, settings.pinned_budget / (2 * Self::MOST));
        let share = pool.set_aside_spare(most.min(256 << 20));
        let size =
            Some(share.size).filter(|&size| size >= (most / 8).clamp(2 * page_size(), 4 << 20))?;
        let buffer = BounceBuffer::map(size, pool.stats.clone()).ok()?;
        let (address, buffer) = (buffer.address(), Mutex::new(buffer));
        Some(Self { address, size, buffer, budget, owner: Arc::default(), _share: share })
    }

    /// Returns the id of the stream that has the ring, if any.
    pub fn owner(&self) -> Option<u64> {
        let owner = lock(&self.owner);
        (owner.operations > 0).then_some(owner.stream)
    }

    /// Claims the ring for a request with so many operations. Returns None if another stream has the ring, or if
    /// this one would get too many.
    pub fn claim(&self, stream: u64, operations: usize) -> Option<RingClaim> {
        let mut owner = lock(&self.owner);
        let is_free = owner.operations == 0 || owner.stream == stream;
        (is_free && owner.operations + operations <= Self::MOST_OPERATIONS).then(|| {
            *owner = Owner { stream, operations: owner.operations + operations };
            RingClaim { address: self.address, owner: self.owner.clone(), operations }
        })
    }

    /// Pins the ring. While the result lasts, no other request can put its steps between the caller's.
    pub fn pin(&self, entered: &EnteredContext) -> Result<MutexGuard<'_, impl Sized>> {
        let mut buffer = lock(&self.buffer);
        buffer.attach_for_kernels(entered).map(|_| buffer)
    }
}

impl Drop for RingClaim {
    fn drop(&mut self) {
        lock(&self.owner).operations -= self.operations;
    }
}
