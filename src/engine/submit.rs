//! Turning a call into a request: its checks, its route, its plan and its place in time.

use std::sync::Arc;

use super::completion::Outcome;
use super::exit;
use super::file::{File, check_range, require_writable};
use super::future::Future;
use super::plan::Plan;
use super::request::{Request, describe};
use crate::config::{CompatMode, Settings};
use crate::cuda::{CudaContext, DefaultStream, Location, MemoryKind};
use crate::error::{Error, Result};
use crate::process::stay_loaded;
use crate::staging::{Direct, Route, SlotPool, Transfer};
use crate::storage::{Direction, Piece, PosixFile};

#[derive(Clone, Copy, Default)]
pub struct IoOptions {
    /// Overrides the setting.
    pub task_size: Option<usize>,
    /// Do not wait for earlier work on the default stream.
    pub unordered: bool,
}

impl File {
    /// Reads or writes, and returns when that is done.
    ///
    /// # Safety
    /// The piece's memory is valid, and is lent to this call.
    pub unsafe fn transfer(&self, direction: Direction, whole: Piece) -> Outcome {
        // SAFETY: the caller's promise, and the wait.
        match unsafe { self.start(direction, whole, IoOptions::default(), true) } {
            Ok(future) => future.wait(),
            Err(error) => error.into(),
        }
    }

    /// Starts a read or a write.
    ///
    /// # Safety
    /// The piece's memory is valid, and is lent to the request until it completes.
    pub unsafe fn submit(
        &self,
        direction: Direction,
        whole: Piece,
        options: IoOptions,
    ) -> Result<Future> {
        // SAFETY: the caller's promise.
        unsafe { self.start(direction, whole, options, false) }
    }

    unsafe fn start(
        &self,
        direction: Direction,
        whole: Piece,
        options: IoOptions,
        blocking: bool,
    ) -> Result<Future> {
        let settings = self.context.settings();
        // SAFETY: the caller's promise.
        let request = unsafe { self.prepare(direction, whole, options, &settings, blocking) }
            .map_err(|error| error.during(describe(direction, whole, self.name())))?;
        request.admit();
        if blocking || whole.size < settings.gds_threshold.max(1) {
            request.release_and_run();
        } else {
            request.clone().release();
        }
        Ok(Future(request))
    }

    unsafe fn prepare(
        &self,
        direction: Direction,
        whole: Piece,
        options: IoOptions,
        settings: &Settings,
        blocking: bool,
    ) -> Result<Arc<Request>> {
        let storage = self.storage()?;
        check(&storage, direction, whole)?;
        let location = if whole.size == 0 {
            Location::PAGEABLE
        } else {
            Location::of(whole.address, whole.size)?
        };
        let route = choose_route(&storage, &location, whole.size, settings);
        exit::prepare_for(&route);

        // The kernel places each append, so its pieces must arrive one by one, in order.
        let appends = direction == Direction::Write && storage.mode().appends();
        let threads = if appends { 1 } else { settings.nthreads };
        let direct =
            if appends { Direct::Never } else { choose_direct(direction, &route, settings) };
        let mut largest = options.task_size.unwrap_or(settings.task_size);
        if matches!(route, Route::Bounce(_)) {
            largest = largest.min(SlotPool::slot_size(settings));
        }
        let mut plan = Plan::new(whole, largest, threads);
        let through_cache = direct == Direct::Never && !matches!(route, Route::CuFile(..));
        if direction == Direction::Read && through_cache {
            plan = plan.in_lanes(threads);
        }

        let resources = self.context.resources();
        let workers = match settings.pool_per_block_device {
            true => self.context.workers_for_disk(storage.disk()),
            false => resources.workers.clone(),
        };
        let busy_context = match location.context.filter(|_| !options.unordered) {
            Some(context) => still_busy(context, blocking)?,
            None => None,
        };
        if appends || busy_context.is_some() || (!blocking && whole.size >= settings.gds_threshold)
        {
            workers.start()?;
        }
        let ledger = self.ledger(&storage).clone();
        let evict = through_cache
            && crate::config::knob(2, 32) > 0
            && plan.count > 1
            && (whole.size <= 32 << 20 || crate::config::knob(2, 32) != 32);
        let (slots, stats) = (resources.slots.clone(), resources.stats.clone());
        let transfer = Transfer { route, storage, direction, direct, evict, slots, stats };
        // SAFETY: the caller's promise, and the route was chosen from the memory.
        let request = unsafe { Request::new(transfer, plan, threads, workers, ledger) };
        if let Some(context) = busy_context {
            hold_until_idle(&request, context)?;
        }
        Ok(request)
    }
}

fn check(storage: &PosixFile, direction: Direction, whole: Piece) -> Result<()> {
    check_range(whole.offset, whole.size as u64)?;
    if whole.address == 0 && whole.size > 0 {
        return Err(Error::invalid("the buffer is NULL"));
    }
    if whole.address.checked_add(whole.size).is_none() {
        return Err(Error::invalid("the buffer runs past the end of the address space"));
    }
    match direction {
        Direction::Write => require_writable(storage),
        Direction::Read if storage.mode().reads() => Ok(()),
        Direction::Read => {
            Err(Error::invalid("the file is open for writing only")
                .with_remedy("add + to its mode"))
        }
    }
}

fn choose_route(
    storage: &PosixFile,
    location: &Location,
    size: usize,
    settings: &Settings,
) -> Route {
    let Some(context) = location.device_context() else { return Route::Host };
    // cuFile would stage managed memory itself.
    let gains_from_gds = size >= settings.gds_threshold && location.kind == MemoryKind::Device;
    if (gains_from_gds || storage.compat_mode() == CompatMode::Off)
        && let Some(handle) = &storage.device_route().cufile
    {
        return Route::CuFile(context, handle.clone());
    }
    Route::Bounce(context)
}

fn choose_direct(direction: Direction, route: &Route, settings: &Settings) -> Direct {
    match direction {
        Direction::Write if settings.direct_write => Direct::WholePages,
        Direction::Read if settings.direct_read => match route {
            Route::Bounce(_) if settings.direct_read_overread => Direct::Overread,
            _ => Direct::WholePages,
        },
        _ => Direct::Never,
    }
}

/// The context, if its default stream has work that the transfer must still wait for. A blocking
/// call waits here.
fn still_busy(context: CudaContext, blocking: bool) -> Result<Option<CudaContext>> {
    let entered = context.enter()?;
    let stream = DefaultStream::of(&entered)?;
    let idle = if blocking { stream.synchronize().map(|()| true) } else { stream.is_idle() }?;
    Ok((!idle).then_some(context))
}

/// Blocks neither the caller nor a worker.
fn hold_until_idle(request: &Arc<Request>, context: CudaContext) -> Result<()> {
    stay_loaded();
    request.hold();
    let held = request.clone();
    DefaultStream::of(&context.enter()?)?.then(move |earlier_work| {
        if let Err(error) = earlier_work {
            held.doom(error);
        }
        held.release();
    })
}
