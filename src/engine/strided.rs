//! A strided selection: checking it, bringing it to its simplest form, and cutting it into segments.

use std::borrow::Borrow;
use std::ops::Range;

use crate::cuda::CudaContext;
use crate::error::{Error, Result};
use crate::staging::Segment;
use crate::storage::{Direction, Piece};

pub const MOST_DIMENSIONS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dimension {
    pub count: u64,
    pub memory_stride: i64,
    pub file_stride: i64,
}

impl Dimension {
    pub fn check_rank(rank: usize) -> Result<()> {
        match rank {
            ..=MOST_DIMENSIONS => Ok(()),
            _ => Err(Error::invalid(format!(
                "{rank} dimensions are more than the limit of {MOST_DIMENSIONS}"
            ))),
        }
    }
}

/// Runs of bytes that are contiguous on both sides, in the order of the file.
#[derive(Debug)]
pub struct StridedRuns {
    /// The first run.
    pub run: Piece,
    /// By rising file stride, which is never negative; 0 is last. None for a contiguous selection.
    dimensions: Vec<Dimension>,
    pub bytes: usize,
    /// From the lowest byte to the highest.
    pub memory: Range<usize>,
    pub file: Range<u64>,
}

impl StridedRuns {
    /// `element` is the one whose indices are all 0.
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
        let bytes = counts
            .try_fold(element.size, usize::checked_mul)
            .filter(|&bytes| bytes <= i64::MAX as usize);
        let bytes =
            bytes.ok_or_else(|| Error::invalid("the selection has more than 2^63 - 1 bytes"))?;
        let side = |stride: fn(&Dimension) -> i64| -> Vec<(u64, i64)> {
            given.iter().filter(|d| d.count > 1).map(|d| (d.count, stride(d))).collect()
        };
        let (memory_side, file_side) = (side(|d| d.memory_stride), side(|d| d.file_stride));
        let file = reach(element.offset, element.size, &file_side).ok_or_else(|| {
            Error::invalid("the selection leaves the file offsets from 0 to 2^63 - 1")
        })?;
        let memory = Self::check_memory(direction, element, memory_side)?;
        check_strides("file", element.size, file_side, direction == Direction::Write)?;
        let (run, dimensions) = simplify(element, given);
        Ok(Self { run, dimensions, bytes, memory, file })
    }

    /// The range that the elements cover in memory. `side` has the counts above 1, with their strides.
    pub fn check_memory(
        direction: Direction,
        element: Piece,
        side: Vec<(u64, i64)>,
    ) -> Result<Range<usize>> {
        let memory = reach(element.address as u64, element.size, &side)
            .ok_or_else(|| Error::invalid("the selection leaves the address space"))?;
        check_strides("memory", element.size, side, direction == Direction::Read)?;
        Ok(memory.start as usize..memory.end as usize)
    }

    /// For one that its maker has checked, and that is not empty. It does not know its reach.
    pub fn trusted(element: Piece, given: &[Dimension]) -> Self {
        let bytes = given.iter().fold(element.size, |bytes, it| bytes * it.count as usize);
        let (run, dimensions) = simplify(element, given);
        Self { run, dimensions, bytes, memory: 0..0, file: 0..0 }
    }

    pub fn is_contiguous(&self) -> bool {
        self.dimensions.is_empty()
    }

    /// How many of its bytes take as long as `budget` contiguous ones.
    pub fn share_of(&self, budget: usize) -> usize {
        const SYSTEM_CALL: usize = 4 << 10;
        let pitch = self.dimensions.first().map_or(0, |inner| inner.file_stride as usize);
        let cost = self.run.size.max(pitch.min(SYSTEM_CALL));
        (budget as u128 * self.run.size as u128 / cost as u128).max(1) as usize
    }

    /// The segments for these of its bytes.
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
                segment = segment.repeated(
                    count as usize,
                    dimension.file_stride as usize,
                    dimension.memory_stride as isize,
                );
                (index, whole) = (index / dimension.count, whole * dimension.count);
            }
            position += segment.bytes() as u64;
            Some(segment)
        })
    }

    /// Its runs, as many rows of them as it takes: each row's first, and how the others follow.
    pub fn rows(&self) -> impl Iterator<Item = (Piece, Dimension)> {
        let inline = Dimension { count: 1, memory_stride: 0, file_stride: 0 };
        let row = self.dimensions.first().copied().unwrap_or(inline);
        let runs = (self.bytes / self.run.size) as u64;
        (0..runs).step_by(row.count as usize).map(move |first| (self.run_at(first), row))
    }

    /// How many of the first dimensions one segment can span.
    fn shared_levels(&self, direction: Direction) -> usize {
        let (mut extent, mut rows) = (self.run.size, 1);
        let fits = |dimension: &&Dimension| {
            let pitch = dimension.file_stride as usize;
            let widest = if direction == Direction::Read {
                Segment::WIDEST_PITCH
            } else {
                extent.min(Segment::WIDEST_PITCH)
            };
            let fits = (extent..=widest).contains(&pitch) && rows <= Segment::MOST_CELLS;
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

/// The range that the elements cover on one side, if it lies within 0 to 2^63 - 1.
fn reach(start: u64, size: usize, side: &[(u64, i64)]) -> Option<Range<u64>> {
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

/// The stride, and the least that it could be. Where elements are only read, whole ones may repeat.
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
