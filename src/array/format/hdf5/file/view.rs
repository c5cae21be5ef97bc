//! A file's metadata while the file stays locked, with the changes that are not committed yet.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rust_hdf5::format::{BlockReader, FormatContext, FormatError, FormatResult};

use super::space::{ALIGNED_FROM, ALIGNMENT, FreeSpace};
use super::superblock::Superblock;
use super::transaction::{Transaction, WriteOrder};
use crate::array::format::hdf5::bytes::{set_checksum, verify_checksum};
use crate::array::json;
use crate::error::{Error, Kind, Result};
use crate::storage::Store;

/// The cache is emptied when its values have come from this many bytes of the file.
const CACHE_BUDGET: usize = 16 << 20;

/// A locked file as this process sees it. The view reads, caches, allocates and changes structures
/// by their addresses.
pub(crate) struct FileView {
    pub file: Transaction,
    pub superblock: Superblock,
    /// A number that differs for each view, so that what was found in an earlier one is checked
    /// again.
    pub epoch: u64,
    /// A count that rises whenever the space of a chunk may have been reused.
    pub reuses: u64,
    /// The size of a page, in a file whose space is managed in pages.
    pub page_size: Option<u64>,
    pub holes: FreeSpace,
    /// Stores a new end wherever the file has it besides its superblock.
    pub on_new_end: fn(&mut Self, u64) -> Result<()>,
    /// The end of the space in use, with what has been allocated since the last commit.
    end: u64,
    /// Space that the committed file still uses, and that becomes free at the next commit.
    replaced: Vec<Range<u64>>,
    replaced_bytes: u64,
    structures: HashMap<(u64, TypeId), Arc<dyn Any + Send + Sync>>,
    bytes_read: usize,
    /// A read error that rust-hdf5, which has its own error type, could not pass on.
    read_failure: Option<Error>,
}

/// A structure that ends with a checksum, which has been found to be right.
struct CheckedBlock(Arc<[u8]>);

impl FileView {
    /// Reads the superblock. With `repairs`, the file is locked for writing, and whatever a killed
    /// writer has left is cleaned up.
    pub fn load(store: Arc<Store>, repairs: bool) -> Result<Self> {
        static EPOCHS: AtomicU64 = AtomicU64::new(1);
        let mut file = Transaction::new(store)?;
        let mut superblock = Superblock::read(&mut file)?;
        if file.recover(superblock.base + superblock.end, repairs)? {
            superblock = Superblock::read(&mut file)?;
        }
        let (size, end) = (file.committed_size(), superblock.base + superblock.end);
        // A live writer may have allocated more than it has written.
        if size < end && !superblock.is_marked_open {
            let message = format!("the file is truncated: it has {size} bytes of {end}");
            return Err(Error::damaged(message));
        }
        if repairs && superblock.is_marked_open {
            let marked = Error::new(Kind::Io, "the file is marked as open for writing");
            let remedy = "close it there, or run h5clear -s if its writer has ended";
            return Err(marked.with_remedy(remedy));
        }
        if repairs {
            file.cut_to(end)?;
        }
        Ok(Self {
            end: superblock.end,
            file,
            superblock,
            epoch: EPOCHS.fetch_add(1, Relaxed),
            reuses: 0,
            page_size: None,
            holes: FreeSpace::default(),
            on_new_end: |_, _| Ok(()),
            replaced: Vec::new(),
            replaced_bytes: 0,
            structures: HashMap::new(),
            bytes_read: 0,
            read_failure: None,
        })
    }

    /// Returns the sizes of the file's addresses and lengths.
    pub fn widths(&self) -> FormatContext {
        self.superblock.widths
    }

    /// The address past the last that can be read.
    fn limit(&self) -> u64 {
        let in_file = self.file.committed_size() - self.superblock.base;
        if self.superblock.is_marked_open { in_file } else { self.end.max(in_file) }
    }

