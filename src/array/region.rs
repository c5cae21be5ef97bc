//! Elements at regular steps in an array, and where they are in memory.

use smallvec::SmallVec;

use super::description::{Shape, packed_strides};
use crate::engine::{Dimension, StridedRuns};
use crate::error::Result;
use crate::staging::{Conversion, StridedPointer};
use crate::storage::{Direction, Piece};

/// The elements that a region selects in one dimension. There is at least one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub start: u64,
    pub count: u64,
    /// The distance between elements in the array. It is 1 if `count` is 1.
    pub step: u64,
    /// The distance between elements in memory, in bytes.
    pub stride: i64,
}

impl Axis {
    /// Returns the position in the array of the `index`th element.
    pub fn at(self, index: u64) -> u64 {
        self.start + index * self.step
    }

    /// Returns the position of the last element.
    pub fn last(self) -> u64 {
        self.at(self.count - 1)
    }

    /// Returns how many of the elements lie before `position`.
    pub fn before(self, position: u64) -> u64 {
        position.saturating_sub(self.start).div_ceil(self.step).min(self.count)
    }
}

/// A strided box of an array's elements, with the address of each in memory.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    /// The address of the first element.
    pub address: usize,
    pub axes: SmallVec<[Axis; 4]>,
}

/// Where a region's elements are in a file, or in a chunk that is in memory.
pub(crate) struct Placement {
    pub offset: u64,
    /// The distance from one of the region's elements to the next, in bytes.
    pub strides: Shape,
}

impl Region {
    /// Returns the same elements, packed in C order in a buffer at `address`.
    pub fn in_buffer(mut self, address: usize, element_size: usize) -> Self {
        let strides = self.packed(element_size).strides;
        self.axes.iter_mut().zip(strides).for_each(|(axis, stride)| axis.stride = stride as i64);
        Self { address, ..self }
    }

    /// Returns a box that has no address in memory yet. No count may be 0.
    pub fn of_box(starts: &[u64], counts: &[u64]) -> Self {
        let axis = |(&start, &count)| Axis { start, count, step: 1, stride: 0 };
        Self { address: 0, axes: starts.iter().zip(counts).map(axis).collect() }
    }

    /// Returns the number of elements on each axis.
    pub fn counts(&self) -> Shape {
        self.axes.iter().map(|axis| axis.count).collect()
    }

    /// Returns the number of all elements.
    pub fn elements(&self) -> u64 {
        self.axes.iter().map(|axis| axis.count).product()
    }

    /// Keeps the elements `first..end` of one axis. Returns false if that range is empty.
    pub fn narrow(&mut self, dimension: usize, first: u64, end: u64) -> bool {
        let axis = &mut self.axes[dimension];
        if first < end {
            self.address = self.address.wrapping_add_signed((first as i64 * axis.stride) as isize);
            let step = if end - first == 1 { 1 } else { axis.step };
            *axis = Axis { start: axis.at(first), count: end - first, step, stride: axis.stride };
        }
        first < end
    }

    /// Returns the region's part in a box, counted from the box's start, or None if it has none.
    pub fn within(&self, starts: impl Iterator<Item = u64>, shape: &[u64]) -> Option<Self> {
        let mut part = self.clone();
        for (dimension, (start, size)) in starts.zip(shape).enumerate() {
            let axis = self.axes[dimension];
            part.narrow(dimension, axis.before(start), axis.before(start + size)).then_some(())?;
            part.axes[dimension].start -= start;
        }
        Some(part)
    }

    /// Does what [`Self::within`] does, for one cell of a grid whose cells have this `shape`.
    pub fn in_cell(&self, cell: &[u64], shape: &[u64]) -> Option<Self> {
        self.within(cell.iter().zip(shape).map(|(at, size)| at * size), shape)
    }

    /// Returns where the elements are in a chunk that starts at `offset` and has these strides.
    pub fn placement(&self, offset: u64, strides: &[u64]) -> Placement {
        let each = || self.axes.iter().zip(strides);
        Placement {
            offset: offset + each().map(|(axis, stride)| axis.start * stride).sum::<u64>(),
            strides: each().map(|(axis, stride)| axis.step * stride).collect(),
        }
    }

    /// Returns where the elements are in a buffer that has only them, in C order.
    pub fn packed(&self, element_size: usize) -> Placement {
        Placement { offset: 0, strides: packed_strides(&self.counts(), element_size) }
    }

