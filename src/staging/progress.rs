//! How far a transfer has come, and where it must stop.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::error::Error;
use crate::stats::RouteStats;
use crate::storage::{MoveResult, Piece, ShortTransfer};
use crate::sync::lock;

/// How far one range has come. The lowest stop wins, so the outcome is that of serial I/O.
pub(crate) struct Progress {
    moved: AtomicUsize,
    limit: AtomicU64,
    /// Why the limit is where it is. None for the end of the request, or of the file.
    cause: Mutex<Option<Error>>,
}

impl Progress {
    /// Starts a transfer that ends at the offset `end`.
    pub fn new(end: u64) -> Self {
        Self { moved: AtomicUsize::new(0), limit: AtomicU64::new(end), cause: Mutex::new(None) }
    }

    /// Counts bytes as moved.
    pub fn advance(&self, bytes: usize) {
        self.moved.fetch_add(bytes, Relaxed);
    }

    /// Returns the bytes moved so far.
    pub fn moved(&self) -> usize {
        self.moved.load(Relaxed)
    }

    /// Returns the storage offset from which on nothing is worth moving.
    pub fn limit(&self) -> u64 {
        self.limit.load(Relaxed)
    }

    /// Lowers the limit to `offset`, unless it is lower already.
    pub fn stop_at(&self, offset: u64, cause: Option<Error>) {
        let mut recorded = lock(&self.cause);
        if offset < self.limit.fetch_min(offset, Relaxed) {
            *recorded = cause;
        }
    }

    /// Gives the lowest stop an error, unless it has one.
    pub fn fail_unless_failed(&self, cause: Error) {
        lock(&self.cause).get_or_insert(cause);
    }

    /// Counts a piece's bytes, here and in `traffic`, and stops where the piece came up short.
    pub fn record(&self, traffic: &RouteStats, piece: Piece, moved: MoveResult) {
        let count = ShortTransfer::count_of(&moved, piece);
        traffic.bytes.add(count);
        self.advance(count);
        if let Err(short) = moved {
            self.stop_at(piece.offset + count as u64, short.error);
        }
    }

    /// Takes the error of the lowest stop, if that had one.
    pub fn take_cause(&self) -> Option<Error> {
        lock(&self.cause).take()
    }
}
