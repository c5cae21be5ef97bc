//! Laying out segments in one bounce buffer, and merging those that are neighbours in their file.

use std::cell::Cell;
use std::ops::Range;

use super::convert::StridedPointer;
use super::segment::{Segment, SegmentOwner};
use super::transfer::{DirectIo, Transfer};
use crate::cuda::{Conversion, CudaContext, Tile, TileTable};
use crate::error::{Cause, Error, Result};
use crate::process::{page_offset, page_size};
use crate::storage::{Direction, Piece};

/// From this size on, a segment is worth a copy of its own.
const LARGE: usize = 256 << 10;

/// The segments that lie in one bounce buffer, and the I/O calls that move them.
#[derive(Default)]
pub(crate) struct Pack {
    buffer: Range<usize>,
    pub segments: Vec<Segment>,
    /// For each segment, the number of leading bytes that are still valid.
    pub valid: Vec<usize>,
    pub spans: Vec<IoSpan>,
    /// The context of all the segments that are in device memory.
    pub context: Option<CudaContext>,
    /// Whether the pack has one segment, which may fill the buffer and leave no room for a table.
    pub has_one_segment: bool,
    /// Whether a paired write has stored the pack already.
    pub is_stored: bool,
    /// The most tiles that the segments can make. Their table lies at the buffer's end.
    tiles: usize,
    /// Whether a kernel has been told to convert the device segments.
    has_table: Cell<bool>,
}

/// What one I/O call moves. The span lies in the buffer as it does in the file, with any gaps.
#[derive(Clone)]
pub(crate) struct IoSpan {
    pub segments: Range<usize>,
    pub staged: Piece,
    /// Whether host memory has the span's layout too, so that I/O can do without the buffer.
    pub matches_memory: bool,
    /// Whether the span may use direct I/O. The buffer then holds the whole pages around it.
    pub is_direct: bool,
}

impl IoSpan {
    fn end(&self) -> usize {
        let end = self.staged.address + self.staged.size;
        if self.is_direct { end.next_multiple_of(page_size()) } else { end }
    }

    fn distance_to(&self, segment: &Segment) -> usize {
        (segment.piece.offset - self.staged.offset) as usize
    }

    /// Returns how many of a segment's bytes lie in the span's first `length`.
    pub fn bytes_within(&self, segment: &Segment, length: usize) -> usize {
        segment.bytes_within(length.saturating_sub(self.distance_to(segment)))
    }

    /// Returns where one of the span's segments is in the buffer.
    pub fn place(&self, segment: &Segment) -> Piece {
        self.staged.after(self.distance_to(segment)).first(segment.extent())
    }
}

impl Pack {
    /// Makes an empty pack for the buffer at these addresses.
    pub fn new(buffer: Range<usize>) -> Self {
        Self { buffer, ..Self::default() }
    }

    /// Adds as much of the segment as fits, and returns the rest. An empty pack always takes some.
    pub fn add(
        &mut self,
        transfer: &Transfer,
        segment: Segment,
        may_go_alone: bool,
    ) -> Option<Segment> {
        let is_large = segment.rows == 1 && segment.bytes() >= LARGE.min(self.buffer.len() / 2);
        let goes_alone = may_go_alone && is_large && transfer.conversion.is_none();
        let is_foreign =
            self.context.zip(segment.context).is_some_and(|(ours, other)| ours != other);
        if self.has_one_segment || is_foreign || (goes_alone && !self.segments.is_empty()) {
            return Some(segment);
        }
        // A short row may cross a page boundary, and the table needs a page of its own.
        let is_direct = transfer.direct != DirectIo::Never
            && (goes_alone || self.buffer.len() >= 3 * page_size());
        let joined = self.spans.last().filter(|span| self.can_join(transfer, span, &segment));
        let (joins, start) = match joined {
            Some(span) => (true, span.staged.address + span.distance_to(&segment)),
            None => {
                self.close(transfer);
                let floor = self.end_before(self.spans.len());
                (false, start_after(floor, &segment, is_direct || goes_alone))
            }
        };

        let tiles = self.tiles.max(header_tiles(transfer))
            + if goes_alone { 0 } else { max_tiles(&segment, self.buffer.len()) };
        let mut limit = self.buffer.end.saturating_sub(tiles * size_of::<Tile>());
        if is_direct {
            limit -= limit % page_size();
        }
        if tiles > TileTable::MAX_TILES || limit < start.max(self.end_before(self.spans.len())) {
            return Some(segment);
        }
        let room = (limit - start) & !(transfer.unit() - 1);
        let (Some(first), rest) = segment.split(room) else { return Some(segment) };
        (self.tiles, self.has_one_segment) = (tiles, goes_alone);
        self.push(first, joins, start, is_direct);
        rest
    }

