//! Bytes in host memory, such as a decoded chunk, as a file that requests can read or write.

use super::remote::RetryControl;
use super::{Direction, Piece, Storage};
use crate::error::Result;

pub enum Memory {
    Owned(Vec<u8>),
    /// Its maker keeps the range alive, and leaves it alone, for as long as requests use it.
    Lent {
        address: usize,
        size: usize,
    },
    /// Without an end.
    Repeating([u8; 16]),
}

impl Memory {
    /// None if it repeats.
    fn range(&self) -> Option<(usize, usize)> {
        match *self {
            Self::Owned(ref bytes) => Some((bytes.as_ptr() as usize, bytes.len())),
            Self::Lent { address, size } => Some((address, size)),
            Self::Repeating(_) => None,
        }
    }
}

/// Fills `bytes` with the pattern, again and again.
pub fn repeat_into(bytes: &mut [u8], pattern: [u8; 16]) {
    let (whole, rest) = bytes.as_chunks_mut();
    whole.fill(pattern);
    rest.copy_from_slice(&pattern[..rest.len()]);
}

impl Storage for Memory {
    fn size(&self) -> Result<u64> {
        Ok(self.range().map_or(i64::MAX as u64, |(_, size)| size as u64))
    }

    unsafe fn transfer(
        &self,
        direction: Direction,
        piece: Piece,
        _: Option<&RetryControl>,
    ) -> Result<usize> {
        let (start, theirs) = (piece.offset as usize, piece.address as *mut u8);
        assert!(direction == Direction::Read || matches!(self, Self::Lent { .. }));
        if let Self::Repeating(mut pattern) = *self {
            pattern.rotate_left(start % 16);
            // SAFETY: the caller's promise.
            repeat_into(unsafe { std::slice::from_raw_parts_mut(theirs, piece.size) }, pattern);
        }
        let Some((address, size)) = self.range() else { return Ok(piece.size) };
        let (ours, count) =
            ((address + start) as *mut u8, size.saturating_sub(start).min(piece.size));
        // SAFETY: the caller's promise, and `count` stays within the range.
        unsafe {
            match direction {
                Direction::Read => theirs.copy_from_nonoverlapping(ours, count),
                Direction::Write => ours.copy_from_nonoverlapping(theirs, count),
            }
        }
        Ok(count)
    }

    fn is_cached(&self, _: u64) -> bool {
        true
    }
}
