//! Dividing a region along a grid of chunks. Each part is computed from its number, so no list
//! grows with the array.

use std::ops::Range;

use smallvec::SmallVec;

use super::description::{Shape, unravel};
use super::region::{Axis, Region};

/// The elements that a region has in one chunk.
#[derive(Clone)]
pub(crate) struct Part {
    /// The chunk's position in the grid.
    pub chunk: Shape,
    /// The elements, counted from the chunk's start.
    pub region: Region,
    /// How many parts lie in the same shard, this one included.
    pub siblings: u64,
}

/// A region, divided into one part for each chunk. A shard's parts have consecutive numbers.
pub(crate) struct Partition {
    pub region: Region,
    lines: SmallVec<[AxisChunks; 4]>,
    chunk_shape: Shape,
    pub parts: u64,
}

/// The chunks that one axis touches, numbered from 0.
#[derive(Clone, Copy)]
struct AxisChunks {
    axis: Axis,
    chunk: u64,
    shard: u64,
}

impl AxisChunks {
    fn skips_chunks(self) -> bool {
        self.axis.step >= self.chunk
    }

    /// Returns the number of the chunk that has this element of the axis.
    fn number_of(self, index: u64) -> u64 {
        let Self { axis, chunk, .. } = self;
        if self.skips_chunks() { index } else { axis.at(index) / chunk - axis.start / chunk }
    }

    fn count(self) -> u64 {
        self.number_of(self.axis.count - 1) + 1
    }

    fn position_of(self, number: u64) -> u64 {
        let Self { axis, chunk, .. } = self;
        if self.skips_chunks() { axis.at(number) / chunk } else { axis.start / chunk + number }
    }

    /// Returns the numbers of the chunks in the same shard.
    fn siblings_of(self, number: u64) -> Range<u64> {
        let start = self.position_of(number) * self.chunk / self.shard * self.shard;
        let [first, end] = [start, start + self.shard].map(|position| self.axis.before(position));
        self.number_of(first)..self.number_of(end - 1) + 1
    }
}

impl Partition {
    /// Divides a region. `shard_shape` must be a multiple of `chunk_shape`.
    pub fn new(region: Region, chunk_shape: &[u64], shard_shape: &[u64]) -> Self {
        let line = |at: usize| AxisChunks {
            axis: region.axes[at],
            chunk: chunk_shape[at],
            shard: shard_shape[at],
        };
        let lines: SmallVec<[_; 4]> = (0..region.axes.len()).map(line).collect();
        let parts = lines.iter().map(|line| line.count()).product();
        Self { region, lines, chunk_shape: chunk_shape.into(), parts }
    }

    /// Computes the part that has this number, which is below `parts`.
    pub fn part(&self, mut number: u64) -> Part {
        // Each dimension in turn narrows the search to one layer of shards.
        let (mut siblings, mut firsts, mut counts) = (self.parts, Shape::new(), Shape::new());
        for line in &self.lines {
            let layer = siblings / line.count();
            let shard = line.siblings_of(number / layer);
            number -= shard.start * layer;
            siblings = (shard.end - shard.start) * layer;
            firsts.push(shard.start);
            counts.push(shard.end - shard.start);
        }
        let numbers =
            unravel(number, &counts).into_iter().zip(firsts).map(|(at, first)| first + at);
        let chunk: Shape =
            numbers.zip(&self.lines).map(|(number, line)| line.position_of(number)).collect();
        let region = self.region.in_cell(&chunk, &self.chunk_shape).expect("it touches that chunk");
        Part { chunk, region, siblings }
    }

    /// Returns, for each axis, the most elements that one part has.
    pub fn largest_part(&self) -> Shape {
        let most = |line: &AxisChunks| line.axis.count.min(line.chunk.div_ceil(line.axis.step));
        self.lines.iter().map(most).collect()
    }
}

/// A way to share one chunk's part among threads.
pub(crate) struct Slicing {
    /// How many slices each axis is cut into.
    counts: Shape,
    pub slices: u64,
}

impl Slicing {
    /// Cuts a part of this shape into about `wanted` slices, along its slowest axes first.
    pub fn new(shape: &[u64], slowest_first: &[usize], mut wanted: u64) -> Self {
        let mut counts = Shape::from(shape);
        for &dimension in slowest_first {
            counts[dimension] = shape[dimension].min(wanted.max(1));
            wanted = wanted.div_ceil(counts[dimension]);
        }
        Self { slices: counts.iter().product(), counts }
    }

    /// Narrows a part's region to one slice. Returns false if the slice is empty.
    pub fn narrow(&self, region: &mut Region, slice: u64) -> bool {
        unravel(slice, &self.counts).into_iter().enumerate().all(|(dimension, at)| {
            let (count, slices) = (region.axes[dimension].count, self.counts[dimension]);
            let bound = |at: u64| (u128::from(count) * u128::from(at) / u128::from(slices)) as u64;
            region.narrow(dimension, bound(at), bound(at + 1))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::array::description::packed_strides;

    /// Each element's address, with its position in the array.
    fn elements(region: &Region, origin: &[u64]) -> Vec<(usize, Shape)> {
        let element = |number| {
            let each = unravel(number, &region.counts()).into_iter().zip(&region.axes);
            let address =
                each.clone().map(|(at, axis)| at as usize * axis.stride as usize).sum::<usize>();
            let position = each.zip(origin).map(|((at, axis), origin)| origin + axis.at(at));
            (region.address + address, position.collect())
        };
        (0..region.elements()).map(element).collect()
    }

    #[test]
    fn the_slices_of_the_parts_have_each_element_once_and_a_shards_parts_are_together() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..2000 {
            let rank = random.usize(0..4);
            let mut shape = |most| (0..rank).map(|_| random.u64(1..=most)).collect::<Shape>();
            let (counts, steps, starts, chunk, per_shard) =
                (shape(7), shape(6), shape(9), shape(5), shape(3));
            let strides = packed_strides(&counts, 1);
            let axis = |at: usize| Axis {
                start: starts[at] - 1,
                count: counts[at],
                step: steps[at],
                stride: strides[at] as i64,
            };
            let region = Region { address: 0, axes: (0..rank).map(axis).collect() };
            let shard: Shape =
                chunk.iter().zip(&per_shard).map(|(size, count)| size * count).collect();
            let partition = Partition::new(region.clone(), &chunk, &shard);
            let slicing =
                Slicing::new(&partition.largest_part(), &Vec::from_iter(0..rank), random.u64(1..9));

            let (mut found, mut shards) = (Vec::new(), BTreeMap::<Shape, (u64, u64, u64)>::new());
            for number in 0..partition.parts {
                let part = partition.part(number);
                let shard =
                    part.chunk.iter().zip(&per_shard).map(|(at, count)| at / count).collect();
                let (first, seen, _) = shards.entry(shard).or_insert((number, 0, part.siblings));
                assert_eq!(*first + *seen, number);
                *seen += 1;
                let origin: Shape =
                    part.chunk.iter().zip(&chunk).map(|(at, size)| at * size).collect();
                for slice in 0..slicing.slices {
                    let mut region = part.region.clone();
                    if slicing.narrow(&mut region, slice) {
                        found.extend(elements(&region, &origin));
                    }
                }
            }
            assert!(shards.values().all(|(_, seen, siblings)| seen == siblings));
            found.sort();
            assert_eq!(found, elements(&region, &vec![0; rank]));
        }
    }
}
