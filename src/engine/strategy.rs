//! The fastest way to run a request on one file: its route, and its tasks.

use std::ops::RangeInclusive;
use std::sync::{Arc, Once};

use super::context::Resources;
use super::plan::{Plan, SMALLEST_SHARED};
use super::selection::Selection;
use super::single::{Route, Single};
use crate::config::{CompatMode, Settings};
use crate::cuda::{CudaContext, Location, MemoryKind, cufile, gds};
use crate::staging::{Depot, Direct, LONGEST_APPEND, Progress, Ring, SlotPool, Transfer, Window};
use crate::storage::{Direction, Mapping, Piece, Store};

/// A checked request.
pub struct Job<'a> {
    pub storage: Arc<Store>,
    pub direction: Direction,
    /// With a selection: its first run, lengthened to all its bytes.
    pub whole: Piece,
    pub selection: Option<Arc<Selection>>,
    pub location: Location,
    pub blocking: bool,
    /// Appends, and writes to an upload, must arrive one by one and in order, and so must their pieces.
    pub appends: bool,
    pub settings: Settings,
    pub(super) resources: &'a Resources,
}

const MIDDLE_SIZED: RangeInclusive<usize> = SMALLEST_SHARED..=64 << 20;

/// The most bytes in one task.
#[derive(Clone, Copy)]
pub struct TaskSizes {
    /// Of one long range.
    whole: usize,
    /// Of many short ones, which share a bounce buffer with their table.
    pub packed: usize,
    /// Whether so many threads read the page cache that their slots crowd the shared cache.
    crowds_cache: bool,
}

impl TaskSizes {
    pub fn of(settings: &Settings, direction: Direction, on_stream: bool) -> Self {
        let slot = SlotPool::slot_size(settings);
        // One direct write takes both of a thread's slots.
        let slots = if direction == Direction::Write && settings.direct_write { 2 } else { 1 };
        let (whole, packed) = if on_stream {
            [Ring::piece_size(settings); 2].into()
        } else {
            (slots * slot, slot / 2)
        };
        let reads_cache =
            direction == Direction::Read && !(settings.direct_read || settings.is_remote);
        Self {
            whole: whole.min(settings.task_size),
            packed: packed.min(settings.task_size),
            crowds_cache: reads_cache && settings.can_fill_link(),
        }
    }

    /// Of one long range, in a request of so many bytes.
    pub fn whole(&self, bytes: usize) -> usize {
        // A shorter request hardly reuses a slot, and more tasks would have it pin more of them.
        let uses_half = self.crowds_cache && bytes > *MIDDLE_SIZED.end();
        if uses_half { self.whole.min(1 << 20) } else { self.whole }
    }
}

/// For files that are yet to be opened. If they may, cuFile is opened here, so that the exit handler
/// can be put in front of its own.
pub fn may_use_cufile(compat_mode: CompatMode) -> bool {
    match compat_mode {
        CompatMode::On => false,
        CompatMode::Auto => gds::confirmed().is_ok(),
        CompatMode::Off => {
            // Each open reports a failure.
            let _ = cufile::open();
            true
        }
    }
}

/// The handle for runs of `size` bytes of such memory, if they go through cuFile.
pub fn cufile_for(
    storage: &Store,
    kind: MemoryKind,
    size: usize,
    settings: &Settings,
) -> Option<Arc<cufile::Handle>> {
    // cuFile would stage managed memory itself.
    let gains_from_gds = size >= settings.gds_threshold && kind == MemoryKind::Device;
    let is_wanted = gains_from_gds
        || (kind.is_on_device() && storage.local()?.compat_mode() == CompatMode::Off);
    is_wanted.then(|| storage.device_route().cufile.clone())?
}

