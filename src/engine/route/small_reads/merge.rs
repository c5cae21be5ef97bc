//! Small reads to a device that are queued together, done as one batch would be.
//!
//! Alone, each takes a copy and a wait of the driver's, and those do not run in parallel.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::pending::{PendingReads, ROUND};
use crate::cuda::{CudaContext, UserStream, cufile, is_default_stream_busy};
use crate::engine::request::Request;
use crate::engine::request::complete::{Callbacks, complete};
use crate::engine::request::work::Work;
use crate::engine::request::workers::{WorkerJob, WorkerPool};
use crate::error::{Error, Result, catch_panic};
use crate::staging::{Segment, SegmentOwner};
use crate::storage::Store;
use crate::sync::{lock, spin_for};

const FEWEST_FOR_A_DISK: usize = 16;
/// About as long as a loop takes to fill a pending.
const GATHERING: Duration = Duration::from_micros(50);

pub struct Merger {
    workers: Arc<WorkerPool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Arc<PendingReads>>,
    /// Of the waiting reads. A read may be taken just before it is counted.
    cost: isize,
    /// Jobs that are queued or running, and those of them that have not taken their round yet.
    runners: usize,
    coming: usize,
}

impl Merger {
    pub fn new(workers: Arc<WorkerPool>) -> Arc<Self> {
        Arc::new(Self { workers, state: Mutex::default() })
    }

    /// Counts a read that has been listed: in a new pending, or in one that was added before.
    pub fn add(self: &Arc<Self>, new: Option<Arc<PendingReads>>, cost: usize) {
        let mut state = lock(&self.state);
        state.waiting.extend(new);
        // A thread for less than a round would only bring the driver calls back. This read does not
        // count yet, since its caller may be about to give it a callback.
        let needs_another = !state.waiting.is_empty()
            && (state.runners == 0 || state.cost >= ((state.coming + 1) * ROUND) as isize);
        state.cost += cost as isize;
        if needs_another {
            (state.runners, state.coming) = (state.runners + 1, state.coming + 1);
            drop(state);
            self.workers.offer(self.clone());
        }
    }

    fn take_round(&self) -> Vec<Arc<PendingReads>> {
        let (mut round, mut taken) = (Vec::new(), 0);
        let mut state = lock(&self.state);
        if state.waiting.len() == 1 && state.waiting[0].is_of_a_loop {
            drop(state);
            spin_for(GATHERING, || None::<()>);
            state = lock(&self.state);
        }
        while let Some(pending) = (taken < ROUND).then(|| state.waiting.pop_front()).flatten() {
            taken += pending.close();
            round.push(pending);
        }
        (state.cost, state.coming) = (state.cost - taken as isize, state.coming - 1);
        round
    }

    /// Its requests, without their first holds. None if they must wait for the default stream.
    fn cleared(self: &Arc<Self>, pending: Arc<PendingReads>) -> Vec<Arc<Request>> {
        let requests = pending.seal();
        // Once all have been cancelled, the application may be tearing CUDA down.
        let any_is_left = || requests.iter().any(|request| request.completion.outcome().is_none());
        let must_wait = pending.awaits_stream.swap(false, SeqCst) && any_is_left();
        let awaited = pending.location.context.filter(|_| must_wait);
        match awaited.map_or(Ok(false), |context| self.add_again_if_busy(&pending, context)) {
            Ok(true) => return Vec::new(),
            Ok(false) => {}
            Err(error) => requests.iter().for_each(|request| request.fail_remaining(error.clone())),
        }
        requests.iter().for_each(|request| request.release_to_caller());
        requests.to_vec()
    }

    fn add_again_if_busy(
        self: &Arc<Self>,
        pending: &Arc<PendingReads>,
        context: CudaContext,
    ) -> Result<bool> {
        if !is_default_stream_busy(context)? {
            return Ok(false);
        }
        let (merger, pending) = (self.clone(), pending.clone());
        let add_again = move |earlier_work: Result<()>| {
            if let Err(error) = earlier_work {
                pending.seal().iter().for_each(|request| request.fail_remaining(error.clone()));
            }
            let cost = pending.close();
            merger.add(Some(pending), cost);
        };
        UserStream::legacy(&context.enter()?)?.then(add_again).map(|()| true)
    }
}

