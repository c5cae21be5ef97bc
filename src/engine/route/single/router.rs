//! The fastest way to run a request on one file: its route, and its tasks.

use std::sync::{Arc, Once};

use super::work::{Route, SingleWork};
use crate::config::Settings;
use crate::cuda::{CudaContext, Location, MemoryKind, cufile};
use crate::engine::plan::{MIDDLE_SIZED, PiecePlan, SMALLEST_SHARED, TaskSizes};
use crate::engine::resources::Resources;
use crate::engine::route::cufile::cufile_for;
use crate::engine::strided::StridedRuns;
use crate::staging::{
    BufferPool, CopyPath, DirectIo, LONGEST_APPEND, Progress, SharedBuffers, Transfer,
};
use crate::storage::{Direction, Mapping, Piece, Store};

/// A checked read or write of one file. It does not keep the file open.
#[derive(Clone)]
pub struct FileCall {
    pub direction: Direction,
    /// The range to move. With a selection, it is the first run, lengthened to all the bytes.
    pub whole: Piece,
    pub selection: Option<Arc<StridedRuns>>,
    pub location: Location,
    /// Whether the caller waits inside the call.
    pub is_blocking: bool,
    /// Appends, and writes to an upload, must arrive one by one and in order, and so must their pieces.
    pub appends: bool,
    pub settings: Settings,
}

/// Picks the fastest route for a call, given its open file and what the context has free.
pub struct Router<'a> {
    pub call: FileCall,
    pub storage: Arc<Store>,
    pub resources: &'a Arc<Resources>,
}

