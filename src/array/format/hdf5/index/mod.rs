//! Finding and entering chunks in each kind of index that HDF5 has.

mod arrays;
mod btree1;
mod btree2;
mod entry;

use rust_hdf5::format::UNDEF_ADDR;

use self::entry::damaged_index;
pub(crate) use self::entry::{Index, IndexEntry};
use super::bytes::le_bytes;
use super::file::FileView;
use super::metadata::{Chunking, IndexKind};
use crate::error::Result;

impl Index<'_> {
    /// Looks a chunk up by its position in the grid. Returns None if it has never been written.
    pub fn find(&self, view: &mut FileView, chunk: &[u64]) -> Result<Option<IndexEntry>> {
        let &Chunking { address, bytes, .. } = self.chunking;
        if address == UNDEF_ADDR {
            return Ok(None);
        }
        let found = match &self.chunking.index {
            IndexKind::BTree1 => btree1::find(self, view, chunk)?,
            IndexKind::BTree2(_) => btree2::find(self, view, chunk)?,
            IndexKind::FixedArray { .. } | IndexKind::ExtensibleArray(_) => {
                arrays::find(self, view, chunk)?
            }
            IndexKind::Single(filtered) => {
                let (size, skipped) = filtered.unwrap_or((bytes, 0));
                Some(IndexEntry { address, size, skipped })
            }
            IndexKind::Implicit => {
                let offset = self.number_of(chunk)?.checked_mul(bytes);
                let address =
                    offset.and_then(|it| it.checked_add(address)).ok_or_else(damaged_index)?;
                Some(IndexEntry { address, size: bytes, skipped: 0 })
            }
        };
        Ok(found.filter(|entry| entry.address != UNDEF_ADDR))
    }

    /// Adds a chunk to the index, in place of any earlier version.
    pub fn insert(&self, view: &mut FileView, chunk: &[u64], entry: IndexEntry) -> Result<()> {
        match &self.chunking.index {
            IndexKind::BTree1 => btree1::insert(self, view, chunk, entry),
            IndexKind::BTree2(sizes) => btree2::insert(self, view, sizes, chunk, entry),
            IndexKind::FixedArray { .. } | IndexKind::ExtensibleArray(_) => {
                arrays::insert(self, view, chunk, entry)
            }
            IndexKind::Single(None) => self.storage.set_address(view, &[], entry.address),
            IndexKind::Single(Some(_)) => {
                let size = le_bytes(entry.size, view.widths().sizeof_size);
                let before: Vec<_> = size.chain(entry.skipped.to_le_bytes()).collect();
                self.storage.set_address(view, &before, entry.address)
            }
            // An implicit index has all its chunks from the start.
            IndexKind::Implicit => Err(damaged_index()),
        }
    }
}
