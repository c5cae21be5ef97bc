//! Choosing a field's chunks and shards from the ranks' blocks, and the one rank that writes each shard.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::field::Block;
use crate::array::description::{Shape, unravel};

/// Cuts a box down to about `room` elements, the slowest dimension first. The result divides the box if it can.
fn cut(shape: &[u64], room: u64) -> Shape {
    let mut part = Shape::from(shape);
    for at in 0..part.len() {
        let (length, rest) = (part[at], part[at + 1..].iter().product::<u64>());
        let most = (room / rest).clamp(1, length);
        let divisor = (most.div_ceil(4)..=most).rev().find(|&size| length.is_multiple_of(size));
        part[at] = divisor.unwrap_or_else(|| length.div_ceil(length.div_ceil(most)));
    }
    part
}

/// Returns the shapes of a chunk and of a shard. Where the blocks are equal, each has whole shards if that is possible.
pub(super) fn chunk_and_shard(
    blocks: &[Block],
    element_size: usize,
    given_chunk: Option<&Shape>,
) -> [Shape; 2] {
    const CHUNK_BYTES: u64 = 2 << 20;
    const MIN_SHARD_BYTES: u64 = 16 << 20;
    // One thread writes a shard. A few ranks need many threads, and many ranks need few files.
    let (size, shards_for_each) = (element_size as u64, (1024 / blocks.len() as u64).clamp(1, 16));
    let longest = |at: usize| blocks.iter().map(|block| block.count[at]).max().unwrap_or(0).max(1);
    let largest = Shape::from_iter((0..blocks[0].count.len()).map(longest));
    let chunk = given_chunk.cloned().unwrap_or_else(|| cut(&largest, CHUNK_BYTES / size));
    let counts =
        Shape::from_iter(largest.iter().zip(&chunk).map(|(length, size)| length.div_ceil(*size)));
    let (chunks, chunk_bytes) =
        (counts.iter().product::<u64>(), chunk.iter().product::<u64>() * size);
    let in_shard = chunks.div_ceil(shards_for_each).max(MIN_SHARD_BYTES / chunk_bytes).min(1 << 20);
    let shard =
        cut(&counts, in_shard).iter().zip(&chunk).map(|(count, size)| count * size).collect();
    [chunk, shard]
}

/// Returns a block's part in each shard that it reaches, with the shard's position.
fn parts_of(block: &Block, shard: &[u64]) -> impl Iterator<Item = (Shape, Block)> {
    let dimensions = || 0..shard.len();
    let end = |at: usize| block.start[at] + block.count[at];
    let counts = Shape::from_iter(
        dimensions().map(|at| end(at).div_ceil(shard[at]) - block.start[at] / shard[at]),
    );
    let cells = if block.elements() == 0 { 0 } else { counts.iter().product() };
    (0..cells).map(move |index| {
        let mut cell = unravel(index, &counts);
        let (start, count) = (0..shard.len())
            .map(|at| {
                cell[at] += block.start[at] / shard[at];
                let start = block.start[at].max(cell[at] * shard[at]);
                (start, (block.start[at] + block.count[at]).min((cell[at] + 1) * shard[at]) - start)
            })
            .unzip();
        (cell, Block { start, count })
    })
}

/// Returns each block that no lower rank has too, with its rank.
fn distinct(blocks: &[Block]) -> Vec<(usize, &Block)> {
    let mut seen = HashSet::new();
    blocks.iter().enumerate().filter(|(_, block)| seen.insert(*block)).collect()
}

/// Returns two ranks whose blocks differ, and have an element in common.
pub(super) fn first_overlap(blocks: &[Block], shard: &[u64]) -> Option<[usize; 2]> {
    let mut ranks_in = HashMap::<Shape, Vec<usize>>::new();
    for (rank, block) in distinct(blocks) {
        let starts_inside = |one: &Block, other: &Block, at: usize| {
            one.start[at] < other.start[at] + other.count[at]
        };
        let meets = |other: &Block| {
            (0..shard.len())
                .all(|at| starts_inside(block, other, at) && starts_inside(other, block, at))
        };
        for (cell, _) in parts_of(block, shard) {
            let earlier = ranks_in.entry(cell).or_default();
            if let Some(&other) = earlier.iter().find(|&&other| meets(&blocks[other])) {
                return Some([other, rank]);
            }
            earlier.push(rank);
        }
    }
    None
}