impl Router<'_> {
    /// The work for a blocking call that can put its copy on the default stream, as one piece.
    pub fn inline(&self) -> Option<SingleWork> {
        let Settings { task_size, pinned_budget, .. } = self.call.settings;
        // It holds a buffer for as long as that stream is busy, so others must be left.
        let suits = self.call.whole.size <= SMALLEST_SHARED.min(task_size)
            && !self.call.appends
            && self.storage.mapping().is_none()
            && self.is_alone()
            && pinned_budget >= 4 * BufferPool::buffer_size(&self.call.settings);
        let context =
            self.call.location.device_context().filter(|_| suits && self.cufile().is_none())?;
        let transfer = self.transfer(self.resources.copy_path());
        Some(self.single(Route::Inline(context), transfer, PiecePlan::undivided(self.call.whole)))
    }

    /// The device's context, if it is a read that gains by sharing a bounce buffer with others.
    pub fn mergeable_in(&self) -> Option<CudaContext> {
        let (size, settings) = (self.call.whole.size, &self.call.settings);
        let suits = self.call.direction == Direction::Read
            && self.call.selection.is_none()
            && (settings.gds_threshold..SMALLEST_SHARED).contains(&size)
            && size <= settings.task_size
            && !(settings.pool_per_block_device || settings.is_remote)
            && self.storage.mapping().is_none();
        self.call.location.device_context().filter(|_| suits && self.cufile().is_none())
    }

    /// The work for such a call.
    pub fn in_one_piece(&self) -> SingleWork {
        self.single(
            Route::Segments(None),
            self.transfer(self.resources.copy_path()),
            PiecePlan::undivided(self.call.whole),
        )
    }

    /// The work for any call.
    pub fn work(&self, copy_path: CopyPath, may_use_cufile: bool, starts_now: bool) -> SingleWork {
        let on_stream = matches!(copy_path, CopyPath::StreamKernel(_));
        let (mut transfer, sizes) = (
            self.transfer(copy_path),
            TaskSizes::of(&self.call.settings, self.call.direction, on_stream),
        );
        let threads = if self.call.appends { 1 } else { self.call.settings.nthreads };
        let (cufile, device) =
            (may_use_cufile.then(|| self.cufile()).flatten(), self.call.location.device_context());
        let reads_cache = transfer.reads_cache() && cufile.is_none();
        let is_plain = self.call.selection.is_none() && !on_stream;

        if self.call.appends && self.storage.mode().appends() {
            let plan = PiecePlan::in_pieces_of(self.call.whole, LONGEST_APPEND, 1);
            return self.single(device.map_or(Route::Host, Route::Append), transfer, plan);
        }
        if let Some(context) =
            device.filter(|&device| is_plain && self.has_registered_mapping(device))
        {
            let plan = PiecePlan::in_pieces_of(self.call.whole, self.call.settings.task_size, 1);
            return self.single(Route::Mapped(context), transfer, plan);
        }
        if let Some(shared) =
            device.filter(|_| is_plain && reads_cache && starts_now).and_then(|d| self.shared(d))
        {
            let plan = PiecePlan::new(
                self.call.whole,
                SharedBuffers::piece_size(self.call.whole),
                threads,
            );
            return self.single(Route::SharedBuffers(shared), transfer, plan);
        }
        let largest = match &self.call.selection {
            Some(selection) => selection.share_of(sizes.packed),
            None if is_plain && (device.is_none() || cufile.is_some()) => {
                self.call.settings.task_size
            }
            None => sizes.whole(self.call.whole.size),
        };
        let plan = match self.storage.remote().filter(|_| self.call.selection.is_none()) {
            Some(file) => PiecePlan::for_server(
                self.call.whole,
                largest,
                threads.min(file.most_connections()),
            ),
            None => PiecePlan::new(self.call.whole, largest, threads),
        };
        if reads_cache {
            transfer.expect_tasks(plan.count, threads, &self.call.settings);
        }
        let route =
            if is_plain && device.is_none() { Route::Host } else { Route::Segments(cufile) };
        self.single(route, transfer, if reads_cache { plan.in_lanes() } else { plan })
    }

    fn has_registered_mapping(&self, context: CudaContext) -> bool {
        let suits = |mapping: &&Mapping| {
            self.call.direction == Direction::Read && mapping.covers(self.call.whole)
        };
        let Some(file) = self.storage.local() else { return false };
        let Some(mapping) = file.mapping().filter(suits) else { return false };
        if self.call.settings.mmap_register {
            // A failure is logged, and bounce buffers do instead.
            let _ = mapping.register(file.file(), context);
        }
        mapping.is_fresh(file.file())
    }

    fn is_alone(&self) -> bool {
        !self.call.settings.is_remote && self.resources.stats.queue.local() == 0
    }

    /// A shared buys latency with CPU time. Behind other requests it would only take that time from
    /// them, a few threads are faster with a buffer each, and a disk prefers large pieces.
    fn shared(&self, context: CudaContext) -> Option<SharedBuffers> {
        const FEWEST_THREADS: usize = 5;
        let suits = MIDDLE_SIZED.contains(&self.call.whole.size)
            && self.call.settings.nthreads >= FEWEST_THREADS
            && self.call.settings.task_size >= SharedBuffers::piece_size(self.call.whole)
            && self.is_alone()
            && self.storage.is_cached(self.call.whole.end() - 1);
        // A caller that does not block probably has the GPU compute meanwhile. And a kernel would
        // take a fault for each page of managed memory.
        let may_launch = self.call.settings.copy_kernel
            && self.call.is_blocking
            && self.call.location.kind == MemoryKind::Device;
        // SAFETY: a call's range has been checked, and is lent to its work until that concludes.
        suits.then(|| unsafe {
            SharedBuffers::open(&self.resources.buffers, context, self.call.whole, may_launch)
        })?
    }

    fn cufile(&self) -> Option<Arc<cufile::Handle>> {
        let run = self.call.selection.as_ref().map_or(self.call.whole, |selection| selection.run);
        cufile_for(&self.storage, self.call.location.kind, run.size, &self.call.settings)
    }

    fn transfer(&self, copy_path: CopyPath) -> Transfer {
        let mut transfer = Transfer::new(
            self.call.direction,
            &self.call.settings,
            copy_path,
            self.resources.stats.clone(),
        );
        if self.call.appends {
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
