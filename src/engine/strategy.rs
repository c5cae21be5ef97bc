//! The fastest way to run a request: its route, its use of the page cache, and its pieces.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::context::Resources;
use super::plan::Plan;
use crate::config::{CompatMode, Settings, knob};
use crate::cuda::{Location, MemoryKind};
use crate::staging::{Direct, Route, SlotPool, Transfer, Window};
use crate::storage::{Direction, Piece, PosixFile, Storage};

/// A checked request.
pub struct Job {
    pub storage: Arc<PosixFile>,
    pub direction: Direction,
    pub whole: Piece,
    pub location: Location,
    pub starts_now: bool,
    pub blocking: bool,
}

pub fn choose(job: Job, settings: &Settings, resources: &Resources) -> (Transfer, Plan) {
    let Job { direction, whole, .. } = job;
    // The kernel places each append, so its pieces must arrive one by one, in order.
    let appends = direction == Direction::Write && job.storage.mode().appends();
    let threads = if appends { 1 } else { settings.nthreads };
    let mut route = route(&job, settings);
    let direct = if appends { Direct::Never } else { direct(direction, &route, settings) };
    let reads_cache = direction == Direction::Read
        && direct == Direct::Never
        && !matches!(route, Route::CuFile(..));

    // A caller that does not block probably has the GPU compute meanwhile. And a kernel would take
    // a page fault for each page of managed memory.
    let may_launch = settings.copy_kernel
        && job.blocking
        && job.location.kind == MemoryKind::Device
        && knob(11, 1) == 1;
    if let Route::Bounce(context) = route
        && reads_cache
        && is_a_race_for_latency(&job, settings, resources)
        && let Some(window) = Window::open(&resources.slots, context, whole, may_launch)
    {
        route = Route::Window(window);
    }
    let largest = match route {
        Route::Window(_) => Window::piece(),
        Route::Bounce(_) => SlotPool::slot_size(settings).min(settings.task_size),
        Route::Host | Route::CuFile(..) => settings.task_size,
    };
    let mut plan = Plan::new(whole, largest, threads);
    if reads_cache && !matches!(route, Route::Window(_)) {
        plan = plan.in_lanes();
    }
    // Holding back a copy pays only when a thread has many, and the link is what limits them.
    let holds_back = reads_cache && plan.count >= 4 * threads as u64;
    let (storage, slots, stats) = (job.storage, resources.slots.clone(), resources.stats.clone());
    (Transfer { route, storage, direction, direct, holds_back, slots, stats }, plan)
}

fn route(job: &Job, settings: &Settings) -> Route {
    let Some(context) = job.location.device_context() else { return Route::Host };
    // cuFile would stage managed memory itself.
    let gains_from_gds =
        job.whole.size >= settings.gds_threshold && job.location.kind == MemoryKind::Device;
    if (gains_from_gds || job.storage.compat_mode() == CompatMode::Off)
        && let Some(handle) = &job.storage.device_route().cufile
    {
        return Route::CuFile(context, handle.clone());
    }
    Route::Bounce(context)
}

fn direct(direction: Direction, route: &Route, settings: &Settings) -> Direct {
    match direction {
        Direction::Write if settings.direct_write => Direct::WholePages,
        Direction::Read if settings.direct_read => match route {
            Route::Bounce(_) if settings.direct_read_overread => Direct::Overread,
            _ => Direct::WholePages,
        },
        _ => Direct::Never,
    }
}

/// A lone, cached, middle-sized read is worth extra CPU time. Behind others, it would only take
/// that time from them; and a disk prefers large pieces.
fn is_a_race_for_latency(job: &Job, settings: &Settings, resources: &Resources) -> bool {
    const MIDDLE_SIZED: RangeInclusive<usize> = 256 << 10..=64 << 20;
    MIDDLE_SIZED.contains(&job.whole.size)
        && knob(0, 1) == 1
        && job.starts_now
        && settings.nthreads >= knob(4, 8)
        && settings.task_size >= Window::piece()
        && resources.stats.queue.now() == 0
        && job.storage.is_cached(job.whole.end() - 1)
}