    /// Returns where the elements are in a buffer that has those of `outer`, in C order.
    pub fn placement_in(&self, outer: &Self, element_size: usize) -> Placement {
        let mut stored = outer.packed(element_size);
        for ((axis, outer), stride) in self.axes.iter().zip(&outer.axes).zip(&mut stored.strides) {
            stored.offset += (axis.start - outer.start) / outer.step * *stride;
            *stride *= axis.step.div_ceil(outer.step);
        }
        stored
    }

    /// Returns the region as the byte runs that the engine moves. `size` is an element's.
    pub fn runs(
        &self,
        stored: &Placement,
        size: usize,
        conversion: Option<&Conversion>,
    ) -> StridedRuns {
        let scaled = |real: isize| conversion.map_or(real, |conversion| conversion.scaled(real));
        let dimension = |(axis, &stride): (&Axis, &u64)| Dimension {
            count: axis.count,
            memory_stride: scaled(axis.stride as isize) as i64,
            file_stride: stride as i64,
        };
        let dimensions: SmallVec<[_; 4]> =
            self.axes.iter().zip(&stored.strides).map(dimension).collect();
        let address = scaled(self.address as isize) as usize;
        StridedRuns::new_unchecked(Piece { offset: stored.offset, address, size }, &dimensions)
    }

    /// Copies between the region's host memory and `stored`, whose offset is an address. A read
    /// writes to the region.
    ///
    /// # Safety
    /// Both are valid memory that nothing else uses during the call.
    pub unsafe fn copy(
        &self,
        direction: Direction,
        stored: &Placement,
        size: usize,
        conversion: Option<&Conversion>,
    ) -> Result<()> {
        // A list of points gives very many of these.
        if direction == Direction::Read && conversion.is_none() && self.elements() == 1 {
            // SAFETY: the caller's promise.
            unsafe {
                (self.address as *mut u8).copy_from_nonoverlapping(stored.offset as *const u8, size)
            };
            return Ok(());
        }
        let runs = self.runs(stored, size, conversion);
        let real =
            |scaled: isize| conversion.map_or(scaled, |conversion| conversion.unscaled(scaled));
        for (run, row) in runs.rows() {
            let chunk =
                StridedPointer { address: run.offset as usize, stride: row.file_stride as isize };
            let (address, stride) = (real(run.address as isize), real(row.memory_stride as isize));
            let memory = StridedPointer { address: address as usize, stride };
            let (from, to) =
                if direction == Direction::Read { (chunk, memory) } else { (memory, chunk) };
            // SAFETY: the caller's promise.
            unsafe {
                match (conversion, run.size) {
                    (Some(conversion), size) => {
                        conversion.apply_to_runs(from, to, row.count as usize, size)?
                    }
                    (_, 1) => copy_runs(from, to, row.count, 1),
                    (_, 2) => copy_runs(from, to, row.count, 2),
                    (_, 4) => copy_runs(from, to, row.count, 4),
                    (_, 8) => copy_runs(from, to, row.count, 8),
                    (_, size) => copy_runs(from, to, row.count, size),
                }
            }
        }
        Ok(())
    }

    /// Returns the position in the array of the element at `address`. Elements must not overlap.
    pub fn index_at(&self, address: usize) -> Shape {
        let backwards = self.axes.iter().map(|axis| (axis.count - 1) as i64 * axis.stride.min(0));
        let mut rest = address
            .wrapping_sub(self.address)
            .wrapping_add_signed(-backwards.sum::<i64>() as isize) as u64;
        let mut widest_first: Vec<_> = self.axes.iter().enumerate().collect();
        widest_first.sort_by_key(|(_, axis)| std::cmp::Reverse(axis.stride.unsigned_abs()));
        let mut indices = Shape::from_elem(0, self.axes.len());
        for (dimension, axis) in widest_first {
            let stride = axis.stride.unsigned_abs();
            let steps = rest.checked_div(stride).unwrap_or(0).min(axis.count - 1);
            rest -= steps * stride;
            indices[dimension] =
                axis.at(if axis.stride < 0 { axis.count - 1 - steps } else { steps });
        }
        indices
    }
}

/// Copies `count` runs. It is inlined, so that a constant `size` makes each copy one instruction.
#[inline(always)]
unsafe fn copy_runs(from: StridedPointer, to: StridedPointer, count: u64, size: usize) {
    for index in 0..count as usize {
        let (from, to) = (from.at(index).address as *const u8, to.at(index).address as *mut u8);
        // SAFETY: the promise made to `copy`.
        unsafe { to.copy_from_nonoverlapping(from, size) };
    }
}
