//! Finding and entering chunks in each kind of index that HDF5 has.

mod arrays;
mod btree1;
mod btree2;

use rust_hdf5::format::UNDEF_ADDR;

use super::bytes::{Fields, field};
use super::file::Image;
use super::metadata::{Chunking, IndexKind, Storage};
use crate::error::{Error, Result};

/// Where one chunk is stored.
#[derive(Clone, Copy, PartialEq)]
pub struct Entry {
    pub address: u64,
    pub size: u64,
    /// A bit for each filter that was left out.
    pub skipped: u32,
}

/// The index of one chunked dataset.
pub struct Index<'a> {
    pub storage: &'a Storage,
    pub chunking: &'a Chunking,
}

fn damaged() -> Error {
    Error::damaged("the index of its chunks is damaged")
}

impl Index<'_> {
    fn is_filtered(&self) -> bool {
        !self.storage.filters.is_empty()
    }

    /// Looks a chunk up by its place in the grid. None if it has never been written.
    pub fn find(&self, image: &mut Image, chunk: &[u64]) -> Result<Option<Entry>> {
        let &Chunking { address, bytes, .. } = self.chunking;
        if address == UNDEF_ADDR {
            return Ok(None);
        }
        let found = match &self.chunking.index {
            IndexKind::BTree1 => btree1::find(self, image, chunk)?,
            IndexKind::BTree2(_) => btree2::find(self, image, chunk)?,
            IndexKind::FixedArray { .. } | IndexKind::ExtensibleArray(_) => {
                arrays::find(self, image, chunk)?
            }
            IndexKind::Single(filtered) => {
                let (size, skipped) = filtered.unwrap_or((bytes, 0));
                Some(Entry { address, size, skipped })
            }
            IndexKind::Implicit => {
                let offset = self
                    .number_of(chunk)?
                    .checked_mul(bytes)
                    .and_then(|it| it.checked_add(address));
                Some(Entry { address: offset.ok_or_else(damaged)?, size: bytes, skipped: 0 })
            }
        };
        Ok(found.filter(|entry| entry.address != UNDEF_ADDR))
    }

    /// Enters a chunk, in place of its earlier version if it has one.
    pub fn insert(&self, image: &mut Image, chunk: &[u64], entry: Entry) -> Result<()> {
        match &self.chunking.index {
            IndexKind::BTree1 => btree1::insert(self, image, chunk, entry),
            IndexKind::BTree2(sizes) => btree2::insert(self, image, sizes, chunk, entry),
            IndexKind::FixedArray { .. } | IndexKind::ExtensibleArray(_) => {
                arrays::insert(self, image, chunk, entry)
            }
            IndexKind::Single(None) => self.storage.set_address(image, &[], entry.address),
            IndexKind::Single(Some(_)) => {
                let before: Vec<_> = field(entry.size, image.widths().sizeof_size)
                    .chain(entry.skipped.to_le_bytes())
                    .collect();
                self.storage.set_address(image, &before, entry.address)
            }
            // All of its chunks are made with the dataset.
            IndexKind::Implicit => Err(damaged()),
        }
    }

    /// A chunk's number in C order, among all that the dataset could ever have. An unlimited dimension
    /// counts as the slowest.
    fn number_of(&self, chunk: &[u64]) -> Result<u64> {
        let each = || chunk.iter().zip(&self.storage.largest_shape).zip(&self.chunking.shape);
        let slowest =
            each().find(|((_, largest), _)| **largest == u64::MAX).map_or(0, |((&at, _), _)| at);
        let step = |number: u64, ((&at, largest), &size): ((&u64, &u64), &u64)| {
            number.checked_mul(largest.div_ceil(size))?.checked_add(at)
        };
        each()
            .filter(|((_, largest), _)| **largest != u64::MAX)
            .try_fold(slowest, step)
            .ok_or_else(damaged)
    }

    /// The size of an entry in the newer indexes, which all store it in one way.
    fn entry_size(&self, image: &Image) -> u8 {
        image.widths().sizeof_addr
            + if self.is_filtered() { self.chunking.size_width + 4 } else { 0 }
    }

    fn read_entry(&self, image: &Image, fields: &mut Fields) -> Result<Entry> {
        let address = fields.address(image.widths().sizeof_addr)?;
        Ok(match self.is_filtered() {
            true => Entry {
                address,
                size: fields.number(self.chunking.size_width)?,
                skipped: fields.number(4)? as u32,
            },
            false => Entry { address, size: self.chunking.bytes, skipped: 0 },
        })
    }

    fn entry_bytes(&self, image: &Image, entry: Entry) -> Result<Vec<u8>> {
        let mut bytes: Vec<_> = field(entry.address, image.widths().sizeof_addr).collect();
        if self.is_filtered() {
            if entry
                .size
                .checked_shr(8 * u32::from(self.chunking.size_width))
                .is_some_and(|high| high != 0)
            {
                return Err(Error::invalid(
                    "its filters have made the chunk too large for its index",
                ));
            }
            bytes.extend(
                field(entry.size, self.chunking.size_width).chain(entry.skipped.to_le_bytes()),
            );
        }
        Ok(bytes)
    }
}
