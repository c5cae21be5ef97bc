//! The bounce buffers of stream-ordered requests.
//!
//! These are apart from the pool, whose buffers may be held by threads that are stuck in the driver
//! behind the very kernel that waits for them. Only a request whose kernel is running takes one.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use crossbeam_channel::{Receiver, Sender};

use super::bounce::BounceBuffer;
use super::pool::{BudgetShare, BufferPool};
use crate::config::Settings;
use crate::cuda::EnteredContext;
use crate::error::Result;
use crate::process::page_size;
use crate::sync::lock;

/// One pinned allocation, divided into cells. Dropping it waits for every running kernel, to unpin.
pub(crate) struct Ring {
    /// Locked across driver calls, so only the application's threads may lock it.
    buffer: Mutex<BounceBuffer>,
    address: usize,
    geometry: Geometry,
    /// Where the free cells start, counted from `address`.
    free: (Sender<usize>, Receiver<usize>),
    waiting: AtomicUsize,
    _budget: BudgetShare,
}

#[derive(Clone, Copy, PartialEq)]
struct Geometry {
    cells: usize,
    cell_size: usize,
}

impl Geometry {
    /// Returns enough cells for each thread, within a quarter of the budget.
    fn of(settings: &Settings) -> Self {
        // Half a MiB, with room for its table and for a start in mid-page.
        const MAX_SIZE: usize = 528 << 10;
        const MIN_EFFICIENT: usize = 64 << 10;
        let (total, wanted) = (settings.pinned_budget / 4, settings.buffers_wanted());
        let size = (total / wanted).clamp(MIN_EFFICIENT, MAX_SIZE);
        let size = size.min(total).min(settings.bounce_buffer_size);
        let cell_size = (size - size % page_size()).max(page_size());
        Self { cells: (total / cell_size).clamp(1, wanted), cell_size }
    }
}

impl Ring {
    /// Allocates the ring, and takes its size out of the pool's budget.
    pub fn new(settings: &Settings, pool: &Arc<BufferPool>) -> Result<Self> {
        let geometry @ Geometry { cells, cell_size } = Geometry::of(settings);
        let _budget = pool.set_aside(cells * cell_size);
        let buffer = BounceBuffer::map(cells * cell_size, pool.stats.clone())?;
        let free = crossbeam_channel::bounded(cells);
        (0..cells).for_each(|cell| free.0.send(cell * cell_size).expect("both ends are here"));
        let (address, buffer) = (buffer.address(), Mutex::new(buffer));
        Ok(Self { address, buffer, geometry, free, waiting: 0.into(), _budget })
    }

    /// Returns whether a ring made with these settings would be the same.
    pub fn suits(&self, settings: &Settings) -> bool {
        self.geometry == Geometry::of(settings)
    }

    /// Returns the most bytes that are sure to fit in one cell.
    pub fn piece_size(settings: &Settings) -> usize {
        let size = Geometry::of(settings).cell_size;
        (size - (size / 33).max(page_size())).max(page_size())
    }

    /// Returns whether a thread is waiting for a cell.
    pub fn is_contended(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }

    /// Takes a cell if one is free and no thread is waiting.
    pub fn try_take(&self) -> Option<RingCell> {
        (!self.is_contended()).then(|| self.free.1.try_recv().ok())?.map(|start| self.cell(start))
    }

    /// Waits for a cell. The caller must hold none.
    pub fn take(&self) -> RingCell {
        self.waiting.fetch_add(1, Relaxed);
        let start = self.free.1.recv().expect("the ring has both ends");
        self.waiting.fetch_sub(1, Relaxed);
        self.cell(start)
    }

    fn cell(&self, start: usize) -> RingCell {
        RingCell { start, free_list: self.free.0.clone() }
    }

    /// Returns the host addresses of a cell.
    pub fn range(&self, cell: &RingCell) -> Range<usize> {
        self.address + cell.start..self.address + cell.start + self.geometry.cell_size
    }

    /// Pins the ring, and returns the address at which the entered context's kernels see it.
    pub fn attach(&self, entered: &EnteredContext) -> Result<usize> {
        lock(&self.buffer).attach_for_kernels(entered)
    }
}

/// One bounce buffer of a ring, which goes back to the ring when dropped.
pub(crate) struct RingCell {
    /// The offset from the start of the ring.
    pub start: usize,
    free_list: Sender<usize>,
}

impl Drop for RingCell {
    fn drop(&mut self) {
        let _ = self.free_list.send(self.start);
    }
}
