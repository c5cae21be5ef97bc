//! Checks a strided selection, brings it to its simplest form, and cuts it into segments.

use std::borrow::Borrow;
use std::ops::Range;

use crate::cuda::CudaContext;
use crate::error::{Error, Result};
use crate::staging::Segment;
use crate::storage::{Direction, Piece};

/// The most dimensions that a strided selection can have.
pub(crate) const MAX_DIMENSIONS: usize = 8;

/// One dimension of a strided selection. The strides count bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dimension {
    pub count: u64,
    pub memory_stride: i64,
    pub file_stride: i64,
}

impl Dimension {
    /// Fails for more than [`MAX_DIMENSIONS`] dimensions.
    pub fn check_rank(rank: usize) -> Result<()> {
        let problem = || format!("{rank} dimensions are more than the limit of {MAX_DIMENSIONS}");
        if rank <= MAX_DIMENSIONS { Ok(()) } else { Err(Error::invalid(problem())) }
    }
}

/// A selection as runs of bytes that are contiguous both in memory and in the file, in file order.
#[derive(Debug)]
pub(crate) struct StridedRuns {
    /// The first run.
    pub run: Piece,
    /// Sorted by file stride, which is never negative, with 0 last. Empty if there is one run.
    dimensions: Vec<Dimension>,
    pub bytes: usize,
    /// The addresses from the lowest byte to the highest. `file` has the same for offsets.
    pub memory: Range<usize>,
    pub file: Range<u64>,
}

impl StridedRuns {
    /// Checks and simplifies a selection. `element` is the one whose indices are all 0.
    pub fn new(direction: Direction, element: Piece, given: &[Dimension]) -> Result<Self> {
        Dimension::check_rank(given.len())?;
        if element.size == 0 {
            return Err(Error::invalid("the element size is 0"));
        }
        if given.iter().any(|dimension| dimension.count == 0) {
            let run = Piece { offset: 0, address: 0, size: 0 };
            return Ok(Self { run, dimensions: Vec::new(), bytes: 0, memory: 0..0, file: 0..0 });
        }
        if element.address == 0 {
            return Err(Error::invalid("the buffer is NULL"));
        }
        let mut counts = given.iter().map(|dimension| dimension.count as usize);
        let bytes = counts.try_fold(element.size, usize::checked_mul);
        let Some(bytes) = bytes.filter(|&bytes| bytes <= i64::MAX as usize) else {
            return Err(Error::invalid("the selection has more than 2^63 - 1 bytes"));
        };
        let side = |stride: fn(&Dimension) -> i64| -> Vec<(u64, i64)> {
            given.iter().filter(|d| d.count > 1).map(|d| (d.count, stride(d))).collect()
        };
        let (memory_side, file_side) = (side(|d| d.memory_stride), side(|d| d.file_stride));
        let file = covered_range(element.offset, element.size, &file_side).ok_or_else(|| {
            Error::invalid("the selection leaves the file offsets from 0 to 2^63 - 1")
        })?;
        let memory = Self::check_memory(direction, element, memory_side)?;
        check_strides("file", element.size, file_side, direction == Direction::Write)?;
        let (run, dimensions) = simplify(element, given);
        Ok(Self { run, dimensions, bytes, memory, file })
    }

    /// Checks the strides in memory, and returns the addresses that the elements cover. `side` has
    /// the counts above 1, with their strides.
    pub fn check_memory(
        direction: Direction,
        element: Piece,
        side: Vec<(u64, i64)>,
    ) -> Result<Range<usize>> {
        let memory = covered_range(element.address as u64, element.size, &side)
            .ok_or_else(|| Error::invalid("the selection leaves the address space"))?;
        check_strides("memory", element.size, side, direction == Direction::Read)?;
        Ok(memory.start as usize..memory.end as usize)
    }

