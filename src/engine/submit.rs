//! Turning a call into a request: its checks, and its place in time.

use std::sync::Arc;

use super::exit;
use super::file::{File, check_range, require_writable};
use super::future::Future;
use super::outcome::{self, Outcome, describe};
use super::plan::Plan;
use super::request::Request;
use super::strategy::Job;
use crate::cuda::{CudaContext, DefaultStream, Location};
use crate::error::{Error, Result, catch_panic};
use crate::process::stay_loaded;
use crate::staging::{Progress, Transfer};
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
        let run = || -> Result<Outcome> {
            let job = self.job(direction, whole, true)?;
            // SAFETY: the caller's promise; each way returns only when the memory is free again.
            unsafe {
                if let Some(transfer) = job.lone_transfer() {
                    return Ok(self.run_here(&job, &transfer));
                }
                if let Some(context) = job.location.context {
                    DefaultStream::of(&context.enter()?)?.synchronize()?;
                }
                let (transfer, plan) = job.strategy(true);
                if plan.count == 1 && !job.appends {
                    return Ok(self.run_here(&job, &transfer));
                }
                Ok(self.start(job, transfer, plan, None)?.wait())
            }
        };
        run().unwrap_or_else(|error| error.during(describe(direction, whole, self.name())).into())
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
        let start = || -> Result<Future> {
            let mut job = self.job(direction, whole, false)?;
            job.settings.task_size = options.task_size.unwrap_or(job.settings.task_size);
            let mut busy = job.location.context.filter(|_| !options.unordered);
            if let Some(context) = busy
                && DefaultStream::of(&context.enter()?)?.is_idle()?
            {
                busy = None;
            }
            let (transfer, plan) = job.strategy(busy.is_none());
            // SAFETY: the caller's promise.
            unsafe { self.start(job, transfer, plan, busy) }
        };
        start().map_err(|error| error.during(describe(direction, whole, self.name())))
    }

    fn job(&self, direction: Direction, whole: Piece, blocking: bool) -> Result<Job<'_>> {
        let (storage, settings) = (self.storage()?, self.context.settings());
        let appends = direction == Direction::Write && storage.mode().appends();
        let whole = if appends { Piece { offset: 0, ..whole } } else { whole };
        let (location, resources) = (locate(&storage, direction, whole)?, self.context.resources());
        Ok(Job { storage, direction, whole, location, blocking, appends, settings, resources })
    }

    /// No other thread can share a single piece or wait for it, so it needs no `Request`, whose
    /// cost would show in the time of a small transfer.
    unsafe fn run_here(&self, job: &Job, transfer: &Transfer) -> Outcome {
        self.ledger().cover(|| {
            let progress = Progress::new(job.whole.end());
            outcome::begin(transfer);
            let ran = catch_panic(|| {
                // SAFETY: the memory is lent to the caller, and the route was chosen from it.
                unsafe { transfer.run(std::iter::once(job.whole), &progress) };
                Ok(())
            });
            ran.unwrap_or_else(|bug| progress.stop_at(job.whole.offset, Some(bug)));
            outcome::conclude(transfer, &progress, job.whole, self.name())
        })
    }

    /// `busy` is the context whose default stream the request must still wait for.
    unsafe fn start(
        &self,
        job: Job,
        transfer: Transfer,
        plan: Plan,
        busy: Option<CudaContext>,
    ) -> Result<Future> {
        let workers = match job.settings.pool_per_block_device {
            true => self.context.workers_for_disk(job.storage.disk()),
            false => job.resources.workers.clone(),
        };
        let runs_here = job.blocking || job.whole.size < job.settings.gds_threshold.max(1);
        if !runs_here || busy.is_some() || job.appends {
            workers.start()?;
        }
        exit::prepare_for(&transfer.route, job.location.context.is_some());
        let ledger = self.ledger().clone();
        // SAFETY: the memory is lent to the caller, and the route was chosen from it.
        let request = unsafe { Request::new(transfer, plan, workers, ledger) };
        if let Some(context) = busy {
            hold_until_idle(&request, context)?;
        }
        // The request alone keeps the file open from here on.
        let appends = job.appends;
        drop(job);
        request.admit(appends);
        if runs_here {
            request.release_and_run();
        } else {
            request.clone().release();
        }
        Ok(Future(request))
    }
}

/// Checks the request, and recognises its memory.
fn locate(storage: &PosixFile, direction: Direction, whole: Piece) -> Result<Location> {
    check_range(whole.offset, whole.size as u64)?;
    if direction == Direction::Write {
        require_writable(storage)?;
    } else if !storage.mode().reads() {
        return Err(
            Error::invalid("the file is open for writing only").with_remedy("add + to its mode")
        );
    }
    if whole.size == 0 {
        Ok(Location::PAGEABLE)
    } else if whole.address == 0 {
        Err(Error::invalid("the buffer is NULL"))
    } else if whole.address.checked_add(whole.size).is_none() {
        Err(Error::invalid("the buffer runs past the end of the address space"))
    } else {
        Location::of(whole.address, whole.size)
    }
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
