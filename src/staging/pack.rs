//! Laying out strips in one bounce buffer, and merging those that are neighbours in their file.

use std::cell::Cell;
use std::ops::Range;

use super::host::lead;
use super::{Direct, Items, Lane, Strip, Transfer};
use crate::cuda::{Conversion, CudaContext, Table, Tile};
use crate::error::{Cause, Error, Result};
use crate::process::page_size;
use crate::storage::{Direction, Piece};

/// From this size on, a strip is worth a copy of its own.
const LARGE: usize = 256 << 10;

pub struct Pack {
    buffer: Range<usize>,
    pub strips: Vec<Strip>,
    /// How many leading bytes of each strip nothing has gone wrong with.
    pub good: Vec<usize>,
    pub spans: Vec<Span>,
    /// That of all its strips of device memory.
    pub context: Option<CudaContext>,
    /// It has one strip, which may fill the buffer, and leaves no room for a table.
    pub is_bare: bool,
    /// It is in its file already.
    pub is_stored: bool,
    /// The most tiles that its strips can make. Their table lies at the buffer's end.
    tiles: usize,
    /// Whether a kernel has been told to convert its cargo.
    has_table: Cell<bool>,
}

/// What one I/O call moves. It lies in the buffer as it does in the file, with any gaps.
#[derive(Clone)]
pub struct Span {
    pub strips: Range<usize>,
    pub staged: Piece,
    /// It lies in host memory in just that way too, and so can do without the buffer.
    pub is_mirrored: bool,
    /// The buffer holds the whole pages around it.
    pub is_direct: bool,
}

impl Span {
    fn end(&self) -> usize {
        let end = self.staged.address + self.staged.size;
        if self.is_direct { end.next_multiple_of(page_size()) } else { end }
    }

    fn distance_to(&self, strip: &Strip) -> usize {
        (strip.piece.offset - self.staged.offset) as usize
    }

    /// How many bytes of one of its strips lie in its first `length`.
    pub fn bytes_within(&self, strip: &Strip, length: usize) -> usize {
        strip.bytes_within(length.saturating_sub(self.distance_to(strip)))
    }

    /// Where one of its strips is in the buffer.
    pub fn place(&self, strip: &Strip) -> Piece {
        self.staged.after(self.distance_to(strip)).first(strip.extent())
    }
}

impl Pack {
    pub fn new(buffer: Range<usize>) -> Self {
        let (strips, good, spans) = Default::default();
        Self {
            buffer,
            strips,
            good,
            spans,
            context: None,
            is_bare: false,
            is_stored: false,
            tiles: 0,
            has_table: Cell::new(false),
        }
    }

    /// Takes as much as fits, which is something if it is empty, and returns the rest.
    pub fn add(&mut self, transfer: &Transfer, strip: Strip, may_go_bare: bool) -> Option<Strip> {
        let is_large = strip.rows == 1 && strip.bytes() >= LARGE.min(self.buffer.len() / 2);
        let goes_bare = may_go_bare && is_large && transfer.conversion.is_none();
        let is_foreign = self.context.zip(strip.context).is_some_and(|(ours, its)| ours != its);
        if self.is_bare || is_foreign || (goes_bare && !self.strips.is_empty()) {
            return Some(strip);
        }
        // A short row may cross a page boundary, and the table needs a page of its own.
        let is_direct =
            transfer.direct != Direct::Never && (goes_bare || self.buffer.len() >= 3 * page_size());
        let joined = self.spans.last().filter(|span| self.can_join(transfer, span, &strip));
        let (joins, start) = match joined {
            Some(span) => (true, span.staged.address + span.distance_to(&strip)),
            None => {
                self.close(transfer);
                (
                    false,
                    start_after(self.end_before(self.spans.len()), &strip, is_direct || goes_bare),
                )
            }
        };

        let tiles = self.tiles.max(heading(transfer))
            + if goes_bare { 0 } else { most_tiles(&strip, self.buffer.len()) };
        let mut limit = self.buffer.end.saturating_sub(tiles * size_of::<Tile>());
        if is_direct {
            limit -= limit % page_size();
        }
        if tiles > Table::MOST_TILES || limit < start.max(self.end_before(self.spans.len())) {
            return Some(strip);
        }
        let room = (limit - start) & !(transfer.unit() - 1);
        let (Some(first), rest) = strip.split(room) else { return Some(strip) };
        (self.tiles, self.is_bare) = (tiles, goes_bare);
        self.push(first, joins, start, is_direct);
        rest
    }

    fn push(&mut self, strip: Strip, joins: bool, start: usize, is_direct: bool) {
        if !joins {
            let (strips, staged) =
                (self.strips.len()..self.strips.len(), strip.piece.at(start).first(0));
            self.spans.push(Span { strips, staged, is_mirrored: true, is_direct });
        }
        let is_mirrored = self.spans.last().is_some_and(|span| self.mirrors(span, &strip));
        let span = self.spans.last_mut().expect("there is one by now");
        span.is_mirrored = is_mirrored;
        span.staged.size = span.staged.size.max(start - span.staged.address + strip.extent());
        span.strips.end += 1;
        self.context = self.context.or(strip.context);
        self.good.push(strip.bytes());
        self.strips.push(strip);
    }

    /// Whether `span` would be mirrored with `strip` at its end.
    fn mirrors(&self, span: &Span, strip: &Strip) -> bool {
        let continues = |first: &Strip| {
            strip.piece.offset == span.staged.end()
                && strip.piece.address == first.piece.address + span.staged.size
        };
        span.is_mirrored
            && strip.rows == 1
            && strip.context.is_none()
            && self.strips[span.strips.clone()].first().is_none_or(continues)
    }

