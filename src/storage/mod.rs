//! Storage backends: local files, remote objects and host memory, behind the trait [`Storage`].
//!
//! # Adding a backend
//! 1. Implement [`Storage`] in a new file. Only `size` and `transfer` are required, and `memory.rs`
//!    is a short example. Stream workers call it, so it must keep the rules that prevent hangs, in
//!    docs/architecture.md.
//! 2. Add a variant to the enum [`Store`], and extend the matches that the compiler then lists.
//! 3. Make the variant wherever [`remote::as_url`] picks the opener and the context: in
//!    `engine/file.rs`, `engine/route/batch/`, `array/handle.rs` and `array/format/path.rs`. Add
//!    its scheme to [`remote::display_path`], which hides secrets. Plain files now work.
//! 4. Uploads that must be committed, versions, conditional writes and listing are not in the
//!    trait, and a new variant skips them silently. If the backend has uploads or is to hold arrays,
//!    extend each use of [`Store::remote`] and `Store::Remote`.
//!
//! A service that speaks HTTP needs none of these steps: the [`remote`] module says how to add one.

mod conditional_rename;
mod cufile;
mod disk;
mod draft;
mod mapping;
mod memory;
mod mode;
mod ownership;
pub(crate) mod page_cache;
mod posix;
pub(crate) mod remote;
mod short;
mod store;
mod syscall;
mod thread_descriptors;
mod uring;

pub(crate) use conditional_rename::stop_other_writer;
pub(crate) use cufile::DeviceRoute;
pub use cufile::require_cufile;
pub(crate) use disk::Disk;
pub(crate) use draft::{
    Draft, close_store, create_folders, publish_path, resolve_for_writing, sync_folder,
};
pub(crate) use mapping::Mapping;
pub(crate) use memory::{MemoryStore, repeat_into};
pub(crate) use mode::OpenMode;
pub(crate) use ownership::Ownership;
pub(crate) use posix::PosixFile;
pub(crate) use short::{MoveResult, ShortTransfer, transfer_fully};
pub(crate) use store::Store;

use self::remote::RetryControl;
use crate::error::Result;

/// Whether a transfer reads from storage or writes to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    #[default]
    Read,
    Write,
}

impl Direction {
    /// Returns "read" or "write", for messages.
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
    /// Returns the storage offset just past the piece.
    pub fn end(self) -> u64 {
        self.offset + self.size as u64
    }

    /// Returns at most the first `size` bytes.
    pub fn first(self, size: usize) -> Self {
        Self { size: self.size.min(size), ..self }
    }

    /// Returns what is left after the first `size` bytes.
    pub fn after(self, size: usize) -> Self {
        Self {
            offset: self.offset + size as u64,
            address: self.address + size,
            size: self.size - size,
        }
    }

    /// Returns the piece shifted by these byte counts in storage and in memory.
    pub fn moved(self, in_storage: usize, in_memory: isize) -> Self {
        let address = self.address.wrapping_add_signed(in_memory);
        Self { offset: self.offset + in_storage as u64, address, ..self }
    }

    /// Returns the same storage range, with its memory at `address`.
    pub fn at(self, address: usize) -> Self {
        Self { address, ..self }
    }
}

/// The retry control of the request that makes a transfer. Only the remote backend needs one.
pub(crate) type Retry<'a> = Option<&'a RetryControl>;

/// A backend's I/O on host memory. Device memory, batches and streams are built on top of this.
///
/// # Safety
/// During each `unsafe` method, the pieces' memory must be valid, and nothing else may write to it.
/// During a read, nothing else may read it either.
pub trait Storage: Send + Sync {
    /// Returns the current size in bytes.
    fn size(&self) -> Result<u64>;

    /// Reads or writes some of `piece`, and returns the byte count. A read returns 0 at the end.
    unsafe fn transfer(&self, direction: Direction, piece: Piece, retry: Retry) -> Result<usize>;

    /// Reads all the pieces concurrently, each whole or up to the end of the file, with a result
    /// for each. It is called only for remote requests. By default it returns nothing, and the
    /// pieces are then read one by one.
    unsafe fn read_concurrently(
        &self,
        _pieces: &[Piece],
        _retry: &RetryControl,
    ) -> Vec<Result<usize>> {
        Vec::new()
    }

    /// Transfers some of a page-aligned piece with direct I/O. None means to use `transfer` instead.
    unsafe fn transfer_direct(&self, _: Direction, _: Piece) -> Result<Option<usize>> {
        Ok(None)
    }

    /// Tries direct reads of all the pieces at once, and returns the counts of any number of them.
    /// The caller reads what is missing in the usual way, which also reports any error.
    unsafe fn read_all_direct(&self, _pieces: &[Piece]) -> Vec<usize> {
        Vec::new()
    }

    /// Writes some of two adjacent, page-aligned pieces with direct I/O. Returns 0 if it cannot.
    unsafe fn write_pair_direct(&self, _neighbours: [Piece; 2]) -> Result<usize> {
        Ok(0)
    }

    /// Returns a view of the same bytes whose small cached reads do not contend with other threads'.
    fn for_this_thread(&self) -> Option<&dyn Storage> {
        None
    }

    /// Hints that this range is about to be read through the page cache.
    fn prefetch(&self, _offset: u64, _size: usize) {}

    /// Returns whether [`Self::transfer_direct`] is worth trying.
    fn may_go_direct(&self) -> bool {
        false
    }

    /// Returns whether the byte at `offset` can be read without waiting.
    fn is_cached(&self, _offset: u64) -> bool {
        false
    }

    /// Hints that many threads are about to write this range with direct I/O.
    fn prepare_direct_write(&self, _offset: u64, _size: u64) {}
}
