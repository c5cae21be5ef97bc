//! The fastest way to run a request on one file: its route, and its tasks.

use std::ops::Range;
use std::sync::{Arc, Once};

use super::work::{Route, SingleWork};
use crate::config::Settings;
use crate::cuda::{CudaContext, Location, MemoryKind, cufile};
use crate::engine::plan::{MIDDLE_SIZED, MIN_SHARED_TASK, PiecePlan, TaskSizes};
use crate::engine::resources::Resources;
use crate::engine::route::cufile::cufile_for;
use crate::engine::strided::StridedRuns;
use crate::process::{page_offset, page_size};
use crate::staging::{
    BufferPool, CopyPath, DirectIo, MAX_APPEND, PackedRows, Packing, Progress, SharedBuffers,
    Transfer,
};
use crate::storage::{Direction, Mapping, Piece, Store};

/// A checked read or write of one file. It does not keep the file open.
#[derive(Clone)]
pub(crate) struct FileCall {
    pub direction: Direction,
    /// The range to move. With a selection, it has the first run's offset and address, and the
    /// total size.
    pub whole: Piece,
    pub selection: Option<Arc<StridedRuns>>,
    pub location: Location,
    /// Whether the caller waits inside the call.
    pub is_blocking: bool,
    /// Whether requests and their pieces must run one by one, as appends and uploads do.
    pub is_serial: bool,
    pub settings: Settings,
}

impl FileCall {
    /// Returns the memory in the order of the file. Its first position is aligned as the first offset is.
    pub fn packing(&self) -> Packing {
        let run = self.selection.as_ref().map_or(self.whole, |selection| selection.run);
        let mut rows = PackedRows::range(page_offset(run.offset), run.address, run.size);
        for dimension in self.selection.iter().flat_map(|selection| selection.dimensions()) {
            rows.repeat(dimension.count as usize, dimension.memory_stride as isize);
        }
        Packing::from_iter([rows])
    }

    /// Returns the offsets that the call may use. Those of an append are not known.
    #[inline]
    pub fn extent(&self) -> Range<u64> {
        match &self.selection {
            _ if self.is_serial => 0..u64::MAX,
            Some(selection) => selection.file.clone(),
            None => self.whole.offset..self.whole.end(),
        }
    }
}

/// Picks the fastest route for a call, given its open file and what the context has free.
pub(crate) struct Router<'a> {
    pub call: FileCall,
    pub storage: Arc<Store>,
    pub resources: &'a Arc<Resources>,
}

