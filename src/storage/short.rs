//! Repeats reads and writes that come up short, and reports where one finally stopped.

use super::{Direction, Piece};
use crate::error::{Error, Kind, Result};

/// The outcome of moving a piece: `Ok` if every byte was moved.
pub(crate) type MoveResult = Result<(), ShortTransfer>;

/// A transfer that stopped after `count` bytes, before the end of its piece.
pub(crate) struct ShortTransfer {
    pub count: usize,
    /// None if a read reached the end of the file.
    pub error: Option<Error>,
}

impl ShortTransfer {
    /// Returns how many bytes of `piece` were moved.
    pub fn count_of(moved: &MoveResult, piece: Piece) -> usize {
        moved.as_ref().map_or_else(|short| short.count, |()| piece.size)
    }

    /// Returns the same stop, counted from a piece that starts `earlier` bytes before.
    pub fn after(self, earlier: usize) -> Self {
        Self { count: earlier + self.count, ..self }
    }
}

impl From<Error> for ShortTransfer {
    fn from(error: Error) -> Self {
        Self { count: 0, error: Some(error) }
    }
}

/// Repeats an attempt that may be short until all of `piece` is moved.
pub(crate) fn transfer_fully(
    direction: Direction,
    piece: Piece,
    mut attempt: impl FnMut(Piece) -> Result<usize>,
) -> MoveResult {
    let mut count = 0;
    while count < piece.size {
        match attempt(piece.after(count)) {
            Err(error) if error.is_errno(libc::EINTR) => {}
            Err(error) => return Err(ShortTransfer { count, error: Some(error) }),
            Ok(0) => {
                let stalled = || Error::new(Kind::Io, "the file accepts no more bytes");
                let error = (direction == Direction::Write).then(stalled);
                return Err(ShortTransfer { count, error });
            }
            Ok(more) => count += more,
        }
    }
    Ok(())
}
