//! The device memory in which one batch of chunks is decoded.

use std::sync::{Arc, Mutex};

use super::launch::DecodeKernels;
use crate::cuda::allocation::{self, DriverPool};
use crate::cuda::device::Device;
use crate::cuda::kernels::gate::Gate;
use crate::cuda::{EnteredContext, Graph, Stream, device};
use crate::error::{Error, Kind, Result};
use crate::stats::Stats;

/// Pinned memory of [`Workspace::TABLES_SIZE`] bytes.
#[derive(Clone, Copy)]
pub(crate) struct Tables {
    pub on_host: usize,
    pub on_device: usize,
}

/// Device memory for one batch of chunks, with a stream, and pinned memory for its tables.
pub(crate) struct Workspace {
    pub stream: Stream,
    pub address: usize,
    pub size: usize,
    pub tables: Tables,
    pub gate: Gate,
    /// The graph of its last batch.
    pub graph: Mutex<Option<Graph>>,
    stats: Arc<Stats>,
}

impl Workspace {
    /// The size of the pinned memory for a batch's tables.
    pub const TABLES_SIZE: usize = 256 << 10;
}

/// Makes and frees one context's workspaces. Both take milliseconds.
#[derive(Default)]
pub(super) struct Allocator {
    /// Unlike other device memory, a pool's is freed without a wait for every running kernel.
    pool: Option<DriverPool>,
    /// Pinned memory has no such way, and so is never freed.
    spare_tables: Vec<Tables>,
}

impl Allocator {
    /// Makes a workspace, unless it and those that are `held` would crowd the application.
    pub fn allocate(
        &mut self,
        entered: &EnteredContext,
        stream: Stream,
        size: usize,
        held: usize,
        stats: Arc<Stats>,
    ) -> Result<Workspace> {
        let context = entered.context();
        if 4 * (held + size) > held + device::free_memory(context)? {
            return Err(Error::new(
                Kind::OutOfMemory,
                "it would take over a quarter of the free memory",
            ));
        }
        if self.spare_tables.is_empty() {
            let (on_host, on_device) =
                allocation::allocate_mapped(entered, Workspace::TABLES_SIZE)?;
            self.spare_tables.push(Tables { on_host, on_device });
        }
        let pool = self.pool.take().map_or_else(|| DriverPool::new(context, false), Ok)?;
        let pool = self.pool.insert(pool);
        let gate = Gate::take(entered)?;
        let address = pool.allocate(&stream, size)?;
        // Other streams copy into the memory. If this fails, so will they.
        let _ = stream.synchronize();
        stats.decode.memory.rise(size);
        let tables = self.spare_tables.pop().expect("there is one by now");
        Ok(Workspace { stream, address, size, tables, gate, graph: Mutex::default(), stats })
    }

    /// Gives the memory of workspaces back to the driver.
    ///
    /// # Safety
    /// This allocator has made them, and no kernel or copy uses them.
    pub unsafe fn free(&mut self, workspaces: Vec<Workspace>) {
        let Some(pool) = self.pool.as_ref().filter(|_| !workspaces.is_empty()) else { return };
        for workspace in &workspaces {
            // SAFETY: the caller's promise.
            let _ = unsafe { pool.free(workspace.address) };
        }
        let _ = pool.trim(0);
        for Workspace { size, tables, stats, .. } in workspaces {
            stats.decode.memory.fall(size);
            self.spare_tables.push(tables);
        }
    }
}

/// Fails unless a device can load the decoding kernels, and has memory for a workspace of `size` bytes.
pub fn check_device(device: Device, size: usize) -> Result<()> {
    let (entered, mut allocator) = (device.primary_context()?.enter()?, Allocator::default());
    DecodeKernels::load(&entered)?;
    let workspace =
        allocator.allocate(&entered, Stream::borrow(&entered)?, size.max(1), 0, Arc::default())?;
    // SAFETY: nothing has used it.
    unsafe { allocator.free(vec![workspace]) };
    Ok(())
}