impl WorkerJob for Merger {
    fn work(self: Arc<Self>, _: bool) {
        let round: Vec<_> = self.take_round().into_iter().flat_map(|it| self.cleared(it)).collect();
        // A disk needs many reads at once, and a short round would give it few.
        let is_thin = round.len() < FEWEST_FOR_A_DISK;
        let mut settled = Vec::new();
        match is_thin && round.first().is_some_and(|first| first.awaits_disk()) {
            true => round.into_iter().for_each(Request::enqueue),
            false => settled = run(round),
        }
        let completed = complete(settled);
        let mut state = lock(&self.state);
        if state.coming == 0 && !state.waiting.is_empty() {
            state.coming += 1;
            drop(state);
            self.workers.clone().offer(self.clone());
        } else {
            state.runners -= 1;
            drop(state);
        }
        // Only now, since a callback may wait for a later round.
        completed.run_callbacks(Callbacks::Here);
    }
}

/// Does the reads, each of which is one task, and returns the requests that are now to be completed.
fn run(mut round: Vec<Arc<Request>>) -> Vec<Arc<Request>> {
    // A request may have been cancelled, or done by a thread that waits for it.
    round.retain(|request| request.claim_all());
    let works: Vec<_> = round.iter().map(|request| request.claimed_work()).collect();
    let agree =
        |one: &Arc<dyn Work>, other: &Arc<dyn Work>| one.transfer().is_like(other.transfer());
    for works in works.chunk_by(agree) {
        // SAFETY: each request's memory is lent to it, and its task is claimed.
        let ran = catch_panic(|| unsafe { move_together(works) });
        ran.unwrap_or_else(|bug| works.iter().for_each(|work| work.fail_remaining(bug.clone())));
    }
    drop(works);
    round.retain(|request| request.count_settled(1));
    round
}

unsafe fn move_together(works: &[Arc<dyn Work>]) -> Result<()> {
    let (mut storages, mut segments) = (Vec::<Arc<Store>>::new(), Vec::new());
    let items: Vec<_> = works.iter().map(|work| work.items().expect("it can be merged")).collect();
    for (work, item) in works.iter().zip(0..) {
        let storage = items[item as usize].storage(0)?;
        let source =
            storages.iter().rposition(|known| Arc::ptr_eq(known, &storage)).unwrap_or_else(|| {
                storages.push(storage);
                storages.len() - 1
            });
        let rows = work.rows().into_iter().flatten();
        segments.extend(rows.map(|row| Segment { source: source as u32, item, ..row }));
    }
    segments.sort_by_key(|segment| {
        (segment.context.map(|context| context.id()), segment.source, segment.piece.offset)
    });
    let merged = Merged { items, storages };
    // SAFETY: the caller's promise.
    unsafe { works[0].transfer().move_segments(&merged, std::iter::once(segments.into_iter())) };
    Ok(())
}

/// Each item is a request's only one.
struct Merged<'a> {
    items: Vec<&'a dyn SegmentOwner>,
    storages: Vec<Arc<Store>>,
}

impl SegmentOwner for Merged<'_> {
    fn storage(&self, source: u32) -> Result<Arc<Store>> {
        Ok(self.storages[source as usize].clone())
    }

    fn cufile(&self, _: &Segment) -> Option<Arc<cufile::Handle>> {
        None
    }

    fn limit(&self, item: u32) -> u64 {
        self.items[item as usize].limit(0)
    }

    fn stop_at(&self, item: u32, position: u64, cause: Option<Error>) {
        self.items[item as usize].stop_at(0, position, cause);
    }

    fn leave_storage(&self, _: &[Segment]) {}

    /// Each request completes with its round, and so needs no count of its progress.
    fn settle(&self, _: &[Segment], _: usize) {}
}
