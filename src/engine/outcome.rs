//! How a request ended, and the counting and logging that go with its start and its end.

use crate::error::{Error, Kind, Result};
use crate::staging::{Progress, Transfer};
use crate::storage::{Direction, Piece};

#[derive(Clone, Debug)]
pub struct Outcome {
    /// How many bytes from the start of the request were moved.
    pub done: usize,
    pub error: Option<Error>,
}

impl Outcome {
    pub fn into_result(self) -> Result<usize> {
        self.error.map_or(Ok(self.done), Err)
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self { done: 0, error: Some(error) }
    }
}

pub fn describe(direction: Direction, whole: Piece, file_name: &str) -> String {
    format!(
        "{} of {} bytes at offset {} of {file_name}",
        direction.verb(),
        whole.size,
        whole.offset
    )
}

/// Counts a request as started. [`conclude`] must follow.
pub fn begin(transfer: &Transfer) {
    transfer.traffic().count.add(1);
    transfer.stats.queue.rise(1);
}

/// Ends a transfer that no thread is running any more.
pub fn conclude(
    transfer: &Transfer,
    progress: &Progress,
    whole: Piece,
    file_name: &str,
) -> Outcome {
    transfer.finish(progress);
    transfer.stats.queue.fall(1);
    let done = (progress.limit() - whole.offset) as usize;
    let request = || describe(transfer.direction, whole, file_name);
    let Some(cause) = progress.take_cause() else {
        log::trace!("{} moved {done}", request());
        return Outcome { done, error: None };
    };
    transfer.flow().failures.add(1);
    let error = cause.during(format!("{} stopped after {done} bytes", request()));
    let level = if error.kind == Kind::Cancelled { log::Level::Debug } else { log::Level::Error };
    log::log!(level, "{error}");
    Outcome { done, error: Some(error) }
}
