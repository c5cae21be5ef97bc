//! Starts a small read to a device. A few reads end sooner with a worker each, and many are merged.

pub(crate) mod merge;
pub(crate) mod pending;

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use self::pending::{KeptAllocation, PendingReads, cost_of};
use super::single::router::Router;
use crate::cuda::{CudaContext, is_default_stream_busy};
use crate::engine::exit;
use crate::engine::file::File;
use crate::engine::future::Future;
use crate::engine::options::RequestOrder;
use crate::engine::request::{Request, TrackedWork};
use crate::engine::start::StartOptions;
use crate::error::Result;

/// This many reads, each started while the last was in flight, make a loop.
const LOOP_SCORE: u32 = 16;
/// The workers are usually done with a list by the time this many more have been made.
const KEPT_LISTS: usize = 64;

/// Detects a thread that starts small reads in a loop, from its latest ones.
#[derive(Default)]
struct LoopDetector {
    /// Rises with each read that overlaps the one before, and otherwise falls.
    score: u32,
    request: Weak<Request>,
    /// The thread's latest lists. Empty if the last read had a request of its own.
    pending_reads: VecDeque<KeptAllocation>,
}

thread_local!(static DETECTOR: Cell<LoopDetector> = Cell::default());

/// Starts a small read, either as a request of its own or in a list of pending reads.
///
/// # Safety
/// The call's memory stays valid, and otherwise unused, until the read completes.
pub(crate) unsafe fn start(
    file: &File,
    router: Router,
    context: CudaContext,
    order: RequestOrder,
) -> Result<Future> {
    let mut detector = DETECTOR.try_with(Cell::take).unwrap_or_default();
    // SAFETY: the caller keeps the memory valid.
    let started =
        unsafe { detector.start(file, router, context, order != RequestOrder::Unordered) };
    let _ = DETECTOR.try_with(|place| place.set(detector));
    started
}

impl LoopDetector {
    /// Updates the score, and returns whether the read that is about to start is part of a loop.
    fn is_looping(&mut self, pending: Option<&PendingReads>) -> bool {
        let is_pending = |request: &Arc<Request>| !request.is_complete();
        let overlaps = match pending {
            Some(pending) => pending.sealed().and_then(<[_]>::last).is_none_or(is_pending),
            None => self.request.upgrade().as_ref().is_some_and(is_pending),
        };
        self.score = match overlaps {
            true => (self.score + 1).min(2 * LOOP_SCORE),
            false => self.score.saturating_sub(2),
        };
        overlaps && self.score >= LOOP_SCORE
    }

    unsafe fn start(
        &mut self,
        file: &File,
        router: Router,
        context: CudaContext,
        is_ordered: bool,
    ) -> Result<Future> {
        let last = self.pending_reads.back().and_then(|kept| kept.pending.upgrade());
        let last = last.filter(|pending| pending.generation.is_current());
        let is_looping = self.is_looping(last.as_deref());
        let (resources, cost) = (router.resources, cost_of(router.call.whole.size));

        // Asking whether the stream is busy would take most of a loop's time, so each list asks
        // once.
        if let Some(open) = last.as_ref().filter(|_| is_looping)
            // SAFETY: the caller keeps the memory valid.
            && let Some(index) = unsafe { open.add(&router, is_ordered) }
        {
            file.context.merger().add(None, cost);
            return Ok(Future::of_pending(open.clone(), index));
        }
        let is_busy = is_ordered && is_default_stream_busy(context)?;
        if let Some(last) = last.filter(|_| is_ordered && !is_busy)
            && last.location.context == Some(context)
        {
            last.awaits_stream.store(false, SeqCst);
        }

        let threads = router.call.settings.nthreads as u64;
        if is_looping || (!is_busy && resources.stats.queue.local() >= threads) {
            resources.workers.start()?;
            exit::prepare(true);
            // SAFETY: the caller keeps the memory valid.
            let pending = unsafe {
                PendingReads::new(file.tracker(), &router, is_looping, is_ordered, is_busy)
            };
            self.pending_reads.drain(..self.pending_reads.len().saturating_sub(KEPT_LISTS));
            self.pending_reads.push_back(pending.keep_allocation());
            file.context.merger().add(Some(pending.clone()), cost);
            return Ok(Future::of_pending(pending, 0));
        }
        let busy = Vec::from_iter(is_busy.then_some(context));
        let start = StartOptions { busy, ..StartOptions::on(resources.workers.clone()) };
        let tracked = TrackedWork::of(router.in_one_piece(), file.tracker());
        drop(router);
        // SAFETY: the caller keeps the memory valid.
        let future = unsafe { start.launch(tracked) }?;
        self.request = future.first_request().map(Arc::downgrade).unwrap_or_default();
        self.pending_reads.clear();
        Ok(future)
    }
}
