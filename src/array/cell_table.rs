//! Sorting several selections, or lists of indices, by the cells that they touch, so that each cell
//! is read or written once.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::cell_grid::CellGrid;
use super::dataset::Grid;
use super::description::{Shape, cell_start};
use super::index_list::{IndexList, Run, regions_of};
use super::partition::Part;
use super::region::Region;
use crate::storage::Direction;

/// The elements that one of a request's selections has in one source.
pub(crate) struct Share {
    /// The selection's number in the request.
    pub selection: usize,
    pub region: Region,
    pub lists: Arc<[IndexList]>,
}

/// A share, with the sorted runs of each of its lists.
struct SortedShare {
    share: Share,
    runs: Vec<Vec<Run>>,
}

/// The cells that some shares touch. They are numbered in the order of their keys.
pub(crate) struct CellTable {
    pub cells: CellGrid,
    chunk_shape: Shape,
    shares: Vec<SortedShare>,
    /// The key of a cell, and the number of a share that touches it. Sorted.
    entries: Vec<(u128, usize)>,
    /// Where each cell's entries start, and where the last one's end.
    starts: Vec<usize>,
}

impl SortedShare {
    fn new(share: Share, cells: &CellGrid, direction: Direction) -> Self {
        let runs_of = |list: &IndexList| {
            let key_of = |entry: &[u64]| {
                list.dimensions.iter().zip(entry).map(|(&at, &index)| cells.term(at, index)).sum()
            };
            list.runs(key_of, direction == Direction::Write)
        };
        Self { runs: share.lists.iter().map(runs_of).collect(), share }
    }

    /// Returns the dimensions that no list has.
    fn regular(&self) -> impl Iterator<Item = usize> {
        let is_listed = |at| self.share.lists.iter().any(|list| list.dimensions.contains(&at));
        (0..self.share.region.axes.len()).filter(move |&at| !is_listed(at))
    }

    /// Returns the keys of the cells that the share touches.
    fn keys(&self, cells: &CellGrid) -> Vec<u128> {
        let of_axis = |at: usize| {
            let axis = self.share.region.axes[at];
            let next = |&index: &u64| {
                Some(axis.before(cells.span(at, axis.at(index)).end)).filter(|&it| it < axis.count)
            };
            Vec::from_iter(
                std::iter::successors(Some(0), next).map(|index| cells.term(at, axis.at(index))),
            )
        };
        let of_list = |runs: &Vec<Run>| {
            Vec::from_iter(runs.chunk_by(|one, next| one.key == next.key).map(|same| same[0].key))
        };
        let terms = self.regular().map(of_axis).chain(self.runs.iter().map(of_list));
        terms.fold(vec![0], |sums, terms| {
            sums.iter().flat_map(|sum| terms.iter().map(move |term| sum + term)).collect()
        })
    }

    /// Returns the region with its regular axes narrowed to the cell at `start` and counted from
    /// `origin`, and each list's runs in that cell.
    fn in_cell(
        &self,
        cells: &CellGrid,
        start: &[u64],
        origin: &[u64],
    ) -> (Region, SmallVec<[&[Run]; 4]>) {
        let mut region = self.share.region.clone();
        for at in self.regular() {
            let (axis, span) = (region.axes[at], cells.span(at, start[at]));
            region.narrow(at, axis.before(span.start), axis.before(span.end));
            region.axes[at].start -= origin[at];
        }
        let runs = self.share.lists.iter().zip(&self.runs).map(|(list, runs)| {
            let key: u128 = list.dimensions.iter().map(|&at| cells.term(at, start[at])).sum();
            &runs[runs.partition_point(|run| run.key < key)
                ..runs.partition_point(|run| run.key <= key)]
        });
        (region, runs.collect())
    }
}

impl CellTable {
    /// Sorts the shares of one source. With `cuts_chunks`, a large chunk has several cells.
    pub fn new(shares: Vec<Share>, grid: &Grid, direction: Direction, cuts_chunks: bool) -> Self {
        let cells = CellGrid::new(grid, cuts_chunks);
        let shares: Vec<_> =
            shares.into_iter().map(|share| SortedShare::new(share, &cells, direction)).collect();
        let mut entries = Vec::new();
        for (number, share) in shares.iter().enumerate() {
            entries.extend(share.keys(&cells).into_iter().map(|key| (key, number)));
        }
        entries.sort_unstable();
        let is_start = |&at: &usize| {
            at == 0 || entries.get(at).is_none_or(|entry| entry.0 != entries[at - 1].0)
        };
        let starts = (0..=entries.len()).filter(is_start).collect();
        Self { cells, chunk_shape: grid.chunk_shape.clone(), shares, entries, starts }
    }

