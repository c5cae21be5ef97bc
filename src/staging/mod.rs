//! Moving bytes between storage and memory, through bounce buffers where that is needed.

mod append;
mod backoff;
mod berth;
mod cache;
mod carrier;
mod convert;
mod convoy;
mod cufile;
mod exchange;
mod host;
pub mod lone;
pub mod mapped;
mod pack;
mod pair;
mod pipeline;
mod pool;
mod ports;
mod progress;
mod ring;
mod rows;
mod slot;
mod strip;
mod window;

use std::ops::Range;
use std::sync::Arc;

pub use append::{LONGEST_APPEND, append_from_device};
pub use berth::Berth;
pub use convert::{Conversion, Lane};
pub use host::move_user_memory;
pub use pool::SlotPool;
pub use ports::{Port, Ports};
pub use progress::Progress;
pub use ring::{Ferry, Ring};
pub use strip::{Items, Strip};
pub use window::Window;

use self::carrier::DriverCarrier;
use self::convoy::Convoys;
use self::pipeline::Pipeline;
use crate::config::Settings;
use crate::cuda::Stream;
use crate::error::{Error, Kind, Result};
use crate::stats::{Flow, Stats};
use crate::storage::remote::Terms;
use crate::storage::{Direction, Piece, Storage};

/// When to bypass the page cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direct {
    Never,
    WholePages,
    /// On the way to the device also for partial pages, by reading all of them.
    Overread,
}

/// Where bounce buffers come from, and how they reach the device.
#[derive(Clone)]
pub enum Depot {
    /// Through driver calls on the library's streams.
    Pool(Arc<SlotPool>),
    /// Through a kernel on the application's stream, and without any driver call.
    Ferry(Ferry),
}

/// Everything that the parts of one request have in common.
pub struct Transfer {
    pub direction: Direction,
    pub direct: Direct,
    /// A shorter range goes through the page cache.
    pub smallest_direct: usize,
    /// A read of the page cache with many tasks for each thread. A copy can wait until its thread
    /// has read some more.
    is_long: bool,
    /// Where it can wait for other threads' copies too.
    convoys: Option<Convoys>,
    pub may_launch: bool,
    pub depot: Depot,
    pub stats: Arc<Stats>,
    /// For a request that has a remote file.
    pub terms: Option<Terms>,
    /// For a read, through the page cache, whose strips hold whole numbers at nominal addresses.
    pub conversion: Option<Conversion>,
}

impl Transfer {
    pub fn new(direction: Direction, settings: &Settings, depot: Depot, stats: Arc<Stats>) -> Self {
        let direct = match direction {
            Direction::Write if settings.direct_write => Direct::WholePages,
            Direction::Read if settings.direct_read && settings.direct_read_overread => {
                Direct::Overread
            }
            Direction::Read if settings.direct_read => Direct::WholePages,
            _ => Direct::Never,
        };
        let may_launch = settings.copy_kernel;
        let terms = settings.is_remote.then(|| Terms::new(settings.remote, stats.clone()));
        Self {
            direction,
            direct,
            smallest_direct: 0,
            is_long: false,
            convoys: None,
            may_launch,
            depot,
            stats,
            terms,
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
        // A few threads would each need their buffer back before a convoy had filled.
        self.convoys = (self.is_long && settings.can_fill_link()).then(Convoys::default);
    }

    /// The bytes that must stay together.
    fn unit(&self) -> usize {
        self.conversion.map_or(1, |conversion| conversion.from_size.into())
    }

    /// Whether either could move the other's strips.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.direction, self.direct, self.may_launch)
            == (other.direction, other.direct, other.may_launch)
    }

    pub fn reads_cache(&self) -> bool {
        self.direction == Direction::Read && self.direct == Direct::Never && self.terms.is_none()
    }

    /// Tells the storage that many threads are about to move `bytes` within `extent`.
    pub fn expect_writes(&self, storage: &dyn Storage, extent: Range<u64>, bytes: usize) {
        let length = extent.end - extent.start;
        // Reserving space for wide gaps would waste it.
        let is_dense = bytes as u64 >= length / 2;
        if self.direction == Direction::Write && self.direct != Direct::Never && is_dense {
            storage.expect_direct_write(extent.start, length);
        }
    }

    /// Does one thread's share of the tasks, each of which is a run of strips.
    ///
    /// # Safety
    /// The strips' memory is as they say, and is lent to this call.
    pub unsafe fn move_strips(
        &self,
        items: &dyn Items,
        tasks: impl Iterator<Item = impl Iterator<Item = Strip>>,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.depot {
                Depot::Pool(pool) => Pipeline::run(self, items, &DriverCarrier(pool), tasks),
                Depot::Ferry(ferry) => Pipeline::run(self, items, ferry, tasks),
            }
        }
    }

    /// Queues the copy between `chunk` on the device and `staged` in a bounce buffer.
    unsafe fn queue_copy(&self, stream: &Stream, chunk: Piece, staged: Piece) -> Result<()> {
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

    pub fn flow(&self) -> &Flow {
        match self.direction {
            Direction::Read => &self.stats.read,
            Direction::Write => &self.stats.write,
        }
    }

    pub fn on<'a>(&'a self, storage: &'a dyn Storage) -> Access<'a> {
        Access { transfer: self, storage, direct: self.direct }
    }
}

/// A transfer's use of one file.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    transfer: &'a Transfer,
    storage: &'a dyn Storage,
    direct: Direct,
}

/// All of a piece was moved, or less.
pub type Moved = Result<(), Short>;

pub struct Short {
    count: usize,
    /// None at the end of the file.
    error: Option<Error>,
}

impl Short {
    fn count_of(moved: &Moved, piece: Piece) -> usize {
        moved.as_ref().map_or_else(|short| short.count, |()| piece.size)
    }

    /// The same stop, seen from a piece that starts `earlier` bytes before.
    fn after(self, earlier: usize) -> Self {
        Self { count: earlier + self.count, ..self }
    }
}

impl From<Error> for Short {
    fn from(error: Error) -> Self {
        Self { count: 0, error: Some(error) }
    }
}

/// Repeats an attempt that may be short until all of `piece` is moved.
fn repeat(
    direction: Direction,
    piece: Piece,
    mut attempt: impl FnMut(Piece) -> Result<usize>,
) -> Moved {
    let mut count = 0;
    while count < piece.size {
        match attempt(piece.after(count)) {
            Err(error) if error.is_errno(libc::EINTR) => {}
            Err(error) => return Err(Short { count, error: Some(error) }),
            Ok(0) => {
                let stalled = || Error::new(Kind::Io, "the file accepts no more bytes");
                return Err(Short { count, error: (direction == Direction::Write).then(stalled) });
            }
            Ok(more) => count += more,
        }
    }
    Ok(())
}
