//! The elements that one side of a mapping selects. The two sides pair them in C order.

use rust_hdf5::format::selection::{Hyperslab, HyperslabBlock, Selection, UNLIMITED};

use crate::array::description::{Shape, bytes_of, unravel};
use crate::array::region::Axis;
use crate::error::{Error, Result};

/// One dimension of a hyperslab: the first `length` indices of blocks that repeat at a stride.
#[derive(Clone, Copy)]
pub(crate) struct SelectedSpan {
    pub start: u64,
    pub stride: u64,
    pub block: u64,
    /// This is `UNLIMITED` until the tiles have been examined.
    pub length: u64,
}

impl SelectedSpan {
    /// Returns a span without gaps.
    pub fn solid(start: u64, length: u64) -> Self {
        Self { start, stride: 1, block: 1, length }
    }

    fn new(start: u64, stride: u64, count: u64, block: u64) -> Result<Self> {
        let is_unlimited = [count, block].contains(&UNLIMITED);
        let length = if is_unlimited {
            UNLIMITED
        } else {
            count.checked_mul(block).ok_or_else(damaged_mapping)?
        };
        match count {
            _ if length == 0 || count == 1 => Ok(Self::solid(start, length)),
            _ if stride < block => Err(damaged_mapping()),
            _ => Ok(Self { start, stride, block, length }),
        }
    }

    fn at(self, index: u64) -> u64 {
        self.start + index / self.block * self.stride + index % self.block
    }

    fn is_solid(self) -> bool {
        self.stride == self.block || self.length <= self.block
    }

    /// Returns the index after the last one, or None if that overflows.
    fn end(self) -> Option<u64> {
        let Some(last) = self.length.checked_sub(1) else { return Some(0) };
        let size =
            (last / self.block).checked_mul(self.stride)?.checked_add(last % self.block + 1)?;
        size.checked_add(self.start).filter(|&end| end <= i64::MAX as u64)
    }

    /// Returns how many of an unlimited span's indices lie before `end`.
    pub fn length_before(self, end: u64) -> u64 {
        let room = end.saturating_sub(self.start);
        room / self.stride * self.block + self.block.min(room % self.stride)
    }
}

/// Elements that follow each other in the last dimension.
#[derive(Clone)]
pub(crate) struct Run {
    pub start: Shape,
    pub length: u64,
}

/// A selection in a dataspace: a regular hyperslab, or else a list of runs.
#[derive(Clone)]
pub(crate) enum SpaceSelection {
    Regular(Vec<SelectedSpan>),
    /// In C order, each with the number of elements before it.
    Runs(Vec<(u64, Run)>),
}

/// Returns the error for a damaged mapping.
pub(crate) fn damaged_mapping() -> Error {
    Error::damaged("a mapping of the virtual dataset is damaged")
}

impl SpaceSelection {
    /// Selects a whole dataset of this shape.
    pub fn all(shape: &[u64]) -> Self {
        Self::Regular(shape.iter().map(|&length| SelectedSpan::solid(0, length)).collect())
    }

    /// Converts a stored selection. Returns None for "all", whose shape is not stored.
    pub fn of(selection: &Selection) -> Result<Option<Self>> {
        Ok(Some(match selection {
            Selection::All => return Ok(None),
            Selection::None => Self::Runs(Vec::new()),
            Selection::Points(_) => {
                return Err(Error::unavailable("a mapping of single points is not supported"));
            }
            Selection::Hyperslab { form: Hyperslab::Regular(slab), .. } => {
                let span = |at: usize| {
                    SelectedSpan::new(
                        slab.start[at],
                        slab.stride[at],
                        slab.count[at],
                        slab.block[at],
                    )
                };
                Self::Regular((0..slab.start.len()).map(span).collect::<Result<_>>()?)
            }
            Selection::Hyperslab { form: Hyperslab::Blocks(blocks), rank } => {
                Self::of_blocks(blocks, *rank)?
            }
        }))
    }

