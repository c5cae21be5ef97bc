//! How a request ended, and the counting and logging that go with its start and its end.

use crate::error::{Error, Kind, Result};
use crate::staging::Transfer;
use crate::stats::Traffic;
use crate::storage::{Direction, Piece};

#[derive(Clone, Debug)]
pub struct Outcome {
    /// How many bytes from the start of the request, or of each of its items, were moved.
    pub done: usize,
    pub error: Option<Error>,
}

impl Outcome {
    pub const NOTHING: Self = Self { done: 0, error: None };

    pub fn into_result(self) -> Result<usize> {
        self.error.map_or(Ok(self.done), Err)
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self { done: 0, error: Some(error) }
    }
}

pub fn describe(direction: Direction, is_strided: bool, whole: Piece, file_name: &str) -> String {
    let (kind, verb) = (if is_strided { "strided " } else { "" }, direction.verb());
    format!("{kind}{verb} of {} bytes at offset {} of {file_name}", whole.size, whole.offset)
}

/// Counts a request as started, on each of its routes. [`conclude`] must follow.
pub fn begin<'a>(transfer: &Transfer, routes: impl IntoIterator<Item = &'a Traffic>) {
    routes.into_iter().for_each(|route| route.count.add(1));
    transfer.stats.queue.begin(transfer.terms.is_none());
}

pub fn conclude(transfer: &Transfer, outcome: Outcome, request: impl Fn() -> String) -> Outcome {
    transfer.stats.queue.end(transfer.terms.is_none());
    match &outcome.error {
        None => log::trace!("{} moved {}", request(), outcome.done),
        Some(error) => {
            transfer.flow().failures.add(1);
            let is_cancelled = error.kind == Kind::Cancelled;
            log::log!(if is_cancelled { log::Level::Debug } else { log::Level::Error }, "{error}");
        }
    }
    outcome
}