    /// Returns the file offsets of `size` bytes at an address. Fails if they pass the file's end.
    pub fn range_of(&self, address: u64, size: u64) -> Result<Range<u64>> {
        let past =
            || Error::damaged("the file is truncated or damaged: it names bytes past its end");
        let end = address.checked_add(size).filter(|&end| end <= self.limit()).ok_or_else(past)?;
        Ok(self.superblock.base + address..self.superblock.base + end)
    }

    /// Reads `size` bytes of metadata at an address.
    pub fn read(&mut self, address: u64, size: u64) -> Result<Vec<u8>> {
        let range = self.range_of(address, size)?;
        if size > json::MAX_BYTES as u64 {
            return Err(json::too_long());
        }
        let mut bytes = vec![0; size as usize];
        self.bytes_read += bytes.len();
        self.file.read(range.start, &mut bytes).map(|()| bytes)
    }

    /// Reads `size` bytes of metadata, or fewer if the file ends sooner.
    pub fn read_up_to(&mut self, address: u64, size: u64) -> Result<Vec<u8>> {
        self.read(address, size.min(self.limit().saturating_sub(address)))
    }

    /// Runs a function of rust-hdf5 that reads the file through [`BlockReader`].
    pub fn parse<T>(
        &mut self,
        parse: impl FnOnce(&mut Self, &FormatContext) -> FormatResult<T>,
    ) -> Result<T> {
        let parsed = parse(self, &{ self.superblock.widths });
        self.read_failure.take().map_or_else(|| Ok(parsed?), Err)
    }

