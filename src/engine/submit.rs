//! Turning a call into a request: its checks, and its place in time.

use std::sync::Arc;

use super::completion::Outcome;
use super::file::{File, check_range, require_writable};
use super::future::Future;
use super::request::{Request, describe};
use super::workers::Workers;
use super::{exit, strategy};
use crate::config::Settings;
use crate::cuda::{CudaContext, DefaultStream, Location};
use crate::error::{Error, Result};
use crate::process::stay_loaded;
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
        unsafe { self.start(direction, whole, IoOptions::default(), true) }
            .map_or_else(Outcome::from, |future| future.wait())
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
        let mut settings = self.context.settings();
        settings.task_size = options.task_size.unwrap_or(settings.task_size);
        let runs_here = blocking || whole.size < settings.gds_threshold.max(1);
        let prepare = || {
            let storage = self.storage()?;
            let location = locate(&storage, direction, whole)?;
            let busy = match location.context {
                Some(context) if !options.unordered => still_busy(context, blocking)?,
                _ => None,
            };
            let ledger = self.ledger(&storage).clone();
            let workers = self.workers(&storage, &settings);
            if !runs_here || busy.is_some() || ledger.is_serial(direction) {
                workers.start()?;
            }
            let job = strategy::Job {
                storage,
                direction,
                whole,
                location,
                starts_now: busy.is_none(),
                blocking,
            };
            let (transfer, plan) = strategy::choose(job, &settings, self.context.resources());
            exit::prepare_for(&transfer.route);
            // SAFETY: the caller's promise, and the route was chosen from the memory.
            let request = unsafe { Request::new(transfer, plan, workers, ledger) };
            busy.map_or(Ok(()), |context| hold_until_idle(&request, context)).map(|()| request)
        };
        let request = prepare()
            .map_err(|error: Error| error.during(describe(direction, whole, self.name())))?;
        request.admit();
        if runs_here {
            request.release_and_run();
        } else {
            request.clone().release();
        }
        Ok(Future(request))
    }

    fn workers(&self, storage: &PosixFile, settings: &Settings) -> Arc<Workers> {
        match settings.pool_per_block_device {
            true => self.context.workers_for_disk(storage.disk()),
            false => self.context.resources().workers.clone(),
        }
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

/// The context, if its default stream has work that the transfer must still wait for. A blocking
/// call waits here.
fn still_busy(context: CudaContext, blocking: bool) -> Result<Option<CudaContext>> {
    let entered = context.enter()?;
    let stream = DefaultStream::of(&entered)?;
    match stream.is_idle()? {
        true => Ok(None),
        false if blocking => stream.synchronize().map(|()| None),
        false => Ok(Some(context)),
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