impl Job<'_> {
    /// The work for a blocking job that can put its copy on the default stream, as one piece.
    pub fn lone(&self) -> Option<Single> {
        let Settings { task_size, pinned_budget, .. } = self.settings;
        // It holds a slot for as long as that stream is busy, so others must be left.
        let suits = self.whole.size <= SMALLEST_SHARED.min(task_size)
            && !self.appends
            && self.storage.mapping().is_none()
            && self.is_alone()
            && pinned_budget >= 4 * SlotPool::slot_size(&self.settings);
        let context =
            self.location.device_context().filter(|_| suits && self.cufile().is_none())?;
        let transfer = self.transfer(self.resources.depot());
        Some(self.single(Route::Lone(context), transfer, Plan::undivided(self.whole)))
    }

    /// The device's context, if it is a read that gains by sharing a bounce buffer with others.
    pub fn mergeable_in(&self) -> Option<CudaContext> {
        let (size, settings) = (self.whole.size, &self.settings);
        let suits = self.direction == Direction::Read
            && self.selection.is_none()
            && (settings.gds_threshold..SMALLEST_SHARED).contains(&size)
            && size <= settings.task_size
            && !(settings.pool_per_block_device || settings.is_remote)
            && self.storage.mapping().is_none();
        self.location.device_context().filter(|_| suits && self.cufile().is_none())
    }

    /// The work for such a job.
    pub fn in_one_piece(&self) -> Single {
        self.single(
            Route::Strips(None),
            self.transfer(self.resources.depot()),
            Plan::undivided(self.whole),
        )
    }

    /// The work for any job.
    pub fn work(&self, depot: Depot, may_use_cufile: bool, starts_now: bool) -> Single {
        let on_stream = matches!(depot, Depot::Ferry(_));
        let (mut transfer, sizes) =
            (self.transfer(depot), TaskSizes::of(&self.settings, self.direction, on_stream));
        let threads = if self.appends { 1 } else { self.settings.nthreads };
        let (cufile, device) =
            (may_use_cufile.then(|| self.cufile()).flatten(), self.location.device_context());
        let reads_cache = transfer.reads_cache() && cufile.is_none();
        let is_plain = self.selection.is_none() && !on_stream;

        if self.appends && self.storage.mode().appends() {
            let plan = Plan::in_pieces_of(self.whole, LONGEST_APPEND, 1);
            return self.single(device.map_or(Route::Host, Route::Append), transfer, plan);
        }
        if let Some(context) =
            device.filter(|&device| is_plain && self.has_registered_mapping(device))
        {
            let plan = Plan::in_pieces_of(self.whole, self.settings.task_size, 1);
            return self.single(Route::Mapped(context), transfer, plan);
        }
        if let Some(window) =
            device.filter(|_| is_plain && reads_cache && starts_now).and_then(|d| self.window(d))
        {
            let plan = Plan::new(self.whole, Window::piece_size(self.whole), threads);
            return self.single(Route::Window(window), transfer, plan);
        }
        let largest = match &self.selection {
            Some(selection) => selection.share_of(sizes.packed),
            None if is_plain && (device.is_none() || cufile.is_some()) => self.settings.task_size,
            None => sizes.whole(self.whole.size),
        };
        let plan = match self.storage.remote().filter(|_| self.selection.is_none()) {
            Some(file) => {
                Plan::for_server(self.whole, largest, threads.min(file.most_connections()))
            }
            None => Plan::new(self.whole, largest, threads),
        };
        if reads_cache {
            transfer.expect_tasks(plan.count, threads, &self.settings);
        }
        let route = if is_plain && device.is_none() { Route::Host } else { Route::Strips(cufile) };
        self.single(route, transfer, if reads_cache { plan.in_lanes() } else { plan })
    }

    fn has_registered_mapping(&self, context: CudaContext) -> bool {
        let suits =
            |mapping: &&Mapping| self.direction == Direction::Read && mapping.covers(self.whole);
        let Some(file) = self.storage.local() else { return false };
        let Some(mapping) = file.mapping().filter(suits) else { return false };
        if self.settings.mmap_register {
            // A failure is logged, and bounce buffers do instead.
            let _ = mapping.register(file.file(), context);
        }
        mapping.is_fresh(file.file())
    }

    fn is_alone(&self) -> bool {
        !self.settings.is_remote && self.resources.stats.queue.local() == 0
    }

    /// A window buys latency with CPU time. Behind other requests it would only take that time from
    /// them, a few threads are faster with a slot each, and a disk prefers large pieces.
    fn window(&self, context: CudaContext) -> Option<Window> {
        const FEWEST_THREADS: usize = 5;
        let suits = MIDDLE_SIZED.contains(&self.whole.size)
            && self.settings.nthreads >= FEWEST_THREADS
            && self.settings.task_size >= Window::piece_size(self.whole)
            && self.is_alone()
            && self.storage.is_cached(self.whole.end() - 1);
        // A caller that does not block probably has the GPU compute meanwhile. And a kernel would
        // take a fault for each page of managed memory.
        let may_launch =
            self.settings.copy_kernel && self.blocking && self.location.kind == MemoryKind::Device;
        // SAFETY: a job's range has been checked, and is lent to its work until that concludes.
        suits.then(|| unsafe {
            Window::open(&self.resources.slots, context, self.whole, may_launch)
        })?
    }

    fn cufile(&self) -> Option<Arc<cufile::Handle>> {
        let run = self.selection.as_ref().map_or(self.whole, |selection| selection.run);
        cufile_for(&self.storage, self.location.kind, run.size, &self.settings)
    }

    fn transfer(&self, depot: Depot) -> Transfer {
        let mut transfer =
            Transfer::new(self.direction, &self.settings, depot, self.resources.stats.clone());
        if self.appends {
            transfer.direct = Direct::Never;
        }
        if self.selection.is_some() { transfer.scattered() } else { transfer }
    }

    fn single(&self, route: Route, transfer: Transfer, plan: Plan) -> Single {
        Single {
            route,
            storage: self.storage.clone(),
            transfer,
            device: self.location.device_context(),
            plan,
            selection: self.selection.clone(),
            progress: Progress::new(self.whole.end()),
            prepared: Once::new(),
        }
    }
}
