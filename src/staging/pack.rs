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

pub struct Pack {
    buffer: Range<usize>,
    pub segments: Vec<Segment>,
    /// How many leading bytes of each segment nothing has gone wrong with.
    pub good: Vec<usize>,
    pub spans: Vec<IoSpan>,
    /// That of all its segments of device memory.
    pub context: Option<CudaContext>,
    /// It has one segment, which may fill the buffer, and leaves no room for a table.
    pub is_single: bool,
    /// It is in its file already.
    pub is_stored: bool,
    /// The most tiles that its segments can make. Their table lies at the buffer's end.
    tiles: usize,
    /// Whether a kernel has been told to convert its device_segments.
    has_table: Cell<bool>,
}

/// What one I/O call moves. It lies in the buffer as it does in the file, with any gaps.
#[derive(Clone)]
pub struct IoSpan {
    pub segments: Range<usize>,
    pub staged: Piece,
    /// It lies in host memory in just that way too, and so can do without the buffer.
    pub is_mirrored: bool,
    /// The buffer holds the whole pages around it.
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

    /// How many bytes of one of its segments lie in its first `length`.
    pub fn bytes_within(&self, segment: &Segment, length: usize) -> usize {
        segment.bytes_within(length.saturating_sub(self.distance_to(segment)))
    }

    /// Where one of its segments is in the buffer.
    pub fn place(&self, segment: &Segment) -> Piece {
        self.staged.after(self.distance_to(segment)).first(segment.extent())
    }
}

impl Pack {
    pub fn new(buffer: Range<usize>) -> Self {
        let (segments, good, spans) = Default::default();
        Self {
            buffer,
            segments,
            good,
            spans,
            context: None,
            is_single: false,
            is_stored: false,
            tiles: 0,
            has_table: Cell::new(false),
        }
    }

    /// Takes as much as fits, which is something if it is empty, and returns the rest.
    pub fn add(
        &mut self,
        transfer: &Transfer,
        segment: Segment,
        may_go_alone: bool,
    ) -> Option<Segment> {
        let is_large = segment.rows == 1 && segment.bytes() >= LARGE.min(self.buffer.len() / 2);
        let goes_alone = may_go_alone && is_large && transfer.conversion.is_none();
        let is_foreign = self.context.zip(segment.context).is_some_and(|(ours, its)| ours != its);
        if self.is_single || is_foreign || (goes_alone && !self.segments.is_empty()) {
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
                (
                    false,
                    start_after(
                        self.end_before(self.spans.len()),
                        &segment,
                        is_direct || goes_alone,
                    ),
                )
            }
        };

