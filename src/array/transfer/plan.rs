//! How a request's parts are grouped, or sliced, into tasks.

use std::sync::Arc;

use crate::array::dataset::{ChunkSource, Sources};
use crate::array::partition::{Part, Partition, Slicing};
use crate::array::region::{Axis, Region};
use crate::config::Settings;
use crate::engine::{MIN_SHARED_TASK, TaskSizes};
use crate::error::Result;
use crate::storage::Direction;

/// The time of an open and of a system call, in bytes that take as long to read from the page
/// cache. The cost of an open also limits the files that one task has open.
const OPEN_COST: u64 = 128 << 10;
const CALL_COST: u64 = 4 << 10;
/// The size limit of a slice, since some sources hold a whole slice in memory.
const MAX_SLICE: usize = 16 << 20;

/// A request's tasks, numbered through all of its passes, and how many threads run them.
pub(crate) struct Plan {
    pub passes: Vec<Pass>,
    pub tasks: u64,
    pub threads: usize,
}

/// The tasks that move one source's part of the request.
pub(crate) struct Pass {
    pub source: Arc<dyn ChunkSource>,
    /// Whether each part is a whole shard, which is rewritten.
    pub replaces: bool,
    pub slicing: Slicing,
    partition: Partition,
    /// This is 1 if parts are sliced.
    parts_per_task: u64,
    first_task: u64,
}

impl Plan {
    /// Plans a request. Fails if a chunk that must be whole in memory is too large.
    pub fn new(
        sources: Sources,
        direction: Direction,
        converts: bool,
        settings: &Settings,
    ) -> Result<Self> {
        let bytes_of = |(source, region): &(Arc<dyn ChunkSource>, Region)| {
            region.elements() * source.grid().element.size() as u64
        };
        let bytes = sources.iter().map(bytes_of).sum();
        let (mut passes, mut tasks, mut held) = (Vec::new(), 0, 1);
        for (source, region) in sources {
            let mut pass = Pass::new(source, region, direction, converts, bytes, settings);
            pass.first_task = tasks;
            let grid = pass.source.grid();
            if pass.replaces || !grid.is_divisible {
                grid.check_fits_memory()?;
                // A codec reads one copy of the chunk, and writes another.
                held = held.max(2 * grid.chunk_bytes as usize);
            }
            tasks += pass.tasks();
            passes.push(pass);
        }
        let threads =
            settings.nthreads.min(settings.chunk_budget / held).min(tasks as usize).max(1);
        Ok(Self { passes, tasks, threads })
    }

    /// Returns the index of a task's pass.
    pub fn pass_of(&self, task: u64) -> usize {
        self.passes.partition_point(|pass| pass.first_task <= task) - 1
    }
}

impl Pass {
    /// Plans the tasks for one source. `all_bytes` is the size of the whole request.
    fn new(
        source: Arc<dyn ChunkSource>,
        region: Region,
        direction: Direction,
        converts: bool,
        all_bytes: u64,
        settings: &Settings,
    ) -> Self {
        let grid = source.grid();
        let replaces = direction == Direction::Write && !grid.is_written_in_place;
        let cell = if replaces { &grid.shard_shape } else { &grid.chunk_shape };
        let partition = Partition::new(region, cell, &grid.shard_shape);
        let shards =
            Partition::new(partition.region.clone(), &grid.shard_shape, &grid.shard_shape).parts;

        let (largest, size) = (partition.largest_part(), grid.element.size() as u64);
        let elements = largest.iter().product::<u64>();
        let is_row = |&dimension: &usize| {
            grid.strides[dimension] == size && partition.region.axes[dimension].step == 1
        };
        let rows =
            elements / (0..largest.len()).filter(is_row).map(|at| largest[at]).max().unwrap_or(1);
        let is_divisible = grid.is_divisible && !replaces;
        let scattered = (elements * size).saturating_add(rows.saturating_mul(CALL_COST));
        let moving = if is_divisible { scattered.min(grid.chunk_bytes) } else { grid.chunk_bytes };
        let opening = match settings.is_remote {
            _ if !grid.has_files => 0,
            true => 8 * OPEN_COST,
            false => OPEN_COST,
        };
        let cost = moving + CALL_COST + opening / (partition.parts / shards);

        // A second task for each thread lets its first copy overlap a read.
        let share =
            partition.parts.saturating_mul(cost).max(all_bytes) / (2 * settings.nthreads as u64);
        let share = share.max(if settings.is_remote { 1 << 20 } else { MIN_SHARED_TASK as u64 });
        let packed = TaskSizes::of(settings, direction, false).packed;
        let lies_as_stored = |(at, axis): (usize, &Axis)| {
            largest[at] == 1 || (axis.step, axis.stride) == (1, grid.strides[at] as i64)
        };
        let is_one_run = !converts && partition.region.axes.iter().enumerate().all(lies_as_stored);
        // Leave room for the copy table. Otherwise a small remainder needs a read of its own, which
        // is too short to overlap a copy.
        let most = if is_one_run || settings.is_remote { MAX_SLICE } else { packed * 3 / 2 };
        let slice = share.min(settings.task_size.min(most).max(CALL_COST as usize) as u64);
        let slices = if is_divisible { moving.div_ceil(slice) } else { 1 };
        let slicing = Slicing::new(&largest, &grid.strides, slices);
        let room = share.min(packed as u64);
        let parts_per_task = if replaces || slicing.slices > 1 { 1 } else { (room / cost).max(1) };
        Self { source, replaces, slicing, partition, parts_per_task, first_task: 0 }
    }

    /// Returns a task's parts. A part whose slice is empty goes to `skip_empty` instead.
    pub fn parts_of(&self, task: u64, skip_empty: impl Fn(&Part)) -> impl Iterator<Item = Part> {
        let Self { partition, slicing, parts_per_task, first_task, .. } = self;
        let (group, slice) =
            ((task - first_task) / slicing.slices, (task - first_task) % slicing.slices);
        let numbers = group * parts_per_task..partition.parts.min((group + 1) * parts_per_task);
        numbers.filter_map(move |number| {
            let mut part = partition.part(number);
            let is_empty = !slicing.narrow(&mut part.region, slice);
            is_empty.then(|| skip_empty(&part)).is_none().then_some(part)
        })
    }

    fn tasks(&self) -> u64 {
        self.partition.parts.div_ceil(self.parts_per_task) * self.slicing.slices
    }
}
