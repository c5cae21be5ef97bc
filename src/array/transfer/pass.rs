//! How a request's parts of one source are grouped, or sliced, into tasks.

use std::ops::Range;
use std::sync::Arc;

use crate::array::cell_table::{CellTable, Share};
use crate::array::chunk_cache;
use crate::array::codec::Recipe;
use crate::array::dataset::{ChunkSource, Grid};
use crate::array::partition::{Part, Partition, Slicing};
use crate::array::region::{Axis, Region};
use crate::config::{GpuDecode, Settings};
use crate::engine::{MIN_SHARED_TASK, TaskSizes};
use crate::storage::Direction;

/// The time of an open and of a system call, in bytes that take as long to read from the page
/// cache. The cost of an open also limits the files that one task has open.
const OPEN_COST: u64 = 128 << 10;
pub(crate) const CALL_COST: u64 = 4 << 10;
/// The size limit of a slice, since some sources hold a whole slice in memory.
const MAX_SLICE: usize = 16 << 20;

/// The whole request, as far as it decides the size of a task.
pub(crate) struct Workload<'a> {
    pub direction: Direction,
    /// The size of all selected elements, as they are stored.
    pub bytes: u64,
    pub settings: &'a Settings,
}

/// The tasks that move one source's part of the request.
pub(crate) struct Pass {
    pub source: Arc<dyn ChunkSource>,
    /// The number of the pass's route, and of its first task, in the plan.
    pub route: usize,
    pub first_task: u64,
    /// The number of a selection that has a share in the pass.
    pub selection: usize,
    /// Whether any of its selections relies on the array's attributes.
    pub unpacks: bool,
    /// Whether all of the pass's chunks would fit in the cache.
    pub may_cache: bool,
    parts: Parts,
    /// This is 1 if parts are sliced.
    parts_per_task: u64,
}

/// Where a pass's parts come from.
#[allow(clippy::large_enum_variant, reason = "the larger one is the usual one")]
enum Parts {
    /// One region, whose parts are computed as they are needed.
    Region(Partition, Slicing),
    /// A part is a cell of the table.
    Cells(CellTable),
    /// A part is the cells of one shard, which is rewritten.
    Shards(CellTable, Vec<Range<u64>>),
}

/// A part, and where to find what is selected in it.
#[derive(Clone)]
pub(crate) struct Visit {
    pub part: Part,
    /// The number of the selection that has all of the part's region, or else the part's first cell.
    pub contents: Contents,
}

/// What is selected in a part's region.
#[derive(Clone, Copy)]
pub(crate) enum Contents {
    /// All of it, by the selection with this number.
    Whole(usize),
    /// The pieces of the cells from this one on.
    Pieces(u64),
}

/// Returns how many separate rows the elements of a part with these counts lie in.
pub(crate) fn rows_of(grid: &Grid, axes: &[Axis], counts: &[u64]) -> u64 {
    let is_row = |&at: &usize| grid.strides[at] == grid.element.size() as u64 && axes[at].step == 1;
    counts.iter().product::<u64>()
        / (0..counts.len()).filter(is_row).map(|at| counts[at]).max().unwrap_or(1)
}

