//! Reads the header at the start of a file, and holds what a parser finds in it.

use crate::array::codec::Dtype;
use crate::array::description::Shape;
use crate::array::format::driver::normalize_name;
use crate::array::json::{Attributes, MAX_BYTES, too_long};
use crate::compute::ScalarBytes;
use crate::error::{Error, Result};
use crate::storage::Store;

/// A cursor in a file's first bytes, which fetches more as they are needed.
pub(crate) struct Header<'a> {
    store: &'a Store,
    pub file_size: u64,
    bytes: Vec<u8>,
    /// How many bytes have been taken.
    pub position: usize,
}

impl<'a> Header<'a> {
    /// Reads as much as most headers have.
    pub fn read(store: &'a Store) -> Result<Self> {
        // A request to a server costs far more than its bytes.
        let mut bytes = vec![0; if store.remote().is_some() { 128 << 10 } else { 4 << 10 }];
        let count = store.read_into(0, &mut bytes, None)?;
        bytes.truncate(count);
        Ok(Self { store, file_size: store.size()?, bytes, position: 0 })
    }

    /// Returns the bytes that have been read so far.
    pub fn start(&self) -> &[u8] {
        &self.bytes
    }

    /// Returns the next bytes. Fails, before it reads them, if they cannot be part of a header.
    pub fn take(&mut self, size: u64) -> Result<&[u8]> {
        let truncated = || Error::damaged("its header runs past the end of the file");
        let (start, end) = (self.position, (self.position as u64).saturating_add(size));
        if end > self.file_size {
            return Err(truncated());
        } else if end > MAX_BYTES as u64 {
            return Err(too_long());
        }
        self.position = end as usize;
        let known = self.bytes.len();
        if self.position > known {
            self.bytes.resize(self.position.max(2 * known).min(self.file_size as usize), 0);
            let count = self.store.read_into(known as u64, &mut self.bytes[known..], None)?;
            self.bytes.truncate(known + count);
        }
        self.bytes.get(start..self.position).ok_or_else(truncated)
    }

    /// Takes an unsigned number of `size` bytes whose highest byte comes first.
    pub fn big_endian(&mut self, size: u64) -> Result<u64> {
        Ok(self.take(size)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Takes an unsigned number of `size` bytes whose lowest byte comes first.
    pub fn little_endian(&mut self, size: u64) -> Result<u64> {
        Ok(self.big_endian(size)?.swap_bytes() >> (64 - 8 * size))
    }
}

/// What a parser has found in a file. Only the wanted array is described, so an open costs little
/// for each of the others, and cannot fail because of them.
#[derive(Default)]
pub(crate) struct Contents<'a> {
    pub wanted: &'a str,
    pub attributes: Attributes,
    pub names: Vec<String>,
    pub array: Option<StoredArray>,
}

impl Contents<'_> {
    /// Lists an array, and calls `describe` if it is the wanted one.
    pub fn add(
        &mut self,
        name: String,
        describe: impl FnOnce() -> Result<StoredArray>,
    ) -> Result<()> {
        let is_wanted =
            !self.wanted.is_empty() && normalize_name(&name).is_ok_and(|it| it == self.wanted);
        if is_wanted && self.array.replace(describe()?).is_some() {
            return Err(Error::invalid(
                "several arrays have this name, or differ from it only in slashes",
            ));
        }
        self.names.push(name);
        Ok(())
    }
}

/// One array, as a header describes it.
pub(crate) struct StoredArray {
    pub dtype: Dtype,
    pub shape: Shape,
    /// Where the first element is in the file.
    pub offset: u64,
    pub order: ElementOrder,
    pub fill: ScalarBytes,
    pub dimension_names: Vec<String>,
    pub attributes: Attributes,
}

/// How an array's elements follow each other in its file.
#[derive(Clone, Copy)]
pub(crate) enum ElementOrder {
    C,
    Fortran,
    /// Each index of the first dimension is in C order, and starts this many bytes after the last.
    Records(u64),
}

impl StoredArray {
    /// Describes an array in C order that has no fill value, names or attributes.
    pub fn plain(dtype: Dtype, shape: Shape, offset: u64) -> Self {
        let (fill, attributes) = Default::default();
        let dimension_names = vec![String::new(); shape.len()];
        Self { dtype, shape, offset, order: ElementOrder::C, fill, dimension_names, attributes }
    }
}