    /// Converts a list of blocks. libhdf5 also stores a regular selection so, if it has few blocks.
    fn of_blocks(blocks: &[HyperslabBlock], rank: usize) -> Result<Self> {
        const MAX_RUNS: u64 = 1 << 22;
        let shape_of = |block: &HyperslabBlock| {
            let bounds = block.start.iter().zip(&block.end);
            bounds.map(|(&start, end)| end.checked_sub(start)?.checked_add(1)).collect()
        };
        let shapes: Option<Vec<Shape>> = blocks.iter().map(shape_of).collect();
        let shapes = shapes.filter(|_| rank > 0).ok_or_else(damaged_mapping)?;
        let span = |at: usize| {
            let mut starts: Vec<_> = blocks.iter().map(|block| block.start[at]).collect();
            starts.sort_unstable();
            starts.dedup();
            let (stride, block) =
                (starts.get(1).map_or(1, |second| second - starts[0]), shapes.first()?[at]);
            let is_even = starts.windows(2).all(|pair| pair[1] - pair[0] == stride)
                && shapes.iter().all(|shape| shape[at] == block);
            let span = SelectedSpan::new(starts[0], stride, starts.len() as u64, block).ok()?;
            is_even.then_some((starts.len(), span))
        };
        if let Some((counts, spans)) = (0..rank).map(span).collect::<Option<(Vec<_>, Vec<_>)>>()
            && counts.into_iter().try_fold(1, usize::checked_mul) == Some(blocks.len())
        {
            return Ok(Self::Regular(spans));
        }
        let mut runs = Vec::new();
        for (block, shape) in blocks.iter().zip(&shapes) {
            let (&length, rows) = shape.split_last().ok_or_else(damaged_mapping)?;
            let count =
                bytes_of(rows, 1).ok().filter(|count| runs.len() as u64 + count <= MAX_RUNS);
            let count = count.ok_or_else(|| {
                Error::unavailable(format!(
                    "an irregular mapping of more than {MAX_RUNS} rows is not supported"
                ))
            })?;
            let start_of = |row| {
                let indices = unravel(row, rows).into_iter().chain([0]);
                indices.zip(&block.start).map(|(at, start)| start + at).collect()
            };
            runs.extend((0..count).map(|row| (0, Run { start: start_of(row), length })));
        }
        runs.sort_by(|(_, one), (_, other)| one.start.cmp(&other.start));
        let mut count = 0_u64;
        for (before, run) in &mut runs {
            (*before, count) = (count, count.checked_add(run.length).ok_or_else(damaged_mapping)?);
        }
        Ok(Self::Runs(runs))
    }

    /// Returns the unlimited dimension and its span, if there is one.
    pub fn unlimited(&self) -> Option<(usize, SelectedSpan)> {
        let Self::Regular(spans) = self else { return None };
        spans.iter().copied().enumerate().find(|(_, span)| span.length == UNLIMITED)
    }

    /// Returns a regular selection with another span in one dimension.
    pub fn with_span(&self, dimension: usize, span: SelectedSpan) -> Self {
        let mut changed = self.clone();
        if let Self::Regular(spans) = &mut changed {
            spans[dimension] = span;
        }
        changed
    }

    /// Returns the smallest shape that has the selection. If this succeeds, no other method
    /// overflows.
    pub fn extent(&self) -> Result<Shape> {
        let extent: Option<Shape> = match self {
            Self::Regular(spans) => spans.iter().map(|span| span.end()).collect(),
            Self::Runs(runs) => {
                let rank = runs.first().map_or(0, |(_, run)| run.start.len());
                let end = |run: &Run, at: usize| {
                    run.start[at].saturating_add(if at + 1 == rank { run.length } else { 1 })
                };
                (0..rank).map(|at| runs.iter().map(|(_, run)| end(run, at)).max()).collect()
            }
        };
        extent.filter(|extent| bytes_of(extent, 1).is_ok()).ok_or_else(damaged_mapping)
    }

    /// Returns the number of selected elements.
    pub fn count(&self) -> u64 {
        match self {
            Self::Regular(spans) => spans.iter().map(|span| span.length).product(),
            Self::Runs(runs) => runs.last().map_or(0, |(before, run)| before + run.length),
        }
    }

    /// Returns the axes, without memory strides, if the elements lie at even steps.
    pub fn lattice(&self) -> Option<Vec<Axis>> {
        let Self::Regular(spans) = self else { return None };
        let axis = |&span: &SelectedSpan| {
            let step = if span.is_solid() { 1 } else { span.stride };
            let axis = Axis { start: span.start, count: span.length, step, stride: 0 };
            (span.is_solid() || span.block == 1).then_some(axis)
        };
        spans.iter().map(axis).collect()
    }

    /// Returns the run that begins with the element of this number.
    pub fn run_from(&self, mut number: u64) -> Run {
        match self {
            Self::Regular(spans) => {
                let rest = |span: &SelectedSpan| {
                    let index = number % span.length;
                    let (left, in_block) = (span.length - index, span.block - index % span.block);
                    if span.is_solid() { left } else { left.min(in_block) }
                };
                let length = spans.last().map_or(1, rest);
                let mut run = Run { start: Shape::from_elem(0, spans.len()), length };
                for (start, span) in run.start.iter_mut().zip(spans).rev() {
                    (*start, number) = (span.at(number % span.length), number / span.length);
                }
                run
            }
            Self::Runs(runs) => {
                let (before, run) =
                    &runs[runs.partition_point(|(before, _)| *before <= number) - 1];
                run.after(number - before)
            }
        }
    }

    /// Returns the number of the first element for which `is_before` is false.
    pub fn first_number(&self, is_before: impl Fn(&Shape) -> bool) -> u64 {
        let (mut low, mut high) = (0, self.count());
        while low < high {
            let middle = low.midpoint(high);
            if is_before(&self.run_from(middle).start) { low = middle + 1 } else { high = middle }
        }
        low
    }
}

impl Run {
    /// Returns the run without its first `count` elements.
    pub fn after(&self, count: u64) -> Self {
        let mut start = self.start.clone();
        start.last_mut().into_iter().for_each(|last| *last += count);
        Self { start, length: self.length - count }
    }
}
