//! What all the parts of one request have in common.

use std::ops::Range;
use std::sync::Arc;

use super::copy::group::CopyGrouper;
use super::copy::path::CopyPath;
use crate::config::Settings;
use crate::cuda::{Conversion, Stream};
use crate::error::Result;
use crate::stats::{DirectionStats, Stats};
use crate::storage::remote::RetryControl;
use crate::storage::{Direction, Piece, Storage};

/// When to bypass the page cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DirectIo {
    Never,
    WholePages,
    /// On the way to the device also for partial pages, by reading all of them.
    Overread,
}

/// Everything that the parts of one request have in common.
pub struct Transfer {
    pub direction: Direction,
    pub direct: DirectIo,
    /// A shorter range goes through the page cache.
    pub smallest_direct: usize,
    /// A read of the page cache with many tasks for each thread. A copy can wait until its thread
    /// has read some more.
    pub is_long: bool,
    /// Where it can wait for other threads' copies too.
    pub grouper: Option<CopyGrouper>,
    pub may_launch: bool,
    pub copy_path: CopyPath,
    pub stats: Arc<Stats>,
    /// For a request that has a remote file.
    pub retry: Option<RetryControl>,
    /// For a read, through the page cache, whose segments hold whole numbers at nominal addresses.
    pub conversion: Option<Conversion>,
}

impl Transfer {
    pub fn new(
        direction: Direction,
        settings: &Settings,
        copy_path: CopyPath,
        stats: Arc<Stats>,
    ) -> Self {
        let direct = match direction {
            Direction::Write if settings.direct_write => DirectIo::WholePages,
            Direction::Read if settings.direct_read && settings.direct_read_overread => {
                DirectIo::Overread
            }
            Direction::Read if settings.direct_read => DirectIo::WholePages,
            _ => DirectIo::Never,
        };
        let may_launch = settings.copy_kernel;
        let retry = settings.is_remote.then(|| RetryControl::new(settings.remote, stats.clone()));
        Self {
            direction,
            direct,
            smallest_direct: 0,
            is_long: false,
            grouper: None,
            may_launch,
            copy_path,
            stats,
            retry,
            conversion: None,
        }
    }

    /// For a request of many ranges, each of whose direct writes would wait for the disk.
    pub fn scattered(self) -> Self {
        let smallest_direct = if self.direction == Direction::Write { 64 << 10 } else { 0 };
        Self { smallest_direct, ..self }
    }

    pub fn expect_tasks(&mut self, tasks: u64, threads: usize, settings: &Settings) {
        self.is_long = self.reads_cache() && tasks >= 4 * threads as u64;
        // A few threads would each need their buffer back before a group had filled.
        self.grouper = (self.is_long && settings.can_fill_link()).then(CopyGrouper::default);
    }

    /// The bytes that must stay together.
    pub fn unit(&self) -> usize {
        self.conversion.map_or(1, |conversion| conversion.from_size.into())
    }

    /// Whether either could move the other's segments.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.direction, self.direct, self.may_launch)
            == (other.direction, other.direct, other.may_launch)
    }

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
    pub unsafe fn queue_copy(&self, stream: &Stream, chunk: Piece, staged: Piece) -> Result<()> {
        // SAFETY: the caller keeps both until it has waited for the stream.
        unsafe {
            match self.direction {
                Direction::Read => stream.copy_to_device(chunk.address, staged.address, chunk.size),
                Direction::Write => {
                    stream.copy_from_device(staged.address, chunk.address, chunk.size)
                }
            }
        }?;
        self.flow().copies.add(chunk.size);
        Ok(())
    }

    pub fn flow(&self) -> &DirectionStats {
        match self.direction {
            Direction::Read => &self.stats.read,
            Direction::Write => &self.stats.write,
        }
    }

    pub fn on<'a>(&'a self, storage: &'a dyn Storage) -> FileAccess<'a> {
        FileAccess { transfer: self, storage, direct: self.direct }
    }
}

/// A transfer's use of one file.
#[derive(Clone, Copy)]
pub struct FileAccess<'a> {
    pub transfer: &'a Transfer,
    pub storage: &'a dyn Storage,
    pub direct: DirectIo,
}