    /// Simplifies a selection that is checked and not empty. `memory` and `file` are left empty.
    pub fn new_unchecked(element: Piece, given: &[Dimension]) -> Self {
        let bytes = given.iter().fold(element.size, |bytes, it| bytes * it.count as usize);
        let (run, dimensions) = simplify(element, given);
        Self { run, dimensions, bytes, memory: 0..0, file: 0..0 }
    }

    /// Returns the same selection of the file, for memory without gaps that starts at `address`.
    pub fn packed_at(&self, address: usize) -> Self {
        let next = |size: &mut usize, it: &Dimension| {
            Some(std::mem::replace(size, *size * it.count as usize) as isize)
        };
        self.moved_to(address, self.dimensions.iter().scan(self.run.size, next))
    }

    /// Returns the same selection of the file, for other memory, with a stride for each of the [`Self::dimensions`].
    pub fn moved_to(&self, address: usize, strides: impl Iterator<Item = isize>) -> Self {
        let moved = |(&dimension, stride)| Dimension { memory_stride: stride as i64, ..dimension };
        let dimensions = Vec::from_iter(self.dimensions.iter().zip(strides).map(moved));
        Self { file: self.file.clone(), ..Self::new_unchecked(self.run.at(address), &dimensions) }
    }

    /// Returns the dimensions along which the runs follow each other, the innermost first.
    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    /// Returns whether the selection is a single run.
    pub fn is_contiguous(&self) -> bool {
        self.dimensions.is_empty()
    }

    /// Returns how many of the selection's bytes take as long to move as `budget` contiguous ones.
    pub fn share_of(&self, budget: usize) -> usize {
        const SYSTEM_CALL: usize = 4 << 10;
        let pitch = self.dimensions.first().map_or(0, |inner| inner.file_stride as usize);
        let cost = self.run.size.max(pitch.min(SYSTEM_CALL));
        (budget as u128 * self.run.size as u128 / cost as u128).max(1) as usize
    }

    /// Returns the segments for a range of the selected bytes, counted without the gaps.
    pub fn segments(
        selection: impl Borrow<Self>,
        direction: Direction,
        context: Option<CudaContext>,
        positions: Range<u64>,
    ) -> impl Iterator<Item = Segment> {
        let (levels, mut position) = (selection.borrow().shared_levels(direction), positions.start);
        std::iter::from_fn(move || {
            let selection = selection.borrow();
            let size = selection.run.size as u64;
            let left = positions.end.checked_sub(position).filter(|&left| left > 0)?;
            let (mut index, within) = (position / size, position % size);
            let piece = selection.run_at(index).after(within as usize).first(left as usize);
            let mut segment = Segment { position, ..Segment::of(piece, context) };
            let mut whole = size;
            for dimension in &selection.dimensions[..levels] {
                if segment.bytes() as u64 != whole {
                    break;
                }
                let count = (left / whole).min(dimension.count - index % dimension.count);
                let (pitch, stride) = (dimension.file_stride, dimension.memory_stride);
                segment = segment.repeated(count as usize, pitch as usize, stride as isize);
                (index, whole) = (index / dimension.count, whole * dimension.count);
            }
            position += segment.bytes() as u64;
            Some(segment)
        })
    }

    /// Returns the first run of each row, with the dimension along which the other runs follow.
    pub fn rows(&self) -> impl Iterator<Item = (Piece, Dimension)> {
        let one_run = Dimension { count: 1, memory_stride: 0, file_stride: 0 };
        let row = self.dimensions.first().copied().unwrap_or(one_run);
        let runs = (self.bytes / self.run.size) as u64;
        (0..runs).step_by(row.count as usize).map(move |first| (self.run_at(first), row))
    }

