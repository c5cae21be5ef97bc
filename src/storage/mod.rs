//! Where bytes live.

mod cufile;
mod disk;
mod draft;
mod mapping;
mod memory;
mod mode;
mod ownership;
pub mod page_cache;
mod posix;
mod publishing;
pub mod remote;
mod short;
mod spares;
mod store;
mod uring;

pub use cufile::{DeviceRoute, require_cufile};
pub use disk::Disk;
pub use draft::{Draft, close_store, publish_path, resolve_for_writing};
pub use mapping::Mapping;
pub use memory::{Memory, repeat_into};
pub use mode::OpenMode;
pub use ownership::Ownership;
pub use posix::PosixFile;
pub use publishing::stop_other_writer;
pub use short::{MoveResult, ShortTransfer, repeat};
pub use store::Store;

use self::remote::RetryControl;
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

impl Direction {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

/// A range of storage, and the range of memory that goes with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    pub offset: u64,
    pub address: usize,
    pub size: usize,
}

impl Piece {
    pub fn end(self) -> u64 {
        self.offset + self.size as u64
    }

    /// At most the first `size` bytes.
    pub fn first(self, size: usize) -> Self {
        Self { size: self.size.min(size), ..self }
    }

    /// What is left after the first `size` bytes.
    pub fn after(self, size: usize) -> Self {
        Self {
            offset: self.offset + size as u64,
            address: self.address + size,
            size: self.size - size,
        }
    }

    /// A piece of the same size, so much further on in the storage and in memory.
    pub fn moved(self, in_storage: usize, in_memory: isize) -> Self {
        let address = self.address.wrapping_add_signed(in_memory);
        Self { offset: self.offset + in_storage as u64, address, ..self }
    }

    /// The same storage range, with other memory.
    pub fn at(self, address: usize) -> Self {
        Self { address, ..self }
    }
}

/// What a backend provides to get every kind of request, to every kind of memory.
pub trait Storage: Send + Sync {
    fn size(&self) -> Result<u64>;

    /// Moves some of `piece`, whose memory is on the host. A read returns 0 at the end.
    ///
    /// # Safety
    /// Nothing else writes to the memory meanwhile, nor reads it if this is a read.
    unsafe fn transfer(
        &self,
        direction: Direction,
        piece: Piece,
        retry: Option<&RetryControl>,
    ) -> Result<usize>;

    /// For storage that is slow to answer: reads all the pieces at once, each whole or to the end.
    /// Other storage gives no results.
    ///
    /// # Safety
    /// As for [`Self::transfer`].
    unsafe fn read_each(&self, _pieces: &[Piece], _retry: &RetryControl) -> Vec<Result<usize>> {
        Vec::new()
    }

    /// As [`Self::transfer`], for a page-aligned piece, bypassing the cache. `None` if it cannot.
    ///
    /// # Safety
    /// As for [`Self::transfer`].
    unsafe fn transfer_direct(
        &self,
        _direction: Direction,
        _piece: Piece,
    ) -> Result<Option<usize>> {
        Ok(None)
    }

    /// Tries direct reads of all the pieces at once, and returns the counts of as many as it likes.
    /// What is missing afterwards is asked for in the usual way, which then gives the reason.
    ///
    /// # Safety
    /// As for [`Self::transfer`].
    unsafe fn read_all_direct(&self, _pieces: &[Piece]) -> Vec<usize> {
        Vec::new()
    }

    /// Writes some of two page-aligned neighbours, bypassing the cache. 0 if it cannot.
    ///
    /// # Safety
    /// As for [`Self::transfer`].
    unsafe fn write_both_direct(&self, _neighbours: [Piece; 2]) -> Result<usize> {
        Ok(0)
    }

    /// The same bytes, for many small reads through the cache that other threads do not slow down.
    fn for_this_thread(&self) -> Option<&dyn Storage> {
        None
    }

    /// A hint that this range is about to be read through the cache.
    fn prefetch(&self, _offset: u64, _size: usize) {}

    /// Whether [`Self::transfer_direct`] is worth trying.
    fn may_go_direct(&self) -> bool {
        false
    }

    /// Whether the byte at `offset` can be read without waiting.
    fn is_cached(&self, _offset: u64) -> bool {
        false
    }

    /// A hint that this range is about to be written by many threads, bypassing the cache.
    fn prepare_direct_write(&self, _offset: u64, _size: u64) {}
}
