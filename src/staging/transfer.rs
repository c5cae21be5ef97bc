//! What all the parts of one request have in common.

use std::ops::Range;
use std::sync::Arc;

use super::copy::group::CopyGrouper;
use super::copy::path::CopyPath;
use crate::config::Settings;
use crate::cuda::{Conversion, OtherWork, Setup, Stream};
use crate::error::Result;
use crate::stats::{DirectionStats, Stats};
use crate::storage::remote::RetryControl;
use crate::storage::{Direction, Piece, Storage};

/// Among many ranges, a shorter one is written through the page cache.
pub(crate) const MIN_DIRECT_WRITE: usize = 64 << 10;

/// When to bypass the page cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DirectIo {
    Never,
    WholePages,
    /// A read to the device also bypasses it for partial pages, by reading those in full.
    Overread,
}

impl DirectIo {
    /// Returns what the settings ask for.
    pub fn of(direction: Direction, settings: &Settings) -> Self {
        match direction {
            Direction::Write if settings.direct_write => Self::WholePages,
            Direction::Read if settings.direct_read && settings.direct_read_overread => {
                Self::Overread
            }
            Direction::Read if settings.direct_read => Self::WholePages,
            _ => Self::Never,
        }
    }
}

/// Everything that the parts of one request have in common.
pub(crate) struct Transfer {
    pub direction: Direction,
    pub direct: DirectIo,
    /// A shorter range goes through the page cache.
    pub min_direct_size: usize,
    /// Whether this reads the page cache with many tasks for each thread. A copy can then wait
    /// until its thread has read some more.
    pub is_long: bool,
    /// Set if a copy can wait for other threads' copies too.
    pub grouper: Option<CopyGrouper>,
    /// Whether copies may use a kernel.
    pub may_launch: bool,
    /// What the request does once `other_work` has ended, if its caller could not.
    pub setup: Setup,
    pub other_work: OtherWork,
    pub copy_path: CopyPath,
    pub stats: Arc<Stats>,
    /// Set for a request that has a remote file.
    pub retry: Option<RetryControl>,
    /// Set for a buffered read that converts types. Segments then hold whole elements, and their
    /// addresses are scaled to the stored element size.
    pub conversion: Option<Conversion>,
}

impl Transfer {
    /// Returns the transfer that the settings ask for.
    pub fn new(
        direction: Direction,
        settings: &Settings,
        copy_path: CopyPath,
        stats: Arc<Stats>,
    ) -> Self {
        let retry = settings.is_remote.then(|| RetryControl::new(settings.remote, stats.clone()));
        Self {
            direction,
            direct: DirectIo::of(direction, settings),
            min_direct_size: 0,
            is_long: false,
            grouper: None,
            may_launch: settings.copy_kernel,
            setup: Setup::of(settings),
            other_work: OtherWork::default(),
            copy_path,
            stats,
            retry,
            conversion: None,
        }
    }

    /// Tunes the transfer for many ranges, each of whose direct writes would wait for the disk.
    pub fn scattered(self) -> Self {
        let min_direct_size = if self.direction == Direction::Write { MIN_DIRECT_WRITE } else { 0 };
        Self { min_direct_size, ..self }
    }

    /// Tunes the transfer for the number of tasks that its threads will share.
    pub fn expect_tasks(&mut self, tasks: u64, threads: usize, settings: &Settings) {
        self.is_long = self.reads_cache() && tasks >= 4 * threads as u64;
        // A few threads would each need their buffer back before a group had filled.
        self.grouper = (self.is_long && settings.can_saturate_link()).then(CopyGrouper::default);
    }

    /// Returns the size of one number, whose bytes must stay together. It is a power of 2.
    pub fn unit(&self) -> usize {
        self.conversion.map_or(1, |conversion| conversion.from_size.into())
    }

    /// Keeps later steps on a stream from overwriting the bytes that an abandoned write has yet to store.
    pub fn freeze_steps(&self) {
        self.copy_path.steps().inspect(|steps| steps.freeze_ring());
    }

    /// Returns whether either transfer could move the other's segments.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.direction, self.direct, self.may_launch)
            == (other.direction, other.direct, other.may_launch)
    }

    /// Returns whether the transfer reads local files through the page cache.
    pub fn reads_cache(&self) -> bool {
        self.direction == Direction::Read && self.direct == DirectIo::Never && self.retry.is_none()
    }

    /// Tells the storage that many threads are about to move `bytes` within `extent`.
    pub fn prepare_writes(&self, storage: &dyn Storage, extent: Range<u64>, bytes: usize) {
        let length = extent.end - extent.start;
        // Reserving space for wide gaps would waste it.
        let is_dense = bytes as u64 >= length / 2;
        if self.direction == Direction::Write && self.direct != DirectIo::Never && is_dense {
            storage.prepare_direct_write(extent.start, length);
        }
    }

    /// Queues the copy between `chunk` on the device and `staged` in a bounce buffer.
    ///
    /// # Safety
    /// Both ranges stay valid until the caller has waited for the stream.
    pub unsafe fn queue_copy(&self, stream: &Stream, chunk: Piece, staged: Piece) -> Result<()> {
        let (device, host, size) = (chunk.address, staged.address, chunk.size);
        // SAFETY: the caller keeps both ranges until it has waited for the stream.
        unsafe {
            match self.direction {
                Direction::Read => stream.copy_to_device(device, host, size)?,
                Direction::Write => stream.copy_from_device(host, device, size)?,
            }
        }
        self.direction_stats().copies.add(chunk.size);
        Ok(())
    }

    /// Returns the counters for the transfer's direction.
    pub fn direction_stats(&self) -> &DirectionStats {
        match self.direction {
            Direction::Read => &self.stats.read,
            Direction::Write => &self.stats.write,
        }
    }

    /// Pairs the transfer with one of its files.
    pub fn on<'a>(&'a self, storage: &'a dyn Storage) -> FileAccess<'a> {
        FileAccess { transfer: self, storage, direct: self.direct }
    }
}

/// A transfer's use of one file.
#[derive(Clone, Copy)]
pub(crate) struct FileAccess<'a> {
    pub transfer: &'a Transfer,
    pub storage: &'a dyn Storage,
    pub direct: DirectIo,
}