    /// Returns the structure of this type at `address`, from the cache or else from `load`.
    pub fn cached<T: Any + Send + Sync>(
        &mut self,
        address: u64,
        load: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Arc<T>> {
        if let Some(found) = self.structures.get(&(address, TypeId::of::<T>())) {
            return Ok(found.clone().downcast().expect("its key has its type"));
        }
        if self.bytes_read > CACHE_BUDGET {
            (self.structures, self.bytes_read) = Default::default();
        }
        let loaded = Arc::new(load(self)?);
        self.structures.insert((address, TypeId::of::<T>()), loaded.clone());
        Ok(loaded)
    }

    /// Drops a cached structure that is about to change.
    pub fn forget<T: Any>(&mut self, address: u64) {
        self.structures.remove(&(address, TypeId::of::<T>()));
    }

    /// Changes a structure at the next commit, and caches it in its parsed form.
    pub fn replace<T: Any + Send + Sync>(
        &mut self,
        address: u64,
        parsed: T,
        bytes: &[u8],
        order: WriteOrder,
    ) {
        self.structures.insert((address, TypeId::of::<T>()), Arc::new(parsed));
        self.write(address, bytes, order);
    }

    /// Changes bytes at the next commit.
    pub fn write(&mut self, address: u64, bytes: &[u8], order: WriteOrder) {
        self.file.write(self.superblock.base + address, bytes, order);
    }

    /// Reads a structure that ends with a checksum.
    pub fn read_checked(&mut self, address: u64, size: u64) -> Result<Arc<[u8]>> {
        let load = |view: &mut Self| {
            let bytes = view.read(address, size)?;
            verify_checksum(&bytes).map(|()| CheckedBlock(bytes.into()))
        };
        let found = self.cached(address, load)?.0.clone();
        let overlap = || Error::damaged("two parts of its metadata overlap");
        (found.len() as u64 == size).then_some(found).ok_or_else(overlap)
    }

    /// Writes a structure whose last bytes are room for its checksum.
    pub fn write_checked(&mut self, address: u64, mut bytes: Vec<u8>, order: WriteOrder) {
        set_checksum(&mut bytes);
        self.replace(address, CheckedBlock(bytes[..].into()), &bytes, order);
    }

    /// Where data of this size may start, at `address` or soon after.
    fn aligned(&self, address: u64, size: u64) -> u64 {
        match self.page_size {
            Some(page) if address % page + size > page => address.next_multiple_of(page),
            None if size >= ALIGNED_FROM => {
                (self.superblock.base + address).next_multiple_of(ALIGNMENT) - self.superblock.base
            }
            _ => address,
        }
    }

    fn extend(&mut self, start: u64, size: u64) -> Result<u64> {
        let largest = u64::MAX >> (64 - 8 * self.widths().sizeof_addr).max(2);
        let end = start.checked_add(size).filter(|&end| end < largest);
        let end = end.ok_or_else(|| Error::from_errno(libc::EFBIG))?;
        self.holes.add(self.end..start);
        self.end = end;
        Ok(start)
    }

    /// Allocates at the file's end, which holds zeros. In a paged file, the space shares no page.
    pub fn allocate_new(&mut self, size: u64) -> Result<u64> {
        match self.page_size {
            Some(page) => self.extend(self.end.next_multiple_of(page), size.next_multiple_of(page)),
            None => self.extend(self.aligned(self.end, size), size),
        }
    }

    /// Allocates for a structure that is written whole, in a hole if one has room.
    pub fn allocate(&mut self, size: u64) -> Result<u64> {
        let Some(start) = self.hole_for(size).filter(|_| self.page_size.is_none()) else {
            return self.allocate_new(size);
        };
        let address = self.aligned(start, size);
        self.holes.take(start, address..address + size);
        Ok(address)
    }

    /// Returns whether the address lies in space that the file has gained since the last commit.
    pub fn is_uncommitted(&self, address: u64) -> bool {
        address >= self.superblock.end
    }

    /// Returns the start of a hole that has room for data of this size.
    pub fn hole_for(&self, size: u64) -> Option<u64> {
        self.holes.find(size, |start| self.aligned(start, size))
    }

    /// Writes data, at once, to a place that the committed file does not use. Returns its address.
    pub fn write_data(&mut self, bytes: &[u8]) -> Result<u64> {
        let size = bytes.len() as u64;
        let Some(start) = self.hole_for(size) else { return self.write_at_end(bytes) };
        let address = self.aligned(start, size);
        self.file.store.write_all(self.superblock.base + address, bytes)?;
        self.holes.take(start, address..address + size);
        Ok(address)
    }

    /// Does what [`Self::write_data`] does, but always at the file's end.
    pub fn write_at_end(&mut self, bytes: &[u8]) -> Result<u64> {
        let address = self.aligned(self.end, bytes.len() as u64);
        self.file.store.write_all(self.superblock.base + address, bytes)?;
        self.extend(address, bytes.len() as u64)
    }

    /// Frees the space of replaced data at the next commit.
    pub fn free(&mut self, range: Range<u64>) {
        self.replaced_bytes += range.end - range.start;
        self.replaced.push(range);
    }

    /// Returns the end of the space in use.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// Returns whether replaced chunks, or the changes in memory, take too much room.
    pub fn needs_commit(&self) -> bool {
        self.replaced_bytes > self.end / 16 || self.file.changed_bytes() > 8 << 20
    }

    /// Commits all changes. After a failure, the view must be dropped.
    pub fn commit(&mut self) -> Result<()> {
        if self.file.changed_bytes() == 0 && self.end == self.superblock.end {
            return Ok(());
        }
        self.reuses += u64::from(std::mem::take(&mut self.replaced_bytes) > 0);
        std::mem::take(&mut self.replaced).into_iter().for_each(|range| self.holes.add(range));
        match self.page_size {
            Some(page) => _ = self.extend(self.end.next_multiple_of(page), 0)?,
            None => self.end = self.holes.take_ending_at(self.end).unwrap_or(self.end),
        }
        if self.end != self.superblock.end {
            (self.on_new_end)(self, self.end)?;
            self.superblock.set_end(&mut self.file, self.end);
        }
        self.file.commit(self.superblock.base + self.end)
    }
}

impl BlockReader for FileView {
    fn read_block(&mut self, address: u64, size: u64) -> FormatResult<Vec<u8>> {
        self.read_up_to(address, size).map_err(|failure| {
            self.read_failure.get_or_insert(failure);
            FormatError::InvalidData(String::new())
        })
    }
}