impl Router<'_> {
    /// Returns the work of a small blocking call, if its copy can go on the default stream.
    pub fn inline(&self) -> Option<SingleWork> {
        let Settings { task_size, pinned_budget, .. } = self.call.settings;
        // The call holds a buffer for as long as that stream is busy, so others must be left.
        let is_eligible = self.call.whole.size <= MIN_SHARED_TASK.min(task_size)
            && !self.call.is_serial
            && self.storage.mapping().is_none()
            && self.is_alone()
            && pinned_budget >= 4 * BufferPool::buffer_size(&self.call.settings);
        let context = self
            .call
            .location
            .device_context()
            .filter(|_| is_eligible && self.cufile().is_none())?;
        let transfer = self.transfer(self.resources.copy_path());
        Some(self.single(Route::Inline(context), transfer, PiecePlan::undivided(self.call.whole)))
    }

    /// Returns the device's context, if the call is a read that gains by being merged with others.
    pub fn mergeable_in(&self) -> Option<CudaContext> {
        let (size, settings) = (self.call.whole.size, &self.call.settings);
        let is_eligible = self.call.direction == Direction::Read
            && self.call.selection.is_none()
            && (settings.gds_threshold..MIN_SHARED_TASK).contains(&size)
            && size <= settings.task_size
            && !(settings.pool_per_block_device || settings.is_remote)
            && self.storage.mapping().is_none();
        self.call.location.device_context().filter(|_| is_eligible && self.cufile().is_none())
    }

    /// Returns the work of a mergeable read, as one task.
    pub fn in_one_piece(&self) -> SingleWork {
        let transfer = self.transfer(self.resources.copy_path());
        self.single(Route::Segments(None), transfer, PiecePlan::undivided(self.call.whole))
    }

    /// Returns whether a call on a stream can go in steps. Their copies are slow to stop at the end of the file.
    pub fn suits_steps(&self) -> bool {
        let FileCall { direction, whole, location, ref settings, .. } = self.call;
        let is_in_file = || self.storage.size().is_ok_and(|size| self.call.extent().end <= size);
        whole.size > 0
            && location.kind.is_on_device()
            && settings.task_size >= page_size()
            && self.cufile().is_none()
            && (direction == Direction::Write || is_in_file())
    }

    fn in_steps(&self, transfer: Transfer, step_size: usize, threads: usize) -> SingleWork {
        // Short pieces fill a step soonest, and a disk or a server prefers long ones.
        let is_cached =
            transfer.reads_cache() && self.storage.is_cached(self.call.extent().end - 1);
        let largest =
            if is_cached { (step_size / 16).clamp(32 << 10, MIN_SHARED_TASK) } else { 2 << 20 };
        let largest =
            1 << largest.max(page_size()).min(step_size).min(self.call.settings.task_size).ilog2();
        let FileCall { whole, ref selection, .. } = self.call;
        let largest = selection.as_ref().map_or(largest, |selection| selection.share_of(largest));
        let plan = PiecePlan::new(whole, largest, threads);
        let packed = selection.as_ref().map(|it| Arc::new(it.packed_at(page_offset(whole.offset))));
        SingleWork { selection: packed, ..self.single(Route::Steps, transfer, plan) }
    }

    /// Returns the work of any call. `starts_now` is false if the work must wait for a stream.
    pub fn work(&self, copy_path: CopyPath, may_use_cufile: bool, starts_now: bool) -> SingleWork {
        let FileCall { direction, whole, ref selection, is_serial, ref settings, .. } = self.call;
        let on_stream = copy_path.is_on_stream();
        let mut transfer = self.transfer(copy_path);
        let sizes = TaskSizes::of(settings, direction, on_stream);
        let threads = if is_serial { 1 } else { settings.nthreads };
        if let Some(step_size) = transfer.copy_path.steps().map(|steps| steps.layout.step_size) {
            return self.in_steps(transfer, step_size, threads.min(settings.threads_for_steps()));
        }
        let cufile = may_use_cufile.then(|| self.cufile()).flatten();
        let device = self.call.location.device_context();
        let reads_cache = transfer.reads_cache() && cufile.is_none();
        let is_plain = selection.is_none() && !on_stream;

        if is_serial && self.storage.mode().appends() {
            let plan = PiecePlan::in_pieces_of(whole, MAX_APPEND, 1);
            return self.single(device.map_or(Route::Host, Route::Append), transfer, plan);
        }
        if let Some(context) = device.filter(|&it| is_plain && self.has_registered_mapping(it)) {
            let plan = PiecePlan::in_pieces_of(whole, settings.task_size, 1);
            return self.single(Route::Mapped(context), transfer, plan);
        }
        let may_share = is_plain && reads_cache && starts_now;
        if let Some(buffers) = device.filter(|_| may_share).and_then(|it| self.shared_buffers(it)) {
            let plan = PiecePlan::new(whole, SharedBuffers::piece_size(whole), threads);
            return self.single(Route::SharedBuffers(Box::new(buffers)), transfer, plan);
        }
        let largest = match selection {
            Some(selection) => selection.share_of(sizes.packed),
            None if is_plain && (device.is_none() || cufile.is_some()) => settings.task_size,
            None => sizes.contiguous(whole.size),
        };
        let remote = self.storage.remote().filter(|_| selection.is_none());
        let plan = match remote.map(|file| file.max_connections()) {
            Some(connections) => PiecePlan::for_server(whole, largest, threads.min(connections)),
            None => PiecePlan::new(whole, largest, threads),
        };
        if reads_cache {
            transfer.expect_tasks(plan.count, threads, settings);
        }
        let route =
            if is_plain && device.is_none() { Route::Host } else { Route::Segments(cufile) };
        self.single(route, transfer, if reads_cache { plan.in_lanes() } else { plan })
    }

    fn has_registered_mapping(&self, context: CudaContext) -> bool {
        let FileCall { direction, whole, .. } = self.call;
        let is_eligible =
            |mapping: &&Mapping| direction == Direction::Read && mapping.covers(whole);
        let Some(file) = self.storage.local() else { return false };
        let Some(mapping) = file.mapping().filter(is_eligible) else { return false };
        if self.call.settings.mmap_register {
            // A failure is logged, and bounce buffers do instead.
            let _ = mapping.register(file.file(), context);
        }
        mapping.is_fresh(file.file())
    }

    /// Returns whether the file is local, and no other local request is in flight.
    fn is_alone(&self) -> bool {
        !self.call.settings.is_remote && self.resources.stats.queue.local() == 0
    }

    /// Returns shared buffers if the read gains by them. They trade CPU time for latency. Behind
    /// other requests they would only take that time from those, a few threads are faster with a
    /// buffer each, and a disk prefers large pieces.
    fn shared_buffers(&self, context: CudaContext) -> Option<SharedBuffers> {
        const MIN_THREADS: usize = 5;
        let FileCall { whole, location, is_blocking, ref settings, .. } = self.call;
        let is_eligible = MIDDLE_SIZED.contains(&whole.size)
            && settings.nthreads >= MIN_THREADS
            && settings.task_size >= SharedBuffers::piece_size(whole)
            && self.is_alone()
            && self.storage.is_cached(whole.end() - 1);
        // A caller that does not block probably has the GPU compute meanwhile. And a kernel would
        // take a fault for each page of managed memory.
        let may_launch = settings.copy_kernel && is_blocking && location.kind == MemoryKind::Device;
        let pool = &self.resources.buffers;
        // SAFETY: the range has been checked, and stays valid until the work concludes.
        is_eligible.then(|| unsafe { SharedBuffers::open(pool, context, whole, may_launch) })?
    }

    fn cufile(&self) -> Option<Arc<cufile::CuFileHandle>> {
        let run = self.call.selection.as_ref().map_or(self.call.whole, |selection| selection.run);
        cufile_for(&self.storage, self.call.location.kind, run.size, &self.call.settings)
    }

    fn transfer(&self, copy_path: CopyPath) -> Transfer {
        let stats = self.resources.stats.clone();
        let mut transfer =
            Transfer::new(self.call.direction, &self.call.settings, copy_path, stats);
        if self.call.is_serial {
            transfer.direct = DirectIo::Never;
        }
        if self.call.selection.is_some() { transfer.scattered() } else { transfer }
    }

    fn single(&self, route: Route, transfer: Transfer, plan: PiecePlan) -> SingleWork {
        SingleWork {
            route,
            storage: self.storage.clone(),
            transfer,
            device: self.call.location.device_context(),
            plan,
            selection: self.call.selection.clone(),
            progress: Progress::new(self.call.whole.end()),
            prepared: Once::new(),
        }
    }
}
