//! Device memory that the library needs between two kernels.

use std::sync::Arc;

use super::allocator::UserAllocation;
use crate::compute::CallContext;
use crate::cuda::allocation::{self, DriverPool};
use crate::cuda::{MemoryKind, PerContext, UserStream};
use crate::error::{Kind, Result};

/// Calls `queue` with the address of temporary device memory, for work that it puts on the stream.
pub(crate) fn with_scratch(
    stream: &UserStream,
    size: usize,
    scope: &CallContext,
    queue: impl FnOnce(usize) -> Result<()>,
) -> Result<()> {
    // The device's own pool releases its memory at each wait, and takes 10 ms to get it back.
    static POOLS: PerContext<Option<Arc<DriverPool>>> = PerContext::new();
    // Not during a capture: the graph would keep using memory that the allocator has taken back.
    let allocator = scope.allocators.get(MemoryKind::Device).filter(|_| !stream.is_captured());
    if let Some(allocator) = allocator {
        let memory = UserAllocation::new(allocator, MemoryKind::Device, size, stream)?;
        let queued = queue(memory.address);
        // SAFETY: all work that uses the memory is on the stream.
        unsafe { memory.free(stream.handle()) };
        return queued;
    }
    let pool = POOLS.get_or_make(stream.entered, || {
        match DriverPool::new(stream.entered.context(), false) {
            Err(error) if error.kind == Kind::Unavailable => Ok(None),
            pool => pool.map(|pool| Some(Arc::new(pool))),
        }
    })?;
    if let Some(pool) = pool {
        let address = pool.allocate(stream, size)?;
        // SAFETY: as above.
        return queue(address).and(unsafe { allocation::free_async(stream, address) });
    }
    stream.refuse_capture("and this device has no memory pools")?;
    let address = allocation::allocate(stream.entered, MemoryKind::Device, size)?;
    // SAFETY: the free waits for the queued work.
    queue(address).and(unsafe { allocation::free(stream.entered, MemoryKind::Device, address) })
}
