//! The driver's pools, with an exact limit that can be changed. The driver's own limit is neither.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::cuda::allocation::DriverPool;
use crate::cuda::{MemoryKind, current};
use crate::error::{Error, Kind, Result};

/// A pool of device or pinned memory for one device.
pub(crate) struct Pool {
    pub kind: MemoryKind,
    pub device: i32,
    pub driver_pool: DriverPool,
    used: AtomicUsize,
    limit: AtomicUsize,
}

impl Pool {
    /// Creates a pool on the named or current device.
    pub fn new(kind: MemoryKind, device: Option<i32>, limit: Option<usize>) -> Result<Arc<Self>> {
        if !matches!(kind, MemoryKind::Device | MemoryKind::Pinned) {
            let problem = format!("a pool holds device or pinned memory, not {}", kind.name());
            return Err(Error::invalid(problem));
        }
        let context = current::context(device)?;
        let driver_pool = DriverPool::new(context, kind == MemoryKind::Pinned)?;
        let (used, unlimited) = (0.into(), usize::MAX.into());
        let pool = Self { kind, device: context.device()?, driver_pool, used, limit: unlimited };
        pool.set_limit(limit).map(|()| Arc::new(pool))
    }

    /// Returns the sum of the sizes of the live allocations.
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Returns the limit on [`Self::used`], if there is one.
    pub fn limit(&self) -> Option<usize> {
        Some(self.limit.load(Relaxed)).filter(|&limit| limit != usize::MAX)
    }

    /// Sets or removes the limit, beyond which the driver also releases unused memory.
    pub fn set_limit(&self, limit: Option<usize>) -> Result<()> {
        let limit = limit.unwrap_or(usize::MAX);
        self.driver_pool.set_release_threshold(limit).map(|()| self.limit.store(limit, Relaxed))
    }

    /// Counts `size` bytes as used, or fails if that would pass the limit.
    pub(super) fn reserve(self: &Arc<Self>, size: usize) -> Result<Reservation> {
        let limit = self.limit.load(Relaxed);
        let add = |used: usize| used.checked_add(size).filter(|&sum| sum <= limit);
        match self.used.fetch_update(Relaxed, Relaxed, add) {
            Ok(_) => Ok(Reservation { pool: self.clone(), size }),
            Err(used) => Err(Error::new(
                Kind::OutOfMemory,
                format!("the pool has {used} bytes in use, and its limit is {limit}"),
            )),
        }
    }
}

/// Bytes that count as used until this is dropped. A reservation keeps its pool alive.
pub(super) struct Reservation {
    pool: Arc<Pool>,
    size: usize,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.pool.used.fetch_sub(self.size, Relaxed);
    }
}
