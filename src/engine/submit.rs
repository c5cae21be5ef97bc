//! Checks a call on one file, and starts it. A small blocking call runs without a request.

use std::sync::Arc;

use super::call::CheckedCall;
use super::checks::{check_access, locate, refuse_appending};
use super::file::File;
use super::future::Future;
use super::options::{IoOptions, RequestOrder};
use super::request::{Outcome, TrackedWork, Work, accounting, describe};
use super::route::single::bound::BoundCall;
use super::route::single::indirect::{IndirectArguments, IndirectRange};
use super::route::single::router::{FileCall, Router};
use super::route::single::work::SingleWork;
use super::route::{small_reads, stream};
use super::snapshot;
use super::start::{StartOptions, busy_contexts, set_up, start_off_stream};
use super::strided::{Dimension, StridedRuns};
use crate::cuda::{CudaContext, Location, Locator};
use crate::error::{Error, Result};
use crate::storage::{Direction, Piece};

impl File {
    /// Reads or writes, and returns when that is done.
    ///
    /// # Safety
    /// The piece's memory is valid, and otherwise unused, during this call.
    pub unsafe fn transfer(&self, direction: Direction, whole: Piece) -> Outcome {
        let run = || -> Result<Outcome> {
            let mut router = self.check(direction, whole, None, IoOptions::default())?;
            router.call.is_blocking = true;
            self.tracker().wait_for_snapshots(router.call.extent());
            // SAFETY: the memory is valid during this call, and each branch waits for its work.
            unsafe {
                if let Some(work) = router.inline() {
                    return Ok(self.run_here(work));
                }
                router.call.location.wait_for_default_stream()?;
                set_up(&[router.call.location], &router.call.settings);
                let work = router.work(router.resources.copy_path(), true, true);
                if work.tasks() == 1 && !router.call.is_serial {
                    return Ok(self.run_here(work));
                }
                Ok(self.start(router, work, Vec::new())?.wait())
            }
        };
        let refused = |error: Error| error.during(describe(direction, false, whole, self.name()));
        let outcome = run().map_err(refused);
        outcome
            .inspect_err(|error| self.note_refusal(direction, error))
            .unwrap_or_else(Outcome::from)
    }

    /// Starts a read or a write.
    ///
    /// # Safety
    /// The memory stays valid, and otherwise unused, until the request completes. So does any
    /// stream.
    pub unsafe fn submit(
        self: &Arc<Self>,
        direction: Direction,
        whole: Piece,
        options: IoOptions,
    ) -> Result<Future> {
        // SAFETY: the caller keeps the memory valid.
        unsafe { self.submit_checked(direction, whole, None, options) }
            .map_err(|error| error.during(describe(direction, false, whole, self.name())))
    }

    /// Starts a strided read or write. `element` is the one whose indices are all 0.
    ///
    /// # Safety
    /// As for [`Self::submit`].
    pub unsafe fn submit_strided(
        self: &Arc<Self>,
        direction: Direction,
        element: Piece,
        dimensions: &[Dimension],
        options: IoOptions,
    ) -> Result<Future> {
        let start = || {
            let selection = StridedRuns::new(direction, element, dimensions)?;
            refuse_appending(direction, self.storage()?.mode())?;
            if selection.bytes > 0 {
                Location::check_lower_bound(element.address, selection.memory.start)?;
            }
            let whole = Piece { size: selection.bytes, ..selection.run };
            let selection = (!selection.is_contiguous()).then(|| Arc::new(selection));
            // SAFETY: the caller keeps the memory valid.
            unsafe { self.submit_checked(direction, whole, selection, options) }
        };
        let (verb, offset) = (direction.verb(), element.offset);
        start().map_err(|error| {
            error.during(format!("strided {verb} at offset {offset} of {}", self.name()))
        })
    }

    unsafe fn submit_checked(
        self: &Arc<Self>,
        direction: Direction,
        whole: Piece,
        selection: Option<Arc<StridedRuns>>,
        options: IoOptions,
    ) -> Result<Future> {
        if options.is_snapshot || matches!(options.order, RequestOrder::OnStream(_)) {
            let call = || self.bind(direction, whole, selection, options);
            // SAFETY: the caller keeps the memory valid.
            return unsafe { start_call(options, call) };
        }
        let router = self.check(direction, whole, selection, options)?;
        self.tracker().wait_for_snapshots(router.call.extent());
        set_up(&[router.call.location], &router.call.settings);
        if let Some(context) = router.mergeable_in() {
            // SAFETY: the caller keeps the memory valid.
            return unsafe { small_reads::start(self, router, context, options.order) };
        }
        let busy = busy_contexts(&[router.call.location], options.order)?;
        let work = router.work(router.resources.copy_path(), true, busy.is_empty());
        // SAFETY: the caller keeps the memory valid.
        unsafe { self.start(router, work, busy) }
    }