    /// Returns the number of cells.
    pub fn count(&self) -> u64 {
        self.starts.len() as u64 - 1
    }

    fn key_of(&self, cell: u64) -> u128 {
        self.entries[self.starts[cell as usize]].0
    }

    /// Returns the first cell whose key does not satisfy `is_before`.
    fn first_cell(&self, is_before: impl Fn(u128) -> bool) -> u64 {
        self.starts[..self.count() as usize]
            .partition_point(|&start| is_before(self.entries[start].0)) as u64
    }

    /// Returns the cells that share a shard with this one.
    pub fn siblings_of(&self, cell: u64) -> Range<u64> {
        let shard = self.cells.shard_of(self.key_of(cell));
        self.first_cell(|key| self.cells.shard_of(key) < shard)
            ..self.first_cell(|key| self.cells.shard_of(key) <= shard)
    }

    /// Returns the cell that starts a chunk, if a share touches it.
    pub fn cell_of(&self, chunk: &[u64]) -> Option<u64> {
        let start = cell_start(chunk, &self.chunk_shape);
        let key = start.into_iter().enumerate().map(|(at, index)| self.cells.term(at, index)).sum();
        Some(self.first_cell(|other| other < key))
            .filter(|&cell| cell < self.count() && self.key_of(cell) == key)
    }

    fn shares_in(&self, cell: u64) -> impl Iterator<Item = &SortedShare> {
        let entries = &self.entries[self.starts[cell as usize]..self.starts[cell as usize + 1]];
        entries.iter().map(|&(_, number)| &self.shares[number])
    }

    /// Returns the position of the chunk or shard of this shape that has a cell.
    fn position_of(&self, cell: u64, shape: &[u64]) -> Shape {
        self.cells
            .start_of(self.key_of(cell))
            .iter()
            .zip(shape)
            .map(|(index, size)| index / size)
            .collect()
    }

    /// Returns the box around all that is selected in these cells, as a part of their chunk or shard,
    /// which has this `shape`.
    pub fn part(&self, cells: Range<u64>, shape: &[u64]) -> Part {
        let (chunk, siblings) =
            (self.position_of(cells.start, shape), self.siblings_of(cells.start));
        let origin = cell_start(&chunk, shape);
        let (mut firsts, mut ends) = (Shape::from(shape), Shape::from_elem(0, shape.len()));
        let mut include = |region: &Region, at: usize| {
            firsts[at] = firsts[at].min(region.axes[at].start);
            ends[at] = ends[at].max(region.axes[at].last() + 1);
        };
        for cell in cells {
            let start = self.cells.start_of(self.key_of(cell));
            for share in self.shares_in(cell) {
                let (mut region, runs) = share.in_cell(&self.cells, &start, &origin);
                share.regular().for_each(|at| include(&region, at));
                for (list, runs) in share.share.lists.iter().zip(runs) {
                    for run in runs {
                        region.axes[list.dimensions[0]].stride = 0;
                        list.narrow(&mut region, run, &origin);
                        list.dimensions.iter().for_each(|&at| include(&region, at));
                    }
                }
            }
        }
        let counts: Shape = ends.iter().zip(&firsts).map(|(end, first)| end - first).collect();
        Part {
            chunk,
            region: Region::of_box(&firsts, &counts),
            siblings: siblings.end - siblings.start,
        }
    }

    /// Returns what is selected in a cell, as regions of its chunk or shard, which has this `shape`.
    /// Each comes with the number of its selection.
    pub fn pieces(
        &self,
        cell: u64,
        shape: &[u64],
    ) -> impl Iterator<Item = (usize, Region)> + use<'_> {
        let start = self.cells.start_of(self.key_of(cell));
        let origin: Shape =
            start.iter().zip(shape).map(|(index, size)| index - index % size).collect();
        self.shares_in(cell).flat_map(move |sorted| {
            let (region, runs) = sorted.in_cell(&self.cells, &start, &origin);
            regions_of(region, &sorted.share.lists, runs, origin.clone())
                .map(|region| (sorted.share.selection, region))
        })
    }
}
