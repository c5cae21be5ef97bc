//! Checks a request's range, buffer and open mode.

use crate::cuda::{Location, Locator};
use crate::error::{Error, Result};
use crate::storage::{Direction, OpenMode, Piece};

/// The offset at which the longest possible file ends.
const MAX_OFFSET: u64 = i64::MAX as u64;

/// Fails if the range ends past the largest file offset.
pub(crate) fn check_range(offset: u64, size: u64) -> Result<()> {
    match offset.checked_add(size) {
        Some(..=MAX_OFFSET) => Ok(()),
        _ => Err(Error::invalid("the range ends past the largest file offset, 2^63 - 1")),
    }
}

/// Fails if the mode is for reading only.
pub(crate) fn require_writable(mode: OpenMode) -> Result<()> {
    match mode.writes() {
        true => Ok(()),
        false => Err(Error::invalid("the file is open for reading only")
            .with_remedy("open it with mode r+ or w")),
    }
}

/// Fails for a write to a file in append mode. Only plain writes can append.
pub(crate) fn refuse_appending(direction: Direction, mode: OpenMode) -> Result<()> {
    match direction == Direction::Write && mode.appends() {
        true => Err(Error::invalid("batched, strided and stream-ordered writes cannot append")
            .with_remedy("open the file with mode r+, and give offsets")),
        false => Ok(()),
    }
}

/// Fails if the mode does not allow the direction.
#[inline]
pub(crate) fn check_access(direction: Direction, mode: OpenMode) -> Result<()> {
    match direction {
        Direction::Write => require_writable(mode),
        Direction::Read if mode.reads() => Ok(()),
        Direction::Read => {
            Err(Error::invalid("the file is open for writing only")
                .with_remedy("add + to its mode"))
        }
    }
}

/// Checks a range and its buffer, and returns what kind of memory the buffer is.
#[inline(always)]
pub(crate) fn locate(
    locator: &mut Locator,
    direction: Direction,
    mode: OpenMode,
    whole: Piece,
) -> Result<Location> {
    check_range(whole.offset, whole.size as u64)?;
    check_access(direction, mode)?;
    if whole.size == 0 {
        Ok(Location::PAGEABLE)
    } else if whole.address == 0 {
        Err(Error::invalid("the buffer is NULL"))
    } else if whole.address.checked_add(whole.size).is_none() {
        Err(Error::invalid("the buffer runs past the end of the address space"))
    } else {
        locator.find(whole.address, whole.size)
    }
}
