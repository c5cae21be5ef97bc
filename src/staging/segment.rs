//! The unit that every kind of request is cut into.

use std::sync::Arc;

use crate::cuda::{CudaContext, cufile};
use crate::error::{Error, Result};
use crate::storage::{Piece, Store};

/// A part of one item of a request: one row, or a few short ones.
#[derive(Clone, Copy)]
pub struct Segment {
    /// The number of the segment's file, which the owner has chosen.
    pub source: u32,
    pub item: u32,
    /// How many of the item's bytes come before the segment.
    pub position: u64,
    /// The first contiguous run of bytes.
    pub piece: Piece,
    pub rows: usize,
    /// The distance between rows in the file: at least their size, and in a write no more.
    pub pitch: usize,
    /// The distance between rows in memory.
    pub stride: isize,
    /// How each row is divided. Only a segment with several rows has more than one cell.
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
    /// The widest pitch of rows in one segment. Reading through such a gap is cheaper than a call.
    pub const MAX_PITCH: usize = 2 << 10;
    /// Each column of cells takes a pass of its own over the bounce buffer.
    pub const MAX_CELLS: usize = 16;

    /// Returns a segment of one row, at the start of the first item.
    pub fn of(piece: Piece, context: Option<CudaContext>) -> Self {
        let (source, item, position) = (0, 0, 0);
        Self {
            source,
            item,
            position,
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

    /// Returns the segment's bytes, without the gaps.
    pub fn bytes(&self) -> usize {
        self.rows * self.row_bytes()
    }

    fn row_bytes(&self) -> usize {
        self.cells.count * self.piece.size
    }

    /// Returns the segment's length in the file, with the gaps.
    pub fn extent(&self) -> usize {
        (self.rows - 1) * self.pitch + (self.cells.count - 1) * self.cells.pitch + self.piece.size
    }

    /// Returns how many of the segment's bytes lie in the first `length` of its extent.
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

    /// Returns one row. The row's cells, if it has any, are the rows of the result.
    pub fn row(&self, index: usize) -> Self {
        self.rows_at(index, 1)
    }

    fn rows_at(&self, first: usize, rows: usize) -> Self {
        let piece = self.piece.moved(first * self.pitch, first as isize * self.stride);
        let position = self.position + (first * self.row_bytes()) as u64;
        let part = Self { position, piece, rows, ..*self };
        let Cells { count, pitch, stride } = self.cells;
        if rows > 1 { part } else { Self { rows: count, pitch, stride, cells: UNDIVIDED, ..part } }
    }

    /// Returns the number of cells in each row.
    pub fn column_count(&self) -> usize {
        self.cells.count
    }

    /// Returns the same bytes as segments without cells, whose positions mean nothing.
    fn columns(self) -> impl Iterator<Item = Self> + Clone {
        (0..self.cells.count).map(move |index| {
            let piece =
                self.piece.moved(index * self.cells.pitch, index as isize * self.cells.stride);
            Self { piece, cells: UNDIVIDED, ..self }
        })
    }

    /// Returns the segment's contiguous runs, in order.
    pub fn runs(self) -> impl Iterator<Item = Self> {
        let rows = (0..self.rows).map(move |row| self.row(row));
        rows.flat_map(|row| (0..row.rows).map(move |cell| row.row(cell)))
    }

    /// Returns the part whose extent fits in `room`, and the rest. Only a single row is ever cut.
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

    /// Returns the first `bytes` bytes as segments without cells, whose positions mean nothing.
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

/// The request that segments belong to. Each segment is passed once to [`Self::release_storage`], and
/// then once to [`Self::finish_segments`], perhaps in parts.
pub trait SegmentOwner: Sync {
    /// Returns the file that segments name as `source`.
    fn storage(&self, source: u32) -> Result<Arc<Store>>;

    /// Returns the file's handle, if this segment of device memory goes through cuFile.
    fn cufile(&self, _segment: &Segment) -> Option<Arc<cufile::CuFileHandle>> {
        None
    }

    /// Returns the position from which on nothing of the item is worth moving.
    fn limit(&self, item: u32) -> u64;

    /// Notes that an item stops at `position`. The cause is None at the end of the file.
    fn stop_at(&self, item: u32, position: u64, cause: Option<Error>);

    /// Notes that these segments, which all have one source, no longer need their file.
    fn release_storage(&self, _segments: &[Segment]) {}

    /// Notes that these segments' memory is no longer touched, and how many bytes were moved.
    fn finish_segments(&self, _segments: &[Segment], _moved: usize) {}

    /// Leaves a segment undone.
    fn skip_segment(&self, segment: Segment, cause: Option<Error>) {
        self.stop_at(segment.item, segment.position, cause);
        self.release_storage(&[segment]);
        self.finish_segments(&[segment], 0);
    }
}