/// One rank's part in writing a field. A shard's *owner* is the rank that has most of it. The others hand it their
/// *pieces*, which lie one after another in a file of the sender's.
#[derive(Debug, Default)]
pub(super) struct Duties {
    /// The parts of the rank's block that lie in its own shards.
    pub own: Vec<Block>,
    /// The other parts, in the order of its file.
    pub sent: Vec<Block>,
    /// For each other rank, the pieces that it has for this one, and how many elements come before each in its file.
    pub received: BTreeMap<usize, Vec<(Block, u64)>>,
}

impl Duties {
    /// Returns the number of elements that the rank writes.
    pub fn elements(&self) -> u64 {
        self.own
            .iter()
            .chain(self.received.values().flatten().map(|it| &it.0))
            .map(Block::elements)
            .sum()
    }

    /// Works out the duties of one rank. Of equal blocks, only the first counts.
    pub fn of(rank: usize, blocks: &[Block], shard: &[u64]) -> Self {
        let (distinct, mut owners) = (distinct(blocks), HashMap::new());
        for &(other, block) in &distinct {
            for (cell, part) in parts_of(block, shard) {
                let claim = (part.elements(), Reverse(other));
                owners.entry(cell).and_modify(|best| *best = claim.max(*best)).or_insert(claim);
            }
        }
        let mut duties = Self::default();
        for (sender, block) in distinct {
            let mut before = 0;
            for (cell, part) in parts_of(block, shard) {
                let (Reverse(owner), elements) = (owners[&cell].1, part.elements());
                match (sender == rank, owner == rank) {
                    (true, true) => duties.own.push(part),
                    (true, false) => duties.sent.push(part),
                    (false, true) => {
                        duties.received.entry(sender).or_default().push((part, before))
                    }
                    (false, false) => {}
                }
                before += if owner == sender { 0 } else { elements };
            }
        }
        // One selection is written faster than several.
        if duties.sent.is_empty() && !duties.own.is_empty() {
            duties.own = vec![blocks[rank].clone()];
        }
        duties
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Splits a shape among a grid of ranks, as evenly as possible.
    fn split(shape: &[u64], grid: &[u64]) -> Vec<Block> {
        let block = |rank| {
            let (place, edge) =
                (unravel(rank, grid), |at: usize, index: u64| shape[at] * index / grid[at]);
            let (start, count) = (0..shape.len())
                .map(|at| (edge(at, place[at]), edge(at, place[at] + 1) - edge(at, place[at])))
                .unzip();
            Block { start, count }
        };
        (0..grid.iter().product()).map(block).collect()
    }

    #[test]
    fn each_element_is_written_once_and_each_shard_by_one_rank() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let rank = random.usize(..4);
            let [shape, grid, shard] =
                [12, 4, 7].map(|most| Shape::from_iter((0..rank).map(|_| random.u64(1..most))));
            let blocks = split(&shape, &grid);
            assert_eq!(first_overlap(&blocks, &shard), None);
            let duties =
                Vec::from_iter((0..blocks.len()).map(|rank| Duties::of(rank, &blocks, &shard)));
            let (mut writers, mut elements) = (HashMap::new(), HashSet::new());
            for (writer, Duties { own, received, .. }) in duties.iter().enumerate() {
                for (&sender, (piece, before)) in
                    received.iter().flat_map(|(rank, all)| all.iter().map(move |it| (rank, it)))
                {
                    let earlier = duties[sender].sent.iter().take_while(|it| *it != piece);
                    assert!(
                        duties[sender].sent.contains(piece)
                            && earlier.map(Block::elements).sum::<u64>() == *before
                    );
                }
                for block in own.iter().chain(received.values().flatten().map(|it| &it.0)) {
                    assert!(
                        parts_of(block, &shard)
                            .all(|(cell, _)| *writers.entry(cell).or_insert(writer) == writer)
                    );
                    assert!(
                        parts_of(block, &[1; 3][..rank])
                            .all(|(element, _)| elements.insert(element))
                    );
                }
            }
            assert_eq!(elements.len() as u64, shape.iter().product::<u64>());
        }
    }

    #[test]
    fn equal_blocks_need_no_pieces_and_few_files() {
        for (side, ranks, files) in [(512, 1, 16), (1000, 2, 25), (4096, 16, 1), (48, 2, 1)] {
            let blocks = split(&[side; 3], &[ranks; 3]);
            let [chunk, shard] = chunk_and_shard(&blocks, 8, None);
            let duties = Duties::of(blocks.len() - 1, &blocks, &shard);
            assert!(duties.sent.is_empty() && duties.received.is_empty(), "{shard:?}");
            assert!(
                chunk.iter().product::<u64>() * 8 <= 2 << 20
                    && parts_of(&blocks[0], &shard).count() <= files,
                "{chunk:?} {shard:?}"
            );
        }
    }
}
