//! How a request ended.

use crate::error::{Error, Result};
use crate::storage::{Direction, Piece};

/// The bytes that a request or an item has moved, and its error if it failed.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// How many bytes from the start of the request, or of each of its items, were moved.
    pub done: usize,
    pub error: Option<Error>,
}

impl Outcome {
    /// A success that has moved no bytes.
    pub const NOTHING: Self = Self { done: 0, error: None };

    /// Returns the byte count, or the error if there is one.
    pub fn into_result(self) -> Result<usize> {
        self.error.map_or(Ok(self.done), Err)
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self { done: 0, error: Some(error) }
    }
}

/// Describes a read or a write of one file, for messages.
pub(crate) fn describe(
    direction: Direction,
    is_strided: bool,
    whole: Piece,
    file_name: &str,
) -> String {
    let (kind, verb) = (if is_strided { "strided " } else { "" }, direction.verb());
    format!("{kind}{verb} of {} bytes at offset {} of {file_name}", whole.size, whole.offset)
}
