//! Starting a small read to a device. A few end sooner with a worker each, and many are merged.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use super::backlog::{Backlog, Shell, cost_of};
use super::exit;
use super::file::File;
use super::future::Future;
use super::request::Request;
use super::start::{Start, is_busy};
use super::strategy::Job;
use super::submit::Timing;
use super::work::Booking;
use crate::cuda::CudaContext;
use crate::error::Result;

/// This many reads, each started while the last was in flight, make a loop.
const LOOPING: u32 = 16;
/// The workers are usually done with a backlog by the time this many more have been made.
const KEPT: usize = 64;

/// A thread's latest small reads.
#[derive(Default)]
struct Habit {
    /// It rises with each read that overlaps the one before, and otherwise falls.
    score: u32,
    request: Weak<Request>,
    /// Empty if the last read was not listed.
    backlogs: VecDeque<Shell>,
}

thread_local!(static HABIT: Cell<Habit> = Cell::default());

/// # Safety
/// The job's memory is lent until the read completes.
pub unsafe fn start(file: &File, job: Job, context: CudaContext, timing: Timing) -> Result<Future> {
    let mut habit = HABIT.try_with(Cell::take).unwrap_or_default();
    // SAFETY: the caller's promise.
    let started = unsafe { habit.start(file, job, context, timing != Timing::Unordered) };
    let _ = HABIT.try_with(|place| place.set(habit));
    started
}

impl Habit {
    /// Whether the read that is about to start is part of a loop.
    fn is_looping(&mut self, backlog: Option<&Backlog>) -> bool {
        let is_pending = |request: &Arc<Request>| request.completion.outcome().is_none();
        let overlaps = match backlog {
            Some(backlog) => backlog.sealed().and_then(<[_]>::last).is_none_or(is_pending),
            None => self.request.upgrade().as_ref().is_some_and(is_pending),
        };
        self.score = match overlaps {
            true => (self.score + 1).min(2 * LOOPING),
            false => self.score.saturating_sub(2),
        };
        overlaps && self.score >= LOOPING
    }

    unsafe fn start(
        &mut self,
        file: &File,
        job: Job,
        context: CudaContext,
        is_ordered: bool,
    ) -> Result<Future> {
        let last = self.backlogs.back().and_then(|shell| shell.backlog.upgrade());
        let last = last.filter(|backlog| backlog.born_in.is_current());
        let is_looping = self.is_looping(last.as_deref());
        let resources = job.resources;

        // Asking the driver would take most of a loop's time, so it asks once for each backlog.
        if let Some(open) = last.as_ref().filter(|_| is_looping)
            // SAFETY: the caller's promise.
            && let Some(index) = unsafe { open.add(&job, is_ordered) }
        {
            resources.merger.add(None, cost_of(job.whole.size));
            return Ok(Future::of_listed(open.clone(), index));
        }
        let is_busy = is_ordered && is_busy(context)?;
        if let Some(last) = last.filter(|_| is_ordered && !is_busy)
            && last.location.context == Some(context)
        {
            last.awaits_stream.store(false, SeqCst);
        }

        if is_looping || (!is_busy && resources.stats.queue.local() >= job.settings.nthreads as u64)
        {
            resources.workers.start()?;
            exit::prepare(true);
            // SAFETY: the caller's promise.
            let backlog = unsafe { Backlog::new(file, &job, is_looping, is_ordered, is_busy) };
            self.backlogs.drain(..self.backlogs.len().saturating_sub(KEPT));
            self.backlogs.push_back(backlog.shell());
            resources.merger.add(Some(backlog.clone()), cost_of(job.whole.size));
            return Ok(Future::of_listed(backlog, 0));
        }
        let start = Start {
            workers: resources.workers.clone(),
            busy: is_busy.then_some(context).into_iter().collect(),
            runs_here: false,
            appends: false,
            uses_cuda: true,
        };
        let booking = Booking::of(job.in_one_piece(), file.ledger());
        drop(job);
        // SAFETY: the caller's promise.
        let future = unsafe { start.of(booking) }?;
        self.request = future.made().map(Arc::downgrade).unwrap_or_default();
        self.backlogs.clear();
        Ok(future)
    }
}