    fn push(&mut self, segment: Segment, joins: bool, start: usize, is_direct: bool) {
        if !joins {
            let (segments, staged) =
                (self.segments.len()..self.segments.len(), segment.piece.at(start).first(0));
            self.spans.push(IoSpan { segments, staged, matches_memory: true, is_direct });
        }
        let matches_memory =
            self.spans.last().is_some_and(|span| self.still_matches(span, &segment));
        let span = self.spans.last_mut().expect("there is one by now");
        span.matches_memory = matches_memory;
        span.staged.size = span.staged.size.max(start - span.staged.address + segment.extent());
        span.segments.end += 1;
        self.context = self.context.or(segment.context);
        self.valid.push(segment.bytes());
        self.segments.push(segment);
    }

    /// Returns whether `span` would still match host memory with `segment` at its end.
    fn still_matches(&self, span: &IoSpan, segment: &Segment) -> bool {
        let continues = |first: &Segment| {
            segment.piece.offset == span.staged.end()
                && segment.piece.address == first.piece.address + span.staged.size
        };
        span.matches_memory
            && segment.rows == 1
            && segment.context.is_none()
            && self.segments[span.segments.clone()].first().is_none_or(continues)
    }

    /// Returns whether the segment should share the span's I/O call.
    fn can_join(&self, transfer: &Transfer, span: &IoSpan, segment: &Segment) -> bool {
        // Copying this much on the host costs more than a system call.
        const WORTH_A_CALL: usize = 16 << 10;
        // A request to a server costs more than any copy, and as much as a far wider gap.
        let is_remote = transfer.retry.is_some();
        let widest_gap = match is_remote {
            true => (8 * segment.extent().min(16 << 10)).max(32 << 10),
            false => Segment::MAX_PITCH,
        };
        // A write must leave a gap alone, since someone else may own it.
        let neighbours = match transfer.direction {
            Direction::Read => span.staged.offset..=span.staged.end() + widest_gap as u64,
            Direction::Write => span.staged.end()..=span.staged.end(),
        };
        let costs_a_copy = (span.matches_memory && span.staged.size >= WORTH_A_CALL)
            || (segment.context.is_none() && segment.piece.size >= WORTH_A_CALL);
        segment.source == self.segments[span.segments.start].source
            && neighbours.contains(&segment.piece.offset)
            && span.distance_to(segment) & (transfer.unit() - 1) == 0
            && segment.bytes().min(span.staged.size) > 0
            && (!costs_a_copy || is_remote || span.is_direct || self.still_matches(span, segment))
    }

    /// Ends the last span. A span that is too short for direct I/O gives up its padding.
    pub fn close(&mut self, transfer: &Transfer) {
        let floor = self.end_before(self.spans.len().saturating_sub(1));
        if let Some(span) = self.spans.last_mut()
            && span.is_direct
            && span.staged.size < transfer.min_direct_size
        {
            span.is_direct = false;
            let start = start_after(floor, &self.segments[span.segments.start], false);
            span.staged.address = span.staged.address.min(start);
        }
    }

    fn end_before(&self, span: usize) -> usize {
        span.checked_sub(1).map_or(self.buffer.start, |previous| self.spans[previous].end())
    }

    /// Returns the valid parts of the segments in device memory, each with its place in the buffer.
    pub fn device_segments(&self) -> impl Iterator<Item = (Segment, Piece)> {
        self.spans.iter().flat_map(move |span| {
            let on_device =
                span.segments.clone().filter(|&index| self.segments[index].context.is_some());
            let parts = on_device.flat_map(|index| self.segments[index].leading(self.valid[index]));
            parts.map(|part| (part, span.place(&part)))
        })
    }

    /// Returns each row of one of the [`Self::device_segments`], with its place in the buffer.
    pub fn rows_of((segment, staged): (Segment, Piece)) -> impl Iterator<Item = (Piece, Piece)> {
        (0..segment.rows)
            .map(move |index| (segment.row(index).piece, staged.after(index * segment.pitch)))
    }

    /// Returns the valid bytes of the segments in device memory.
    pub fn device_bytes(&self) -> usize {
        let segments = self.segments.iter().zip(&self.valid);
        segments.filter(|(segment, _)| segment.context.is_some()).map(|(_, valid)| valid).sum()
    }

    /// Fails one segment, and stops its item there.
    pub fn fail(&mut self, index: usize, owner: &dyn SegmentOwner, error: &Error) {
        self.valid[index] = 0;
        let segment = &self.segments[index];
        owner.stop_at(segment.item, segment.position, Some(error.clone()));
    }

    /// Fails the segments in device memory, after their copy has failed.
    pub fn fail_device_segments(&mut self, owner: &dyn SegmentOwner, error: &Error) {
        for index in 0..self.segments.len() {
            if self.segments[index].context.is_some() && self.valid[index] > 0 {
                self.fail(index, owner, error);
            }
        }
    }

