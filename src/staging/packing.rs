//! The application's memory of one request, as if it were packed into one sequence of bytes.
//!
//! The copy engine moves any part of that sequence to or from a contiguous buffer, in a few operations.

use std::ops::Range;

use crate::cuda::{BoxCopy, MemoryCopy, Stream};
use crate::error::Result;
use crate::storage::Direction;

/// With shorter copies, or shorter rows in one copy, the copy engine is much slower than a kernel.
pub(crate) const MIN_COPY: usize = 32 << 10;
/// See [`MIN_COPY`].
pub(crate) const MIN_ROW: usize = 128;

/// Equally long rows of memory. Packed, they follow each other from `position` on.
#[derive(Clone)]
pub(crate) struct PackedRows {
    pub position: usize,
    pub address: usize,
    pub width: usize,
    /// Counts and strides, the innermost first.
    pub dimensions: Vec<(usize, isize)>,
}

/// Planes of rows that one copy can move. The strides of a single row or plane mean nothing.
#[derive(Clone, Copy)]
struct Block {
    position: usize,
    address: usize,
    width: usize,
    counts: [usize; 2],
    strides: [usize; 2],
}

impl PackedRows {
    /// Returns one range of memory.
    pub fn range(position: usize, address: usize, width: usize) -> Self {
        Self { position, address, width, dimensions: Vec::new() }
    }

    /// Repeats all rows so far, `stride` bytes apart.
    pub fn repeat(&mut self, count: usize, stride: isize) {
        match self.dimensions.last_mut() {
            _ if count == 1 => {}
            None if stride == self.width as isize => self.width *= count,
            Some((inner, step)) if step.checked_mul(*inner as isize) == Some(stride) => {
                *inner *= count
            }
            _ => self.dimensions.push((count, stride)),
        }
    }

    /// Returns the position after the last row.
    pub fn end(&self) -> usize {
        self.position + self.dimensions.iter().fold(self.width, |size, it| size * it.0)
    }

    /// Returns the largest block that starts at `position`, and has at most `room` bytes.
    fn block_at(&self, position: usize, room: usize) -> Block {
        let (mut index, within) =
            ((position - self.position) / self.width, (position - self.position) % self.width);
        let width = room.min(self.width - within);
        let address = self.address + within;
        let mut block = Block { position, address, width, counts: [1; 2], strides: [0; 2] };
        // The size and the extent of what the next dimension repeats, while the block has all of that.
        let mut whole = (width == self.width).then_some((width, width));
        for (level, &(count, stride)) in self.dimensions.iter().enumerate() {
            let first = index % count;
            index /= count;
            block.address = block.address.wrapping_add_signed(first as isize * stride);
            let suits = |&(_, extent): &(usize, usize)| match level {
                0 => (extent as isize..1 << 31).contains(&stride),
                _ => {
                    level == 1
                        && (extent as isize..1 << 31).contains(&stride)
                        && (stride as usize).is_multiple_of(block.strides[0])
                }
            };
            whole = whole.filter(suits).and_then(|(size, _)| {
                let taken = (room / size).min(count - first);
                (block.counts[level], block.strides[level]) = (taken, stride as usize);
                (taken == count).then_some((size * count, stride as usize * count))
            });
        }
        block
    }
}

impl Block {
    fn size(&self) -> usize {
        self.width * self.counts[0] * self.counts[1]
    }

    fn is_one_row(&self) -> bool {
        self.counts == [1; 2]
    }

    /// Returns the copy between the block and its packed form at `packed`.
    fn copy(&self, direction: Direction, packed: usize) -> BoxCopy {
        let Self { address, width, counts, strides, .. } = *self;
        let pitch = strides[0].max(width);
        let mut sides = [
            (address, [pitch, strides[1].max(pitch * counts[0])]),
            (packed, [width, width * counts[0]]),
        ];
        if direction == Direction::Write {
            sides.reverse();
        }
        let [(to, to_strides), (from, from_strides)] = sides;
        BoxCopy { first: MemoryCopy { to, from, size: width }, counts, to_strides, from_strides }
    }
}

/// What the copies of a packing cost.
#[derive(Default)]
pub(crate) struct CopyCount {
    /// Copies of one row, which the driver can take in one batch.
    pub rows: usize,
    pub boxes: usize,
}

/// Rows of memory in the order of their positions, which may have gaps.
pub(crate) struct Packing(Vec<PackedRows>);

impl FromIterator<PackedRows> for Packing {
    fn from_iter<T: IntoIterator<Item = PackedRows>>(all: T) -> Self {
        let mut all = Vec::from_iter(all);
        all.dedup_by(|next, last| {
            let follows = (last.dimensions.len(), next.dimensions.len()) == (0, 0)
                && (last.end(), last.address + last.width) == (next.position, next.address);
            last.width += if follows { next.width } else { 0 };
            follows
        });
        Self(all)
    }
}

impl Packing {
    /// Returns the position after the last byte.
    pub fn end(&self) -> usize {
        self.0.last().map_or(0, PackedRows::end)
    }

