//! What all kinds of chunk index share: their entries, and the numbering of chunks.

use crate::array::format::hdf5::bytes::{FieldReader, le_bytes};
use crate::array::format::hdf5::file::FileView;
use crate::array::format::hdf5::metadata::{Chunking, DatasetStorage};
use crate::error::{Error, Result};

/// Where one chunk is stored.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct IndexEntry {
    pub address: u64,
    pub size: u64,
    /// A bit for each filter that was left out.
    pub skipped: u32,
}

/// The index of one chunked dataset.
pub(crate) struct Index<'a> {
    pub storage: &'a DatasetStorage,
    pub chunking: &'a Chunking,
}

/// Returns the error for a damaged index.
pub(crate) fn damaged_index() -> Error {
    Error::damaged("the index of its chunks is damaged")
}

impl Index<'_> {
    /// Returns whether the dataset has filters, so that entries have a size and a mask.
    pub fn is_filtered(&self) -> bool {
        !self.storage.filters.is_empty()
    }

    /// Returns a chunk's number in C order, among all chunks that the dataset could ever have. An
    /// unlimited dimension counts as the slowest.
    pub fn number_of(&self, chunk: &[u64]) -> Result<u64> {
        let each = || chunk.iter().zip(&self.storage.largest_shape).zip(&self.chunking.shape);
        let slowest =
            each().find(|((_, largest), _)| **largest == u64::MAX).map_or(0, |((&at, _), _)| at);
        let step = |number: u64, ((&at, largest), &size): ((&u64, &u64), &u64)| {
            number.checked_mul(largest.div_ceil(size))?.checked_add(at)
        };
        let mut limited = each().filter(|((_, largest), _)| **largest != u64::MAX);
        limited.try_fold(slowest, step).ok_or_else(damaged_index)
    }

    /// Returns the size of an entry in the newer indexes, which all store entries alike.
    pub fn entry_size(&self, view: &FileView) -> u8 {
        view.widths().sizeof_addr
            + if self.is_filtered() { self.chunking.size_width + 4 } else { 0 }
    }

    /// Parses an entry of a newer index.
    pub fn read_entry(&self, view: &FileView, fields: &mut FieldReader) -> Result<IndexEntry> {
        let address = fields.address(view.widths().sizeof_addr)?;
        let (size, skipped) = match self.is_filtered() {
            true => (fields.number(self.chunking.size_width)?, fields.number(4)? as u32),
            false => (self.chunking.bytes, 0),
        };
        Ok(IndexEntry { address, size, skipped })
    }

    /// Encodes an entry for a newer index. Fails if the chunk's size does not fit in its field.
    pub fn entry_bytes(&self, view: &FileView, entry: IndexEntry) -> Result<Vec<u8>> {
        let mut bytes: Vec<_> = le_bytes(entry.address, view.widths().sizeof_addr).collect();
        if self.is_filtered() {
            let width = self.chunking.size_width;
            if entry.size.checked_shr(8 * u32::from(width)).is_some_and(|high| high != 0) {
                let message = "its filters have made the chunk too large for its index";
                return Err(Error::invalid(message));
            }
            bytes.extend(le_bytes(entry.size, width).chain(entry.skipped.to_le_bytes()));
        }
        Ok(bytes)
    }
}