impl Workload<'_> {
    /// Returns the cost of a part, of which `siblings` share a file.
    fn cost(&self, grid: &Grid, moving: u64, siblings: u64) -> u64 {
        let opening = if self.settings.is_remote { 8 * OPEN_COST } else { OPEN_COST };
        moving + CALL_COST + if grid.has_files { opening / siblings } else { 0 }
    }

    /// Returns the cost that one task should have, if a pass has `cost` in all.
    fn share(&self, cost: u64) -> u64 {
        // A second task for each thread lets its first copy overlap a read.
        let share = cost.max(self.bytes) / (2 * self.settings.nthreads as u64);
        share.max(if self.settings.is_remote { 1 << 20 } else { MIN_SHARED_TASK as u64 })
    }

    fn sizes(&self) -> TaskSizes {
        TaskSizes::of(self.settings, self.direction, false)
    }

    fn parts_per_task(&self, parts: u64, cost: u64) -> u64 {
        (self.share(parts.saturating_mul(cost)).min(self.sizes().packed as u64) / cost).max(1)
    }

    /// Returns how many tasks should share each of so many compressed chunks. Only chunks that
    /// consist of blocks can be shared.
    fn slices_of_blocks(&self, source: &dyn ChunkSource, chunks: u64, selected: u64) -> u64 {
        // The tasks on either side of a cut both decode the block that it goes through.
        const MIN_SLICE: u64 = 2 << 20;
        let (grid, threads) = (source.grid(), self.settings.nthreads as u64);
        let has_blocks = grid.codecs.with_blocks(grid.chunk_bytes).is_some();
        // The GPU takes only whole chunks.
        let stays_whole = grid.chunk_bytes <= Recipe::MAX_CHUNK
            && (chunks >= threads || self.settings.gpu_decode == GpuDecode::On);
        if self.direction == Direction::Write
            || !has_blocks
            || stays_whole
            || !source.can_share_chunks()
        {
            return 1;
        }
        let wanted = (2 * threads).div_ceil(chunks).max(selected.div_ceil(MAX_SLICE as u64 / 2));
        wanted.min(selected / MIN_SLICE).max(1)
    }

    /// Divides one region, and returns its parts with their number in a task.
    fn divide(
        &self,
        source: &dyn ChunkSource,
        region: Region,
        replaces: bool,
        converts: bool,
    ) -> (Parts, u64) {
        let (grid, settings) = (source.grid(), self.settings);
        let shards = Partition::new(region.clone(), &grid.shard_shape, &grid.shard_shape).parts;
        let partition = Partition::new(
            region,
            if replaces { &grid.shard_shape } else { &grid.chunk_shape },
            &grid.shard_shape,
        );
        let (largest, axes) = (partition.largest_part(), &partition.region.axes);
        let selected = largest.iter().product::<u64>() * grid.element.size() as u64;
        let is_divisible = grid.is_divisible && !replaces;
        let is_cached = |number| {
            chunk_cache::get(source.id(), &partition.part(number).chunk)
                .is_some_and(|it| it.stored.is_none())
        };
        let moving = if is_divisible {
            selected
                .saturating_add(rows_of(grid, axes, &largest).saturating_mul(CALL_COST))
                .min(grid.chunk_bytes)
        } else if !replaces && is_cached(0) && is_cached(partition.parts - 1) {
            selected
        } else {
            grid.chunk_bytes
        };
        let cost = self.cost(grid, moving, partition.parts / shards);

        let lies_as_stored = |(at, axis): (usize, &Axis)| {
            largest[at] == 1 || (axis.step, axis.stride) == (1, grid.strides[at] as i64)
        };
        let is_one_run = !converts && axes.iter().enumerate().all(lies_as_stored);
        // Leave room for the copy table. Otherwise a small remainder needs a read of its own, which
        // is too short to overlap a copy.
        let most = match is_one_run {
            _ if settings.is_remote => MAX_SLICE,
            true => self.sizes().cache_limit(self.bytes as usize).min(MAX_SLICE),
            false => self.sizes().packed * 3 / 2,
        };
        let slice = self
            .share(partition.parts.saturating_mul(cost))
            .min(settings.task_size.min(most).max(CALL_COST as usize) as u64);
        let slices = match is_divisible {
            true => moving.div_ceil(slice),
            false => self.slices_of_blocks(source, partition.parts, selected),
        };
        let slicing = Slicing::new(&largest, &grid.slowest_first(), slices);
        let parts_per_task = if replaces || slicing.slices > 1 {
            1
        } else {
            self.parts_per_task(partition.parts, cost)
        };
        (Parts::Region(partition, slicing), parts_per_task)
    }

    /// Does the same for several shares, or for one with lists.
    fn merge(&self, grid: &Grid, shares: Vec<Share>, replaces: bool) -> (Parts, u64) {
        let rows = |Share { region, .. }: &Share| rows_of(grid, &region.axes, &region.counts());
        let scattered = |share: &Share| {
            (share.region.elements() * grid.element.size() as u64)
                .saturating_add(rows(share).saturating_mul(CALL_COST))
        };
        let scattered = shares.iter().map(scattered).fold(0, u64::saturating_add);
        let is_divisible = grid.is_divisible && !replaces;
        let table = CellTable::new(shares, grid, self.direction, is_divisible);
        let next =
            |shard: &Range<u64>| (shard.end < table.count()).then(|| table.siblings_of(shard.end));
        let shards = Vec::from_iter(std::iter::successors(Some(table.siblings_of(0)), next));
        if replaces {
            return (Parts::Shards(table, shards), 1);
        }
        let moving =
            table.cells.bytes.min(if is_divisible { scattered / table.count() } else { u64::MAX });
        let parts_per_task = self.parts_per_task(
            table.count(),
            self.cost(grid, moving, table.count() / shards.len() as u64),
        );
        (Parts::Cells(table), parts_per_task)
    }
}