    fn blocks(&self, positions: Range<usize>) -> impl Iterator<Item = Block> {
        let Range { start, end } = positions;
        let rest = &self.0[self.0.partition_point(|rows| rows.end() <= start)..];
        rest.iter().take_while(move |rows| rows.position < end).flat_map(move |rows| {
            let (mut position, end) = (start.max(rows.position), end.min(rows.end()));
            std::iter::from_fn(move || {
                let block = (position < end).then(|| rows.block_at(position, end - position))?;
                position += block.size();
                Some(block)
            })
        })
    }

    /// Counts the copies for these positions. Returns None if there are more than `most`, or if they have many
    /// short rows.
    pub fn count_copies(&self, positions: Range<usize>, most: usize) -> Option<CopyCount> {
        let mut count = CopyCount::default();
        for block in self.blocks(positions) {
            *if block.is_one_row() { &mut count.rows } else { &mut count.boxes } += 1;
            let is_slow = block.width < MIN_ROW && block.size() > MIN_COPY;
            (!is_slow && count.rows + count.boxes <= most).then_some(())?;
        }
        Some(count)
    }

    /// Queues the copies between these positions and the buffer at `packed`, which starts with the first of them.
    /// A read copies to the application's memory. After a failure, some may be queued.
    ///
    /// # Safety
    /// All that memory stays valid until the stream has been waited for.
    pub unsafe fn queue(
        &self,
        stream: &Stream,
        direction: Direction,
        positions: Range<usize>,
        packed: usize,
    ) -> Result<()> {
        let mut rows = Vec::new();
        // SAFETY: the caller's promise.
        unsafe {
            for block in self.blocks(positions.clone()) {
                let copy = block.copy(direction, packed + (block.position - positions.start));
                if block.is_one_row() { rows.push(copy.first) } else { stream.copy_box(copy)? }
            }
            match rows[..] {
                [] => Ok(()),
                [MemoryCopy { to, from, size }] => stream.copy(to, from, size),
                _ => stream.copy_all(&rows),
            }
        }
    }

    /// Returns the first and the last byte's address of each set of rows, whose strides are positive.
    pub fn ends(&self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|rows| [rows.address, rows.block_at(rows.end() - 1, 1).address])
    }

    /// Copies the host memory at these positions to the buffer at `packed`, which starts with the first of them.
    ///
    /// # Safety
    /// All that memory is valid, and nothing else writes to it during the call.
    pub unsafe fn gather(&self, positions: Range<usize>, packed: usize) {
        for Block { position, address, width, counts, strides } in self.blocks(positions.clone()) {
            let mut to = (packed + (position - positions.start)) as *mut u8;
            for plane in (0..counts[1]).map(|index| address + index * strides[1]) {
                for row in (0..counts[0]).map(|index| plane + index * strides[0]) {
                    // SAFETY: the caller's promise.
                    unsafe { to.copy_from_nonoverlapping(row as *const u8, width) };
                    to = to.wrapping_add(width);
                }
            }
        }
    }

    /// Returns the device memory at these positions. If that has been freed, this fails.
    pub fn fetch(&self, stream: &Stream, positions: Range<usize>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; positions.len()];
        let queued = self.blocks(positions.clone()).try_for_each(|block| {
            let packed = bytes[block.position - positions.start..].as_mut_ptr() as usize;
            // SAFETY: the bytes last until the copy has ended, and the driver checks the other side.
            unsafe { stream.copy_box_from_device(block.copy(Direction::Write, packed)) }
        });
        queued.and(stream.synchronize()).map(|()| bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_have_the_bytes_of_any_rows_in_order_and_strides_that_the_driver_takes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let mut rows = PackedRows::range(random.usize(..9), 1 << 30, random.usize(1..5));
            let mut addresses = Vec::from_iter(rows.address..rows.address + rows.width);
            let mut stride = rows.width as isize;
            for _ in 0..random.usize(..5) {
                let count = random.usize(1..5);
                stride = if random.u8(..4) == 0 { random.isize(-99..99) } else { stride };
                rows.repeat(count, stride);
                let shifted = |index: usize| {
                    addresses.iter().map(move |at| at.wrapping_add_signed(index as isize * stride))
                };
                addresses = (0..count).flat_map(shifted).collect();
                stride *= (count + random.usize(..2)) as isize;
            }
            let start = random.usize(..addresses.len());
            let end = random.usize(start..=addresses.len());
            let (origin, mut found) = (rows.position, Vec::new());
            for block in Packing(vec![rows]).blocks(origin + start..origin + end) {
                assert_eq!(block.position, origin + start + found.len());
                let BoxCopy { first, counts, to_strides: [pitch, plane], .. } =
                    block.copy(Direction::Read, 0);
                assert!(pitch >= first.size && plane % pitch == 0 && plane / pitch >= counts[0]);
                for row in 0..counts[0] * counts[1] {
                    let address = first.to + row % counts[0] * pitch + row / counts[0] * plane;
                    found.extend(address..address + first.size);
                }
            }
            assert_eq!(found, addresses[start..end]);
        }
    }
}