    /// Returns how many of the first dimensions one segment can span.
    fn shared_levels(&self, direction: Direction) -> usize {
        let (mut extent, mut rows) = (self.run.size, 1);
        let fits = |dimension: &&Dimension| {
            let pitch = dimension.file_stride as usize;
            let widest = if direction == Direction::Read { usize::MAX } else { extent };
            let widest = widest.min(Segment::MAX_PITCH);
            let fits = (extent..=widest).contains(&pitch) && rows <= Segment::MAX_CELLS;
            (extent, rows) =
                (extent + (dimension.count as usize - 1) * pitch, dimension.count as usize);
            fits
        };
        self.dimensions.iter().take(2).take_while(fits).count()
    }

    fn run_at(&self, mut index: u64) -> Piece {
        let mut run = self.run;
        for dimension in &self.dimensions {
            let step = (index % dimension.count) as i64;
            run.offset += (step * dimension.file_stride) as u64;
            run.address =
                run.address.wrapping_add_signed((step * dimension.memory_stride) as isize);
            index /= dimension.count;
        }
        run
    }
}

/// Returns the range that the elements cover in memory or the file, if within 0 to 2^63 - 1.
fn covered_range(start: u64, size: usize, side: &[(u64, i64)]) -> Option<Range<u64>> {
    let mut low = i64::try_from(start).ok()?;
    let mut high = low.checked_add(size as i64)?;
    for &(count, stride) in side {
        let end = if stride < 0 { &mut low } else { &mut high };
        *end = end.checked_add(stride.checked_mul(count as i64 - 1)?).filter(|&end| end >= 0)?;
    }
    Some(low as u64..high as u64)
}

fn check_strides(name: &str, size: usize, side: Vec<(u64, i64)>, is_written: bool) -> Result<()> {
    first_short_stride(size, side, is_written).map_or(Ok(()), |(stride, least)| {
        let problem = format!(
            "the {name} stride {stride} makes elements overlap, or may; it needs at least {least}"
        );
        Err(Error::invalid(problem).with_remedy("strides count bytes"))
    })
}

/// Returns a stride that may cause overlap, and its least safe value. Read elements may repeat.
fn first_short_stride(
    size: usize,
    mut side: Vec<(u64, i64)>,
    is_written: bool,
) -> Option<(i64, u64)> {
    side.sort_by_key(|(_, stride)| stride.unsigned_abs());
    let mut span = size as u64;
    side.into_iter().filter(|&(_, stride)| is_written || stride != 0).find_map(|(count, stride)| {
        let least = if is_written { span } else { size as u64 };
        span += (count - 1) * stride.unsigned_abs();
        (stride.unsigned_abs() < least).then_some((stride, least))
    })
}

/// Makes the file strides positive, sorts the dimensions, and joins those that are contiguous.
fn simplify(mut run: Piece, given: &[Dimension]) -> (Piece, Vec<Dimension>) {
    let mut sorted: Vec<_> =
        given.iter().copied().filter(|dimension| dimension.count > 1).collect();
    for dimension in sorted.iter_mut().filter(|dimension| dimension.file_stride < 0) {
        let last = dimension.count as i64 - 1;
        run.offset = run.offset.wrapping_add_signed(last * dimension.file_stride);
        run.address = run.address.wrapping_add_signed((last * dimension.memory_stride) as isize);
        (dimension.file_stride, dimension.memory_stride) =
            (-dimension.file_stride, -dimension.memory_stride);
    }
    // Repeats go outermost, where they break no run.
    sorted.sort_by_key(|dimension| (dimension.file_stride == 0, dimension.file_stride));
    let mut dimensions: Vec<Dimension> = Vec::new();
    for next in sorted {
        let steps = |count: u64, file: i64, memory: i64| {
            let whole = |stride: i64| stride.checked_mul(count as i64);
            (whole(file), whole(memory)) == (Some(next.file_stride), Some(next.memory_stride))
        };
        match dimensions.last_mut() {
            None if steps(run.size as u64, 1, 1) => run.size *= next.count as usize,
            Some(last) if steps(last.count, last.file_stride, last.memory_stride) => {
                last.count *= next.count
            }
            _ => dimensions.push(next),
        }
    }
    (run, dimensions)
}