impl Pass {
    /// Plans the tasks for the shares of one source, of which there is at least one.
    pub fn new(
        source: Arc<dyn ChunkSource>,
        mut shares: Vec<Share>,
        replaces: bool,
        converts: bool,
        workload: &Workload,
    ) -> Self {
        let (grid, selection) = (source.grid(), shares[0].selection);
        let (parts, parts_per_task) = match shares.len() == 1 && shares[0].lists.is_empty() {
            true => workload.divide(&*source, shares.remove(0).region, replaces, converts),
            false => workload.merge(grid, shares, replaces),
        };
        let may_cache = !grid.codecs.is_empty()
            && parts.count().saturating_mul(grid.chunk_bytes)
                <= workload.settings.chunk_cache as u64;
        Self {
            source,
            route: 0,
            first_task: 0,
            selection,
            unpacks: false,
            may_cache,
            parts,
            parts_per_task,
        }
    }

    /// Returns how many tasks share each part.
    pub fn slices(&self) -> u64 {
        if let Parts::Region(_, slicing) = &self.parts { slicing.slices } else { 1 }
    }

    /// Returns the number of parts, which for compressed chunks is that of the chunks.
    pub fn parts(&self) -> u64 {
        self.parts.count()
    }

    /// Returns the number of tasks.
    pub fn tasks(&self) -> u64 {
        self.parts.count().div_ceil(self.parts_per_task) * self.slices()
    }

    /// Returns the table that [`Contents::Pieces`] refers to.
    pub fn table(&self) -> &CellTable {
        match &self.parts {
            Parts::Cells(table) | Parts::Shards(table, _) => table,
            Parts::Region(..) => unreachable!("a region's parts are whole"),
        }
    }

    /// Returns a task's parts. A part whose slice is empty goes to `skip_empty` instead.
    pub fn visits_of(&self, task: u64, skip_empty: impl Fn(&Part)) -> impl Iterator<Item = Visit> {
        let (group, slice) =
            ((task - self.first_task) / self.slices(), (task - self.first_task) % self.slices());
        let numbers =
            group * self.parts_per_task..self.parts.count().min((group + 1) * self.parts_per_task);
        let grid = self.source.grid();
        numbers.filter_map(move |number| match &self.parts {
            Parts::Region(partition, slicing) => {
                let mut part = partition.part(number);
                let is_empty = !slicing.narrow(&mut part.region, slice);
                is_empty
                    .then(|| skip_empty(&part))
                    .is_none()
                    .then_some(Visit { part, contents: Contents::Whole(self.selection) })
            }
            Parts::Cells(table) => Some(visit(table, number..number + 1, &grid.chunk_shape)),
            Parts::Shards(table, shards) => {
                Some(visit(table, shards[number as usize].clone(), &grid.shard_shape))
            }
        })
    }

    /// Returns what is selected in a chunk, each region with the number of its selection.
    pub fn pieces<'a>(&'a self, visit: &Visit) -> impl Iterator<Item = (usize, Region)> + use<'a> {
        let (whole, pieces) = match visit.contents {
            Contents::Whole(selection) => (Some((selection, visit.part.region.clone())), None),
            Contents::Pieces(cell) => {
                (None, Some(self.table().pieces(cell, &self.source.grid().chunk_shape)))
            }
        };
        whole.into_iter().chain(pieces.into_iter().flatten())
    }
}

/// Returns the visit to some cells of one chunk or shard, which has this `shape`.
fn visit(table: &CellTable, cells: Range<u64>, shape: &[u64]) -> Visit {
    let part = table.part(cells.clone(), shape);
    let mut pieces = cells.clone().flat_map(|cell| table.pieces(cell, shape));
    match (pieces.next(), pieces.next()) {
        (Some((selection, region)), None) => {
            Visit { part: Part { region, ..part }, contents: Contents::Whole(selection) }
        }
        _ => Visit { part, contents: Contents::Pieces(cells.start) },
    }
}

impl Parts {
    fn count(&self) -> u64 {
        match self {
            Self::Region(partition, _) => partition.parts,
            Self::Cells(table) => table.count(),
            Self::Shards(_, shards) => shards.len() as u64,
        }
    }
}
