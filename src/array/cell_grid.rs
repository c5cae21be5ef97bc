//! Cells, the units in which several selections or a list of indices are served. A cell is a chunk,
//! or a slab of a large chunk that is not compressed.

use std::ops::Range;

use smallvec::SmallVec;

use super::dataset::Grid;
use super::description::{Shape, slab_shape};

/// The size limit of a slab.
const MAX_SLAB: u64 = 1 << 20;

/// How one dimension is divided.
struct Line {
    chunk: u64,
    cell: u64,
    cells_in_chunk: u64,
    cells_in_shard: u64,
    shards: u64,
    /// What the next shard adds to a key, and what the next cell in a shard does.
    shard_weight: u128,
    cell_weight: u128,
}

/// An array's cells. Each has a key, which is the sum of a term for each dimension. The cells of a
/// shard have neighbouring keys.
pub(crate) struct CellGrid {
    lines: SmallVec<[Line; 4]>,
    keys_in_shard: u128,
    /// The size of a cell.
    pub bytes: u64,
}

impl CellGrid {
    /// Divides a grid. With `cuts_chunks`, a large chunk has several cells.
    pub fn new(grid: &Grid, cuts_chunks: bool) -> Self {
        let (mut cell, size) = (grid.chunk_shape.clone(), grid.element.size() as u64);
        if cuts_chunks {
            let order = grid.slowest_first();
            let stored: Shape = order.iter().map(|&at| cell[at]).collect();
            order
                .into_iter()
                .zip(slab_shape(&stored, MAX_SLAB / size))
                .for_each(|(at, length)| cell[at] = length);
        }
        let line = |at: usize| {
            let (length, chunk, shard) =
                (grid.shape[at].max(1), grid.chunk_shape[at], grid.shard_shape[at]);
            let cells_in_chunk = chunk.min(length).div_ceil(cell[at]);
            // Counting no cells far past the array's edge keeps the keys below 2^127.
            let cells_in_shard = shard.min(length).div_ceil(chunk) * cells_in_chunk;
            let (shards, shard_weight, cell_weight) = (length.div_ceil(shard), 0, 0);
            Line {
                chunk,
                cell: cell[at],
                cells_in_chunk,
                cells_in_shard,
                shards,
                shard_weight,
                cell_weight,
            }
        };
        let (mut lines, mut weight) = (SmallVec::<[_; 4]>::from_iter((0..cell.len()).map(line)), 1);
        for line in lines.iter_mut().rev() {
            (line.cell_weight, weight) = (weight, weight * u128::from(line.cells_in_shard));
        }
        let keys_in_shard = weight;
        for line in lines.iter_mut().rev() {
            (line.shard_weight, weight) = (weight, weight * u128::from(line.shards));
        }
        Self { lines, keys_in_shard, bytes: cell.iter().product::<u64>() * size }
    }

    /// Returns what an index in one dimension adds to the key of its cell.
    pub fn term(&self, dimension: usize, index: u64) -> u128 {
        let line = &self.lines[dimension];
        let cell = index / line.chunk * line.cells_in_chunk + index % line.chunk / line.cell;
        u128::from(cell / line.cells_in_shard) * line.shard_weight
            + u128::from(cell % line.cells_in_shard) * line.cell_weight
    }

    /// Returns the indices of one dimension that share a cell with `index`.
    pub fn span(&self, dimension: usize, index: u64) -> Range<u64> {
        let Line { chunk, cell, .. } = self.lines[dimension];
        let start = index - index % chunk % cell;
        start..start + cell.min(chunk - start % chunk)
    }

    /// Returns the position of a cell's first element in the array.
    pub fn start_of(&self, key: u128) -> Shape {
        let start = |line: &Line| {
            let shard = (key / line.shard_weight % u128::from(line.shards)) as u64;
            let cell = shard * line.cells_in_shard
                + (key / line.cell_weight % u128::from(line.cells_in_shard)) as u64;
            cell / line.cells_in_chunk * line.chunk + cell % line.cells_in_chunk * line.cell
        };
        self.lines.iter().map(start).collect()
    }

    /// Returns a number that the cells of one shard have in common.
    pub fn shard_of(&self, key: u128) -> u128 {
        key / self.keys_in_shard
    }
}