    /// Writes the table of tiles for a kernel that sees the buffer at `mapped`, and counts a copy.
    pub fn write_table(&self, transfer: &Transfer, mapped: usize) -> TileTable {
        let room = self.tiles - header_tiles(transfer);
        let start = self.buffer.end - room * size_of::<Tile>();
        if let Some(conversion) = transfer.conversion {
            // SAFETY: the table's header is a part of the buffer that no span uses.
            unsafe { self.conversion_address(transfer).write(conversion) };
            self.has_table.set(true);
        }
        let unscaled = |scaled| transfer.conversion.map_or(scaled, |it| it.unscaled(scaled));
        let seen = |address: usize| address - self.buffer.start + mapped;
        let mut count = 0;
        // A `for` loop over these nested iterators takes nearly twice as long.
        self.device_segments().for_each(|(part, staged)| {
            let mut rest = Some(part);
            while let Some((Some(segment), more)) = rest.map(|rest| rest.split(Tile::MAX_SIZE)) {
                let Segment { piece: Piece { offset, address, size }, rows, .. } = segment;
                let (pitch, stride) =
                    if rows == 1 { (size, 0) } else { (segment.pitch, segment.stride) };
                let staged = seen(staged.address + (offset - staged.offset) as usize);
                let (size, pitch, rows) = (size as u16, pitch as u16, rows as u16);
                let (address, stride) = (unscaled(address as isize) as usize, unscaled(stride));
                assert!(count < room, "the table has room");
                let tile = Tile { address, stride, staged, size, pitch, rows };
                // SAFETY: the table is a part of the buffer that no span uses.
                unsafe { (start as *mut Tile).add(count).write(tile) };
                (count, rest) = (count + 1, more);
            }
        });
        transfer.direction_stats().copies.add(self.device_bytes());
        let to_device = transfer.direction == Direction::Read;
        let converts = transfer.conversion.is_some();
        TileTable { address: seen(start), count, to_device, converts }
    }

    /// Returns the address of the [`Conversion`] in the table's header.
    fn conversion_address(&self, transfer: &Transfer) -> *mut Conversion {
        let table = self.buffer.end - (self.tiles - header_tiles(transfer)) * size_of::<Tile>();
        (table - size_of::<Conversion>()) as _
    }

    /// Converts the device segments on the CPU, and gives `deliver` each row and its device
    /// address.
    pub fn convert_on_host(
        &self,
        conversion: &Conversion,
        mut deliver: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut converted = Vec::new();
        for (segment, staged) in self.device_segments() {
            for row in 0..segment.rows {
                let Piece { address, size, .. } = segment.row(row).piece;
                let target = conversion.unscaled(address as isize) as usize;
                converted.resize(conversion.unscaled(size as isize) as usize, 0);
                let pointer = |address| StridedPointer { address, stride: 0 };
                let from = staged.address + row * segment.pitch;
                let to = converted.as_mut_ptr() as usize;
                // SAFETY: the row lies in the buffer, and `converted` has room for its numbers.
                let done = unsafe { conversion.apply_to_runs(pointer(from), pointer(to), 1, size) };
                done.map_err(|error| match error.cause {
                    Cause::Overflow(here) => error.with_cause(Cause::Overflow(here - to + target)),
                    _ => error,
                })?;
                deliver(target, &converted)?;
            }
        }
        Ok(())
    }

    /// Fails if the kernel that has converted the pack met a number that does not fit.
    pub fn check_conversion(&self, transfer: &Transfer) -> Result<()> {
        let checked = transfer.conversion.filter(|it| it.checks && self.has_table.get());
        let Some(conversion) = checked else { return Ok(()) };
        let in_buffer = self.conversion_address(transfer);
        // SAFETY: `write_table` has put a conversion there.
        let has_overflowed = unsafe { (&raw const (*in_buffer).has_overflowed).read_volatile() };
        if has_overflowed { self.convert_on_host(&conversion, |_, _| Ok(())) } else { Ok(()) }
    }
}

/// Returns the room, in tiles, that a conversion takes in front of the table.
fn header_tiles(transfer: &Transfer) -> usize {
    transfer.conversion.map_or(0, |_| size_of::<Conversion>().div_ceil(size_of::<Tile>()))
}

/// Places a span: aligned like the file for direct I/O, or else like the memory for a kernel.
fn start_after(floor: usize, segment: &Segment, like_file: bool) -> usize {
    const VECTOR: usize = 16;
    match like_file {
        true => floor.next_multiple_of(page_size()) + page_offset(segment.piece.offset),
        false => floor + segment.piece.address.wrapping_sub(floor) % VECTOR,
    }
}

fn max_tiles(segment: &Segment, room: usize) -> usize {
    let extent = segment.extent().min(room);
    match segment.rows {
        1 => extent.div_ceil(Tile::MAX_SIZE),
        // Tiles hold whole rows, and an early stop leaves two parts of one more.
        _ => segment.column_count() * extent.div_ceil(Tile::MAX_SIZE - Segment::MAX_PITCH) + 2,
    }
}
