//! The unit that every kind of request is cut into.

use std::sync::Arc;

use crate::cuda::{CudaContext, cufile};
use crate::error::{Error, Result};
use crate::storage::{Piece, Store};

/// A part of one item of a request: one row, or a few short ones.
#[derive(Clone, Copy)]
pub struct Segment {
    pub source: u32,
    pub item: u32,
    /// How many of the item's bytes come before it.
    pub position: u64,
    /// The first row, or the first cell of that.
    pub piece: Piece,
    pub rows: usize,
    /// From one row to the next in the file; at least their size, and in a write no more.
    pub pitch: usize,
    /// From one row to the next in memory.
    pub stride: isize,
    /// Only where there are several rows.
    pub cells: Cells,
    /// None for host memory.
    pub context: Option<CudaContext>,
}

/// The runs of bytes that each row consists of, with a pitch and a stride as rows have.
#[derive(Clone, Copy)]
pub struct Cells {
    count: usize,
    pitch: usize,
    stride: isize,
}

const UNDIVIDED: Cells = Cells { count: 1, pitch: 0, stride: 0 };

impl Segment {
    /// Rows share a segment only up to this pitch. Reading through a gap costs less than a system call.
    pub const WIDEST_PITCH: usize = 2 << 10;
    /// Each column of cells takes a pass of its own over the bounce buffer.
    pub const MOST_CELLS: usize = 16;

    /// One row, at the start of the first item.
    pub fn of(piece: Piece, context: Option<CudaContext>) -> Self {
        Self {
            source: 0,
            item: 0,
            position: 0,
            piece,
            rows: 1,
            pitch: 0,
            stride: 0,
            cells: UNDIVIDED,
            context,
        }
    }

    /// Makes this segment, which has no cells, the first of so many rows.
    pub fn repeated(self, rows: usize, pitch: usize, stride: isize) -> Self {
        let cells = Cells { count: self.rows, pitch: self.pitch, stride: self.stride };
        Self { pitch, stride, cells, ..self }.rows_at(0, rows)
    }

    pub fn bytes(&self) -> usize {
        self.rows * self.row_bytes()
    }

    fn row_bytes(&self) -> usize {
        self.cells.count * self.piece.size
    }

    /// Its length in the file, with the gaps.
    pub fn extent(&self) -> usize {
        (self.rows - 1) * self.pitch + (self.cells.count - 1) * self.cells.pitch + self.piece.size
    }

    /// How many of its bytes lie in the first `length` of its extent.
    pub fn bytes_within(&self, length: usize) -> usize {
        match length {
            _ if length >= self.extent() => self.bytes(),
            _ if self.rows == 1 => length,
            _ => {
                length / self.pitch * self.row_bytes()
                    + self.row(0).bytes_within(length % self.pitch)
            }
        }
    }

    /// Its cells, if it has any, are the rows of the result.
    pub fn row(&self, index: usize) -> Self {
        self.rows_at(index, 1)
    }

    fn rows_at(&self, first: usize, rows: usize) -> Self {
        let piece = self.piece.moved(first * self.pitch, first as isize * self.stride);
        let part = Self {
            position: self.position + (first * self.row_bytes()) as u64,
            piece,
            rows,
            ..*self
        };
        let Cells { count, pitch, stride } = self.cells;
        if rows > 1 { part } else { Self { rows: count, pitch, stride, cells: UNDIVIDED, ..part } }
    }

    pub fn column_count(&self) -> usize {
        self.cells.count
    }

    /// The same bytes, in segments without cells. Their positions mean nothing.
    fn columns(self) -> impl Iterator<Item = Self> + Clone {
        (0..self.cells.count).map(move |index| {
            let piece =
                self.piece.moved(index * self.cells.pitch, index as isize * self.cells.stride);
            Self { piece, cells: UNDIVIDED, ..self }
        })
    }

    /// Its contiguous runs, in order.
    pub fn runs(self) -> impl Iterator<Item = Self> {
        (0..self.rows)
            .map(move |row| self.row(row))
            .flat_map(|row| (0..row.rows).map(move |cell| row.row(cell)))
    }

    /// The part whose extent fits in `room`, and the rest. Rows of a segment that has several stay whole.
    pub fn split(self, room: usize) -> (Option<Self>, Option<Self>) {
        if self.extent() <= room {
            (Some(self), None)
        } else if self.rows == 1 {
            let position = self.position + room as u64;
            let first = (room > 0).then(|| Self { piece: self.piece.first(room), ..self });
            (first, Some(Self { position, piece: self.piece.after(room), ..self }))
        } else {
            let rows = (room + self.pitch - self.row(0).extent()) / self.pitch;
            ((rows > 0).then(|| self.rows_at(0, rows)), Some(self.rows_at(rows, self.rows - rows)))
        }
    }

    /// Its first `bytes` bytes, to be copied: in segments without cells, whose positions mean nothing.
    pub fn leading(self, bytes: usize) -> impl Iterator<Item = Self> + Clone {
        let mut parts = [None; 3];
        if bytes == self.bytes() {
            parts[0] = (bytes > 0).then_some(self);
        } else {
            // Whole rows, then whole cells of the next row, then a part of the next cell.
            let (size, row_bytes) = (self.piece.size, self.row_bytes());
            let (rows, cells, rest) = (bytes / row_bytes, bytes % row_bytes / size, bytes % size);
            let (row, cell) = (self.row(rows), self.row(rows).row(cells));
            parts[0] = (rows > 0).then(|| self.rows_at(0, rows));
            parts[1] = (cells > 0).then(|| row.rows_at(0, cells));
            parts[2] = (rest > 0).then(|| Self { piece: cell.piece.first(rest), ..cell });
        }
        parts.into_iter().flatten().flat_map(Self::columns)
    }
}

/// What a request's segments belong to. Each segment is passed once to [`Self::leave_storage`], and then
/// once to [`Self::settle`], perhaps in parts.
pub trait SegmentOwner: Sync {
    fn storage(&self, source: u32) -> Result<Arc<Store>>;

    /// The handle to use, if this segment of device memory goes through cuFile.
    fn cufile(&self, segment: &Segment) -> Option<Arc<cufile::Handle>>;

    /// The position from which on nothing of the item is worth moving.
    fn limit(&self, item: u32) -> u64;

    /// The cause is None at the end of the file.
    fn stop_at(&self, item: u32, position: u64, cause: Option<Error>);

    /// These segments, of one source, have no more use for it.
    fn leave_storage(&self, segments: &[Segment]);

    /// These segments' memory is no longer touched, and `moved` of their bytes were moved.
    fn settle(&self, segments: &[Segment], moved: usize);

    /// Leaves a segment undone.
    fn give_up(&self, segment: Segment, cause: Option<Error>) {
        self.stop_at(segment.item, segment.position, cause);
        self.leave_storage(&[segment]);
        self.settle(&[segment], 0);
    }
}