    fn can_join(&self, transfer: &Transfer, span: &Span, strip: &Strip) -> bool {
        // Copying this much on the host costs more than a system call.
        const WORTH_A_CALL: usize = 16 << 10;
        // A request to a server costs more than any copy, and as much as a far wider gap.
        let is_remote = transfer.terms.is_some();
        let widest_gap = if is_remote {
            (8 * strip.extent().min(16 << 10)).max(32 << 10)
        } else {
            Strip::WIDEST_PITCH
        };
        // A write must leave a gap alone, since someone else may own it.
        let neighbours = match transfer.direction {
            Direction::Read => span.staged.offset..=span.staged.end() + widest_gap as u64,
            Direction::Write => span.staged.end()..=span.staged.end(),
        };
        let costs_a_copy = (span.is_mirrored && span.staged.size >= WORTH_A_CALL)
            || (strip.context.is_none() && strip.piece.size >= WORTH_A_CALL);
        strip.source == self.strips[span.strips.start].source
            && neighbours.contains(&strip.piece.offset)
            && span.distance_to(strip) & (transfer.unit() - 1) == 0
            && strip.bytes().min(span.staged.size) > 0
            && (!costs_a_copy || is_remote || span.is_direct || self.mirrors(span, strip))
    }

    /// Follows the last strip of a span, when it is known whether that is long enough to go direct.
    pub fn close(&mut self, transfer: &Transfer) {
        let floor = self.end_before(self.spans.len().saturating_sub(1));
        if let Some(span) = self.spans.last_mut()
            && span.is_direct
            && span.staged.size < transfer.smallest_direct
        {
            span.is_direct = false;
            let start = start_after(floor, &self.strips[span.strips.start], false);
            span.staged.address = span.staged.address.min(start);
        }
    }

    fn end_before(&self, span: usize) -> usize {
        span.checked_sub(1).map_or(self.buffer.start, |previous| self.spans[previous].end())
    }

    /// The good parts of the strips of device memory, each with its place in the buffer.
    pub fn cargo(&self) -> impl Iterator<Item = (Strip, Piece)> {
        self.spans.iter().flat_map(move |span| {
            let on_device =
                span.strips.clone().filter(|&index| self.strips[index].context.is_some());
            let parts = on_device.flat_map(|index| self.strips[index].leading(self.good[index]));
            parts.map(|part| (part, span.place(&part)))
        })
    }

    pub fn cargo_bytes(&self) -> usize {
        let strips = self.strips.iter().zip(&self.good);
        strips.filter(|(strip, _)| strip.context.is_some()).map(|(_, good)| good).sum()
    }

    pub fn fail(&mut self, index: usize, items: &dyn Items, error: &Error) {
        self.good[index] = 0;
        items.stop_at(self.strips[index].item, self.strips[index].position, Some(error.clone()));
    }

    pub fn fail_cargo(&mut self, items: &dyn Items, error: &Error) {
        for index in 0..self.strips.len() {
            if self.strips[index].context.is_some() && self.good[index] > 0 {
                self.fail(index, items, error);
            }
        }
    }

    /// Describes the cargo to a kernel that sees the buffer at `mapped`, and counts that as a copy.
    pub fn write_table(&self, transfer: &Transfer, mapped: usize) -> Table {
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
        self.cargo().for_each(|(part, staged)| {
            let mut rest = Some(part);
            while let Some((Some(strip), more)) = rest.map(|rest| rest.split(Tile::LARGEST)) {
                let Strip { piece: Piece { offset, address, size }, rows, .. } = strip;
                let (pitch, stride) =
                    if rows == 1 { (size, 0) } else { (strip.pitch, strip.stride) };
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
        transfer.flow().copies.add(self.cargo_bytes());
        let to_device = transfer.direction == Direction::Read;
        Table { address: seen(start), count, to_device, converts: transfer.conversion.is_some() }
    }

    /// Where the [`Conversion`] lies that comes before the table.
    fn conversion_address(&self, transfer: &Transfer) -> *mut Conversion {
        let table = self.buffer.end - (self.tiles - heading(transfer)) * size_of::<Tile>();
        (table - size_of::<Conversion>()) as _
    }

    /// Converts the cargo here, and gives `deliver` each row with the device address that it is for.
    pub fn convert_on_host(
        &self,
        conversion: &Conversion,
        mut deliver: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut converted = Vec::new();
        for (strip, staged) in self.cargo() {
            for row in 0..strip.rows {
                let Piece { address, size, .. } = strip.row(row).piece;
                let target = conversion.real(address as isize) as usize;
                converted.resize(conversion.real(size as isize) as usize, 0);
                let lane = |address| Lane { address, stride: 0 };
                let (from, to) =
                    (staged.address + row * strip.pitch, converted.as_mut_ptr() as usize);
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

    /// Follows the kernel that has converted the cargo, and fails if it has met a number that does not fit.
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

/// Direct I/O needs a span aligned like the file, and a kernel is fastest with one like the memory.
fn start_after(floor: usize, strip: &Strip, like_file: bool) -> usize {
    const VECTOR: usize = 16;
    match like_file {
        true => floor.next_multiple_of(page_size()) + lead(strip.piece.offset),
        false => floor.next_multiple_of(VECTOR) + strip.piece.address % VECTOR,
    }
}

fn most_tiles(strip: &Strip, room: usize) -> usize {
    let extent = strip.extent().min(room);
    match strip.rows {
        1 => extent.div_ceil(Tile::LARGEST),
        // Tiles hold whole rows, and an early stop leaves two parts of one more.
        _ => strip.column_count() * extent.div_ceil(Tile::LARGEST - Strip::WIDEST_PITCH) + 2,
    }
}
