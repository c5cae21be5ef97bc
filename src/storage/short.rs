//! Repeats reads and writes that come up short, and says where one has stopped for good.

use super::{Direction, Piece};
use crate::error::{Error, Kind, Result};

/// All of a piece was moved, or less.
pub type MoveResult = Result<(), ShortTransfer>;

pub struct ShortTransfer {
    pub count: usize,
    /// None at the end of the file.
    pub error: Option<Error>,
}

impl ShortTransfer {
    pub fn count_of(moved: &MoveResult, piece: Piece) -> usize {
        moved.as_ref().map_or_else(|short| short.count, |()| piece.size)
    }

    /// The same stop, seen from a piece that starts `earlier` bytes before.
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
pub fn repeat(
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
                return Err(ShortTransfer {
                    count,
                    error: (direction == Direction::Write).then(stalled),
                });
            }
            Ok(more) => count += more,
        }
    }
    Ok(())
}