        let tiles = self.tiles.max(heading(transfer))
            + if goes_alone { 0 } else { most_tiles(&segment, self.buffer.len()) };
        let mut limit = self.buffer.end.saturating_sub(tiles * size_of::<Tile>());
        if is_direct {
            limit -= limit % page_size();
        }
        if tiles > TileTable::MOST_TILES || limit < start.max(self.end_before(self.spans.len())) {
            return Some(segment);
        }
        let room = (limit - start) & !(transfer.unit() - 1);
        let (Some(first), rest) = segment.split(room) else { return Some(segment) };
        (self.tiles, self.is_single) = (tiles, goes_alone);
        self.push(first, joins, start, is_direct);
        rest
    }

    fn push(&mut self, segment: Segment, joins: bool, start: usize, is_direct: bool) {
        if !joins {
            let (segments, staged) =
                (self.segments.len()..self.segments.len(), segment.piece.at(start).first(0));
            self.spans.push(IoSpan { segments, staged, is_mirrored: true, is_direct });
        }
        let is_mirrored = self.spans.last().is_some_and(|span| self.mirrors(span, &segment));
        let span = self.spans.last_mut().expect("there is one by now");
        span.is_mirrored = is_mirrored;
        span.staged.size = span.staged.size.max(start - span.staged.address + segment.extent());
        span.segments.end += 1;
        self.context = self.context.or(segment.context);
        self.good.push(segment.bytes());
        self.segments.push(segment);
    }

    /// Whether `span` would be mirrored with `segment` at its end.
    fn mirrors(&self, span: &IoSpan, segment: &Segment) -> bool {
        let continues = |first: &Segment| {
            segment.piece.offset == span.staged.end()
                && segment.piece.address == first.piece.address + span.staged.size
        };
        span.is_mirrored
            && segment.rows == 1
            && segment.context.is_none()
            && self.segments[span.segments.clone()].first().is_none_or(continues)
    }

    fn can_join(&self, transfer: &Transfer, span: &IoSpan, segment: &Segment) -> bool {
        // Copying this much on the host costs more than a system call.
        const WORTH_A_CALL: usize = 16 << 10;
        // A request to a server costs more than any copy, and as much as a far wider gap.
        let is_remote = transfer.retry.is_some();
        let widest_gap = if is_remote {
            (8 * segment.extent().min(16 << 10)).max(32 << 10)
        } else {
            Segment::WIDEST_PITCH
        };
        // A write must leave a gap alone, since someone else may own it.
        let neighbours = match transfer.direction {
            Direction::Read => span.staged.offset..=span.staged.end() + widest_gap as u64,
            Direction::Write => span.staged.end()..=span.staged.end(),
        };
        let costs_a_copy = (span.is_mirrored && span.staged.size >= WORTH_A_CALL)
            || (segment.context.is_none() && segment.piece.size >= WORTH_A_CALL);
        segment.source == self.segments[span.segments.start].source
            && neighbours.contains(&segment.piece.offset)
            && span.distance_to(segment) & (transfer.unit() - 1) == 0
            && segment.bytes().min(span.staged.size) > 0
            && (!costs_a_copy || is_remote || span.is_direct || self.mirrors(span, segment))
    }

    /// Follows the last segment of a span, when it is known whether that is long enough to go direct.
    pub fn close(&mut self, transfer: &Transfer) {
        let floor = self.end_before(self.spans.len().saturating_sub(1));
        if let Some(span) = self.spans.last_mut()
            && span.is_direct
            && span.staged.size < transfer.smallest_direct
        {
            span.is_direct = false;
            let start = start_after(floor, &self.segments[span.segments.start], false);
            span.staged.address = span.staged.address.min(start);
        }
    }

    fn end_before(&self, span: usize) -> usize {
        span.checked_sub(1).map_or(self.buffer.start, |previous| self.spans[previous].end())
    }

    /// The good parts of the segments of device memory, each with its place in the buffer.
    pub fn device_segments(&self) -> impl Iterator<Item = (Segment, Piece)> {
        self.spans.iter().flat_map(move |span| {
            let on_device =
                span.segments.clone().filter(|&index| self.segments[index].context.is_some());
            let parts = on_device.flat_map(|index| self.segments[index].leading(self.good[index]));
            parts.map(|part| (part, span.place(&part)))
        })
    }

    pub fn device_bytes(&self) -> usize {
        let segments = self.segments.iter().zip(&self.good);
        segments.filter(|(segment, _)| segment.context.is_some()).map(|(_, good)| good).sum()
    }

    pub fn fail(&mut self, index: usize, items: &dyn SegmentOwner, error: &Error) {
        self.good[index] = 0;
        items.stop_at(
            self.segments[index].item,
            self.segments[index].position,
            Some(error.clone()),
        );
    }

    pub fn fail_device_segments(&mut self, items: &dyn SegmentOwner, error: &Error) {
        for index in 0..self.segments.len() {
            if self.segments[index].context.is_some() && self.good[index] > 0 {
                self.fail(index, items, error);
            }
        }
    }

    /// Describes the device_segments to a kernel that sees the buffer at `mapped`, and counts that as a copy.
    pub fn write_table(&self, transfer: &Transfer, mapped: usize) -> TileTable {
        let room = self.tiles - heading(transfer);
        let start = self.buffer.end - room * size_of::<Tile>();
        if let Some(conversion) = transfer.conversion {
            // SAFETY: the heading is a part of the buffer that no span uses.
            unsafe { self.conversion_address(transfer).write(conversion) };
            self.has_table.set(true);
        }
        let real = |nominal| transfer.conversion.map_or(nominal, |it| it.real(nominal));
        let seen = |address: usize| address - self.buffer.start + mapped;
        let mut count = 0;
        // A `for` loop over these nested iterators takes nearly twice as long.
        self.device_segments().for_each(|(part, staged)| {
            let mut rest = Some(part);
            while let Some((Some(segment), more)) = rest.map(|rest| rest.split(Tile::LARGEST)) {
                let Segment { piece: Piece { offset, address, size }, rows, .. } = segment;
                let (pitch, stride) =
                    if rows == 1 { (size, 0) } else { (segment.pitch, segment.stride) };
                let staged = seen(staged.address + (offset - staged.offset) as usize);
                let (size, pitch, rows) = (size as u16, pitch as u16, rows as u16);
                let (address, stride) = (real(address as isize) as usize, real(stride));
                assert!(count < room, "the table has room");
                // SAFETY: the table is a part of the buffer that no span uses.
                unsafe {
                    (start as *mut Tile).add(count).write(Tile {
                        address,
                        stride,
                        staged,
                        size,
                        pitch,
                        rows,
                    })
                };
                (count, rest) = (count + 1, more);
            }
        });
        transfer.flow().copies.add(self.device_bytes());
        let to_device = transfer.direction == Direction::Read;
        TileTable {
            address: seen(start),
            count,
            to_device,
            converts: transfer.conversion.is_some(),
        }
    }

    /// Where the [`Conversion`] lies that comes before the table.
    fn conversion_address(&self, transfer: &Transfer) -> *mut Conversion {
        let table = self.buffer.end - (self.tiles - heading(transfer)) * size_of::<Tile>();
        (table - size_of::<Conversion>()) as _
    }

    /// Converts the device_segments here, and gives `deliver` each row with the device address that it is for.
    pub fn convert_on_host(
        &self,
        conversion: &Conversion,
        mut deliver: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut converted = Vec::new();
        for (segment, staged) in self.device_segments() {
            for row in 0..segment.rows {
                let Piece { address, size, .. } = segment.row(row).piece;
                let target = conversion.real(address as isize) as usize;
                converted.resize(conversion.real(size as isize) as usize, 0);
                let lane = |address| StridedPointer { address, stride: 0 };
                let (from, to) =
                    (staged.address + row * segment.pitch, converted.as_mut_ptr() as usize);
                // SAFETY: the row lies in the pack's buffer, and `converted` has room for its numbers.
                unsafe { conversion.apply_to_runs(lane(from), lane(to), 1, size) }.map_err(
                    |error| match error.cause {
                        Cause::Overflow(here) => {
                            error.with_cause(Cause::Overflow(here - to + target))
                        }
                        _ => error,
                    },
                )?;
                deliver(target, &converted)?;
            }
        }
        Ok(())
    }

    /// Follows the kernel that has converted the device_segments, and fails if it has met a number that does not fit.
    pub fn check_conversion(&self, transfer: &Transfer) -> Result<()> {
        let Some(conversion) = transfer.conversion.filter(|it| it.checks && self.has_table.get())
        else {
            return Ok(());
        };
        // SAFETY: `write_table` has put a conversion there.
        match unsafe {
            (&raw const (*self.conversion_address(transfer)).has_overflowed).read_volatile()
        } {
            true => self.convert_on_host(&conversion, |_, _| Ok(())),
            false => Ok(()),
        }
    }
}

/// How many tiles' room comes before the table.
fn heading(transfer: &Transfer) -> usize {
    transfer.conversion.map_or(0, |_| size_of::<Conversion>().div_ceil(size_of::<Tile>()))
}

/// DirectIo I/O needs a span aligned like the file, and a kernel is fastest with one like the memory.
fn start_after(floor: usize, segment: &Segment, like_file: bool) -> usize {
    const VECTOR: usize = 16;
    match like_file {
        true => floor.next_multiple_of(page_size()) + page_offset(segment.piece.offset),
        false => floor.next_multiple_of(VECTOR) + segment.piece.address % VECTOR,
    }
}

fn most_tiles(segment: &Segment, room: usize) -> usize {
    let extent = segment.extent().min(room);
    match segment.rows {
        1 => extent.div_ceil(Tile::LARGEST),
        // Tiles hold whole rows, and an early stop leaves two parts of one more.
        _ => segment.column_count() * extent.div_ceil(Tile::LARGEST - Segment::WIDEST_PITCH) + 2,
    }
}
