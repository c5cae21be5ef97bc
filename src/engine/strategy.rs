//! The fastest way to run a request: its route, its use of the page cache, and its pieces.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::context::Resources;
use super::plan::{Plan, SMALLEST_SHARED};
use crate::config::{CompatMode, Settings};
use crate::cuda::{CudaContext, Location, MemoryKind};
use crate::staging::{Convoys, Direct, Route, SlotPool, Transfer, Window};
use crate::storage::{Direction, Piece, PosixFile, Storage};

/// A checked request.
pub struct Job<'a> {
    pub storage: Arc<PosixFile>,
    pub direction: Direction,
    pub whole: Piece,
    pub location: Location,
    pub blocking: bool,
    /// The system places each append, so appends and their pieces must arrive one by one, in order.
    pub appends: bool,
    pub settings: Settings,
    pub resources: &'a Resources,
}

impl Job<'_> {
    /// The transfer for a blocking job that can put its copy on the default stream, as one piece.
    pub fn lone_transfer(&self) -> Option<Transfer> {
        let Settings { task_size, pinned_budget, .. } = self.settings;
        // It holds a slot for as long as that stream is busy, so others must be left.
        let suits = self.whole.size <= SMALLEST_SHARED.min(task_size)
            && !self.appends
            && self.is_alone()
            && pinned_budget >= 4 * SlotPool::slot_size(&self.settings);
        match suits.then(|| self.route())? {
            Route::Bounce(context) => Some(self.transfer(Route::Lone(context))),
            _ => None,
        }
    }

    /// The transfer and the plan for any job.
    pub fn strategy(&self, starts_now: bool) -> (Transfer, Plan) {
        let mut transfer = self.transfer(self.route());
        let threads = if self.appends { 1 } else { self.settings.nthreads };
        let reads_cache = self.direction == Direction::Read
            && transfer.direct == Direct::Never
            && !matches!(transfer.route, Route::CuFile(..));

        let mut largest = self.settings.task_size;
        if let Route::Bounce(context) = transfer.route {
            if let Some(window) =
                (reads_cache && starts_now).then(|| self.window(context)).flatten()
            {
                transfer.route = Route::Window(window);
                return (transfer, Plan::new(self.whole, Window::piece_size(self.whole), threads));
            }
            largest = largest.min(SlotPool::slot_size(&self.settings));
        }
        let plan = Plan::new(self.whole, largest, threads);
        // Holding back a copy pays only when each thread has many.
        transfer.convoys = (reads_cache && plan.count >= 4 * threads as u64).then(Convoys::default);
        (transfer, if reads_cache { plan.in_lanes() } else { plan })
    }

    fn is_alone(&self) -> bool {
        self.resources.stats.queue.now() == 0
    }

    /// A window buys latency with CPU time. Behind other requests it would only take that time from
    /// them, a few threads are faster with a slot each, and a disk prefers large pieces.
    fn window(&self, context: CudaContext) -> Option<Window> {
        const MIDDLE_SIZED: RangeInclusive<usize> = SMALLEST_SHARED..=64 << 20;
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
        suits.then(|| Window::open(&self.resources.slots, context, self.whole, may_launch))?
    }

    fn route(&self) -> Route {
        let Some(context) = self.location.device_context() else { return Route::Host };
        // cuFile would stage managed memory itself.
        let gains_from_gds = self.whole.size >= self.settings.gds_threshold
            && self.location.kind == MemoryKind::Device;
        if (gains_from_gds || self.storage.compat_mode() == CompatMode::Off)
            && let Some(handle) = &self.storage.device_route().cufile
        {
            return Route::CuFile(context, handle.clone());
        }
        Route::Bounce(context)
    }

    fn transfer(&self, route: Route) -> Transfer {
        let settings = &self.settings;
        let direct = match self.direction {
            Direction::Write if settings.direct_write && !self.appends => Direct::WholePages,
            Direction::Read if settings.direct_read && settings.direct_read_overread => {
                Direct::Overread
            }
            Direction::Read if settings.direct_read => Direct::WholePages,
            _ => Direct::Never,
        };
        Transfer {
            route,
            storage: self.storage.clone(),
            direction: self.direction,
            direct,
            convoys: None,
            slots: self.resources.slots.clone(),
            stats: self.resources.stats.clone(),
        }
    }
}