    /// Starts a read or a write whose range lies at `arguments` by the time the stream gets to it.
    ///
    /// # Safety
    /// As for [`Self::submit`], for the arguments too.
    pub unsafe fn submit_indirect(
        self: &Arc<Self>,
        direction: Direction,
        buffer: usize,
        arguments: IndirectArguments,
        options: IoOptions,
    ) -> Result<Future> {
        let call = || {
            let first_byte = Piece { offset: 0, address: buffer, size: 1 };
            let base = self.bind(direction, first_byte, None, options)?;
            let (allocation, location) = Location::with_range(buffer)?;
            let allocation = if location.kind.is_on_device() { allocation } else { 0..usize::MAX };
            let indirect = Some(IndirectRange { buffer, arguments, allocation });
            Ok(BoundCall { indirect, ..base })
        };
        let started = match options.order {
            // SAFETY: the caller keeps the memory valid.
            RequestOrder::OnStream(_) => unsafe { start_call(options, call) },
            _ => Err(Error::invalid("the options lack KVIKIO_IO_ON_STREAM")),
        };
        started.map_err(|error| {
            error.during(format!("indirect {} of {}", direction.verb(), self.name()))
        })
    }

    fn bind(
        self: &Arc<Self>,
        direction: Direction,
        whole: Piece,
        selection: Option<Arc<StridedRuns>>,
        options: IoOptions,
    ) -> Result<BoundCall> {
        let Router { call, storage, .. } = self.check(direction, whole, selection, options)?;
        if let RequestOrder::OnStream(_) = options.order {
            refuse_appending(direction, storage.mode())?;
        }
        Ok(BoundCall { file: self.clone(), call, indirect: None })
    }

    fn check(
        &self,
        direction: Direction,
        whole: Piece,
        selection: Option<Arc<StridedRuns>>,
        options: IoOptions,
    ) -> Result<Router<'_>> {
        let (storage, mut settings) = (self.storage()?, options.settings(&self.context));
        let mut is_serial = direction == Direction::Write && storage.mode().appends();
        let whole = if is_serial { Piece { offset: 0, ..whole } } else { whole };
        if direction == Direction::Write && settings.is_remote {
            (is_serial, settings.nthreads) = (true, 1);
        }
        let location = match &selection {
            Some(selection) => {
                check_access(direction, storage.mode())?;
                Location::of(selection.memory.start, selection.memory.len())?
            }
            None => locate(&mut Locator::default(), direction, storage.mode(), whole)?,
        };
        let is_blocking = false;
        let call =
            FileCall { direction, whole, selection, location, is_blocking, is_serial, settings };
        Ok(Router { call, storage, resources: self.context.resources() })
    }

    /// Runs a single task on this thread. No other thread can share it, so it needs no `Request`,
    /// whose cost would show in the time of a small transfer.
    unsafe fn run_here(&self, work: SingleWork) -> Outcome {
        self.tracker().run_without_request(work.direction(), || {
            let trace = accounting::begin(&work, true);
            // SAFETY: the caller keeps the memory valid.
            unsafe { work.run_catching_panics(&mut (0..work.tasks())) };
            let outcome = accounting::conclude(&work);
            if let Some(trace) = trace.and_then(|trace| trace.count(&outcome)) {
                trace.notify();
            }
            outcome
        })
    }

    unsafe fn start(
        &self,
        router: Router,
        work: SingleWork,
        busy: Vec<CudaContext>,
    ) -> Result<Future> {
        let FileCall { whole, selection, location, settings, .. } = &router.call;
        let is_small = whole.size < settings.gds_threshold.max(1)
            && (selection.is_none() || work.tasks() == 1);
        let start = StartOptions {
            workers: self.context.workers_for(settings, Some(&router.storage)),
            busy,
            runs_here: router.call.is_blocking || is_small,
            is_serial: router.call.is_serial,
            uses_cuda: location.context.is_some(),
        };
        // The request alone keeps the file open from here on.
        drop(router);
        // SAFETY: the caller keeps the memory valid.
        unsafe { start.launch(TrackedWork::of(work, self.tracker())) }
    }
}

/// Starts the call that `make` returns, on a stream or not.
///
/// # Safety
/// The memory stays valid, and otherwise unused, until the request completes. So does any stream.
pub(crate) unsafe fn start_call<C: CheckedCall>(
    options: IoOptions,
    make: impl FnOnce() -> Result<C>,
) -> Result<Future> {
    let after_snapshots =
        |call: &C| call.trackers().iter().for_each(|it| it.wait_for_snapshots(call.extent()));
    // SAFETY: the caller keeps the memory valid.
    unsafe {
        match options.order {
            order if options.is_snapshot => snapshot::submit(order, make),
            RequestOrder::OnStream(handle) => {
                stream::submit(handle, || make().inspect(after_snapshots))
            }
            order => start_off_stream(make().inspect(after_snapshots)?, order),
        }
    }
}
