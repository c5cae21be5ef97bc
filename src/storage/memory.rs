//! Bytes in host memory, such as a decoded chunk, as a file that requests can read or write.

use std::ops::Range;
use std::sync::Arc;

use super::{Direction, Piece, Retry, Storage};
use crate::error::Result;

/// The backend for bytes in host memory. Only `Borrowed` can be written to.
pub enum MemoryStore {
    /// Bytes that the store owns.
    Owned(Vec<u8>),
    /// Bytes that their owner has lent.
    Borrowed(LentBytes),
    /// A pattern that repeats without end, such as an array's fill value.
    Repeating(Arc<[u8]>),
}

/// A range of host memory, which only [`MemoryStore::borrowed`] can make.
pub struct LentBytes(Range<usize>);

impl LentBytes {
    /// Returns the address of the first byte.
    pub fn address(&self) -> usize {
        self.0.start
    }
}

impl MemoryStore {
    /// Makes a store of the bytes at `address`.
    ///
    /// # Safety
    /// The memory stays valid, and otherwise unused, while the store is used.
    pub unsafe fn borrowed(address: usize, size: usize) -> Self {
        Self::Borrowed(LentBytes(address..address + size))
    }

    /// Returns the address and the size, or None for a repeating pattern.
    fn range(&self) -> Option<(usize, usize)> {
        match *self {
            Self::Owned(ref bytes) => Some((bytes.as_ptr() as usize, bytes.len())),
            Self::Borrowed(LentBytes(ref lent)) => Some((lent.start, lent.len())),
            Self::Repeating(_) => None,
        }
    }
}

/// Fills `bytes` with copies of `pattern`, which is not empty.
pub(crate) fn repeat_into(bytes: &mut [u8], pattern: &[u8]) {
    if pattern.iter().all(|&byte| byte == pattern[0]) {
        return bytes.fill(pattern[0]);
    }
    let mut done = pattern.len().min(bytes.len());
    bytes[..done].copy_from_slice(&pattern[..done]);
    while done < bytes.len() {
        let more = done.min(bytes.len() - done);
        bytes.copy_within(..more, done);
        done += more;
    }
}

impl Storage for MemoryStore {
    fn size(&self) -> Result<u64> {
        Ok(self.range().map_or(i64::MAX as u64, |(_, size)| size as u64))
    }

    unsafe fn transfer(&self, direction: Direction, piece: Piece, _: Retry) -> Result<usize> {
        let (start, buffer) = (piece.offset as usize, piece.address as *mut u8);
        assert!(direction == Direction::Read || matches!(self, Self::Borrowed(_)));
        if let Self::Repeating(pattern) = self {
            // SAFETY: the caller lends the piece's memory to this call.
            let bytes = unsafe { std::slice::from_raw_parts_mut(buffer, piece.size) };
            let first = &pattern[start % pattern.len()..];
            let (head, rest) = bytes.split_at_mut(first.len().min(piece.size));
            head.copy_from_slice(&first[..head.len()]);
            repeat_into(rest, pattern);
        }
        let Some((address, size)) = self.range() else { return Ok(piece.size) };
        let (stored, count) =
            ((address + start) as *mut u8, size.saturating_sub(start).min(piece.size));
        // SAFETY: the caller lends the piece's memory, and `count` stays within both ranges.
        unsafe {
            match direction {
                Direction::Read => buffer.copy_from_nonoverlapping(stored, count),
                Direction::Write => stored.copy_from_nonoverlapping(buffer, count),
            }
        }
        Ok(count)
    }

    fn is_cached(&self, _: u64) -> bool {
        true
    }
}
