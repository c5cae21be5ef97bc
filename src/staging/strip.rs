//! The unit that every kind of request is cut into.

use std::sync::Arc;

use crate::cuda::{CudaContext, cufile};
use crate::error::{Error, Result};
use crate::storage::{Piece, Storage};

/// A part of one item of a request: one row, or a few short ones.
#[derive(Clone, Copy)]
pub struct Strip {
    pub source: u32,
    pub item: u32,
    /// How many of the item's bytes come before it.
    pub position: u64,
    /// The first row.
    pub piece: Piece,
    pub rows: usize,
    /// From one row to the next in the file; at least their size, and in a write no more.
    pub pitch: usize,
    /// From one row to the next in memory.
    pub stride: isize,
    /// None for host memory.
    pub context: Option<CudaContext>,
}

impl Strip {
    /// Rows share a strip only up to this pitch. Reading through a gap costs less than a system call.
    pub const WIDEST_PITCH: usize = 2 << 10;

    /// One row, at the start of the first item.
    pub fn of(piece: Piece, context: Option<CudaContext>) -> Self {
        Self { source: 0, item: 0, position: 0, piece, rows: 1, pitch: 0, stride: 0, context }
    }

    pub fn bytes(&self) -> usize {
        self.rows * self.piece.size
    }

    /// Its length in the file, with the gaps.
    pub(super) fn extent(&self) -> usize {
        (self.rows - 1) * self.pitch + self.piece.size
    }

    /// How many of its bytes lie in the first `length` of its extent.
    pub(super) fn bytes_within(&self, length: usize) -> usize {
        match length {
            _ if length >= self.extent() => self.bytes(),
            _ if self.rows == 1 => length,
            _ => length / self.pitch * self.piece.size + (length % self.pitch).min(self.piece.size),
        }
    }

    pub(super) fn row(&self, index: usize) -> Self {
        let piece = Piece {
            offset: self.piece.offset + (index * self.pitch) as u64,
            address: self.piece.address.wrapping_add_signed(index as isize * self.stride),
            size: self.piece.size,
        };
        Self { position: self.position + (index * piece.size) as u64, piece, rows: 1, ..*self }
    }

    /// The part whose extent fits in `room`, and the rest. Rows of a strip that has several stay whole.
    pub(super) fn split(self, room: usize) -> (Option<Self>, Option<Self>) {
        if self.extent() <= room {
            (Some(self), None)
        } else if self.rows == 1 {
            let position = self.position + room as u64;
            let first = (room > 0).then(|| Self { piece: self.piece.first(room), ..self });
            (first, Some(Self { position, piece: self.piece.after(room), ..self }))
        } else {
            let rows = (room + self.pitch - self.piece.size) / self.pitch;
            let first = (rows > 0).then_some(Self { rows, ..self });
            (first, Some(Self { rows: self.rows - rows, ..self.row(rows) }))
        }
    }

    /// Its first `bytes` bytes: some whole rows, and a part of the next.
    pub(super) fn leading(self, bytes: usize) -> impl Iterator<Item = Self> + Clone {
        let rows = if bytes == self.bytes() { self.rows } else { bytes / self.piece.size };
        let rest = bytes - rows * self.piece.size;
        let partial = (rest > 0)
            .then(|| self.row(rows))
            .map(|row| Self { piece: row.piece.first(rest), ..row });
        (rows > 0 && bytes > 0).then_some(Self { rows, ..self }).into_iter().chain(partial)
    }
}

/// What a request's strips belong to. Each strip is passed once to [`Self::leave_storage`], and then
/// once to [`Self::settle`], perhaps in parts.
pub trait Items: Sync {
    fn storage(&self, source: u32) -> Result<Arc<dyn Storage>>;

    /// The handle to use, if this strip of device memory goes through cuFile.
    fn cufile(&self, strip: &Strip) -> Option<Arc<cufile::Handle>>;

    /// The position from which on nothing of the item is worth moving.
    fn limit(&self, item: u32) -> u64;

    /// The cause is None at the end of the file.
    fn stop_at(&self, item: u32, position: u64, cause: Option<Error>);

    /// These strips, of one source, have no more use for it.
    fn leave_storage(&self, strips: &[Strip]);

    /// These strips' memory is no longer touched, and `moved` of their bytes were moved.
    fn settle(&self, strips: &[Strip], moved: usize);

    /// Leaves a strip undone.
    fn give_up(&self, strip: Strip, cause: Option<Error>) {
        self.stop_at(strip.item, strip.position, cause);
        self.leave_storage(&[strip]);
        self.settle(&[strip], 0);
    }
}
