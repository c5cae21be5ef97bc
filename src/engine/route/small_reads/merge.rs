//! Runs small reads to a device that are queued together as one batch.
//!
//! Alone, each read takes a copy and a wait in the driver, and those do not run in parallel.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::pending::{GROUP_COST, PendingReads};
use crate::cuda::{CudaContext, UserStream, is_default_stream_busy};
use crate::engine::request::complete::{CallbackPlace, complete};
use crate::engine::request::{Request, Work, WorkerJob, WorkerPool};
use crate::error::{Error, Result, catch_panic};
use crate::staging::{Segment, SegmentOwner};
use crate::storage::Store;
use crate::sync::{lock, spin_for};

/// In a smaller group whose first read misses the page cache, each read is queued by itself.
const MIN_DISK_GROUP: usize = 16;
/// About as long as a loop takes to fill a list of pending reads.
const FILL_TIME: Duration = Duration::from_micros(50);

/// The queue of a context's pending reads, which workers take in groups of about [`GROUP_COST`].
pub(crate) struct Merger {
    workers: Arc<WorkerPool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Arc<PendingReads>>,
    /// The cost of the waiting reads. A read may be taken just before it is counted.
    cost: isize,
    /// How many jobs are queued or running.
    runners: usize,
    /// How many of those jobs have not taken their group yet.
    unstarted: usize,
}

impl Merger {
    /// Makes an empty queue that `workers` serve.
    pub fn new(workers: Arc<WorkerPool>) -> Arc<Self> {
        Arc::new(Self { workers, state: Mutex::default() })
    }

    /// Counts one more read, and queues its list if that is `new`. Calls a worker if one is needed.
    pub fn add(self: &Arc<Self>, new: Option<Arc<PendingReads>>, cost: usize) {
        let mut state = lock(&self.state);
        state.waiting.extend(new);
        // A thread for less than a group would only bring the driver calls back. This read does not
        // count yet, since its caller may be about to give it a callback.
        let needs_another = !state.waiting.is_empty()
            && (state.runners == 0 || state.cost >= ((state.unstarted + 1) * GROUP_COST) as isize);
        state.cost += cost as isize;
        if needs_another {
            (state.runners, state.unstarted) = (state.runners + 1, state.unstarted + 1);
            drop(state);
            self.workers.offer(self.clone());
        }
    }

    fn take_group(&self) -> Vec<Arc<PendingReads>> {
        let (mut group, mut taken) = (Vec::new(), 0);
        let mut state = lock(&self.state);
        if state.waiting.len() == 1 && state.waiting[0].is_in_loop {
            drop(state);
            spin_for(FILL_TIME, || None::<()>);
            state = lock(&self.state);
        }
        while let Some(pending) = (taken < GROUP_COST).then(|| state.waiting.pop_front()).flatten()
        {
            taken += pending.close();
            group.push(pending);
        }
        (state.cost, state.unstarted) = (state.cost - taken as isize, state.unstarted - 1);
        group
    }

    /// Releases the list's requests and returns them, unless they must wait for the default stream.
    fn ready_requests(self: &Arc<Self>, pending: Arc<PendingReads>) -> Vec<Arc<Request>> {
        let requests = pending.seal();
        // Once all have been cancelled, the application may be tearing CUDA down.
        let any_is_left = || requests.iter().any(|request| !request.is_complete());
        let must_wait = pending.awaits_stream.swap(false, SeqCst) && any_is_left();
        let awaited = pending.location.context.filter(|_| must_wait);
        match awaited.map_or(Ok(false), |context| self.add_again_if_busy(&pending, context)) {
            Ok(true) => return Vec::new(),
            Ok(false) => {}
            Err(error) => requests.iter().for_each(|request| request.fail_remaining(error.clone())),
        }
        requests.iter().for_each(|request| request.release_without_starting());
        requests.to_vec()
    }

    /// If the default stream is busy, has it queue the list again later, and returns true.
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
        let group: Vec<_> =
            self.take_group().into_iter().flat_map(|it| self.ready_requests(it)).collect();
        // A disk needs many reads at once, and a small group would give it few.
        let is_small = group.len() < MIN_DISK_GROUP;
        let mut settled = Vec::new();
        match is_small && group.first().is_some_and(|first| first.awaits_disk()) {
            true => group.into_iter().for_each(Request::enqueue),
            false => settled = run(group),
        }
        let completed = complete(settled);
        let mut state = lock(&self.state);
        if state.unstarted == 0 && !state.waiting.is_empty() {
            state.unstarted += 1;
            drop(state);
            self.workers.clone().offer(self.clone());
        } else {
            state.runners -= 1;
            drop(state);
        }
        // Callbacks run last, since one may wait for a later group.
        completed.run_callbacks(CallbackPlace::Here);
    }
}

/// Does the reads, each of which is one task, and returns the requests to complete.
fn run(mut group: Vec<Arc<Request>>) -> Vec<Arc<Request>> {
    // A request may have been cancelled, or done by a thread that waits for it.
    group.retain(|request| request.claim_all());
    let works: Vec<_> = group.iter().map(|request| request.claimed_work()).collect();
    for works in works.chunk_by(|one, next| one.transfer().is_like(next.transfer())) {
        // SAFETY: each task is claimed, so its request is in flight and its memory valid.
        let ran = catch_panic(|| unsafe { move_together(works) });
        ran.unwrap_or_else(|bug| works.iter().for_each(|work| work.fail_remaining(bug.clone())));
    }
    drop(works);
    group.retain(|request| request.count_settled(1));
    group
}

unsafe fn move_together(works: &[Arc<dyn Work>]) -> Result<()> {
    let (mut storages, mut segments) = (Vec::<Arc<Store>>::new(), Vec::new());
    let owners: Vec<_> =
        works.iter().map(|work| work.segment_owner().expect("a small read has an owner")).collect();
    for (work, item) in works.iter().zip(0..) {
        let storage = owners[item as usize].storage(0)?;
        let known = storages.iter().rposition(|known| Arc::ptr_eq(known, &storage));
        let source = known.unwrap_or(storages.len());
        storages.extend(known.is_none().then_some(storage));
        let rows = work.item_segments().into_iter().flatten();
        segments.extend(rows.map(|row| Segment { source: source as u32, item, ..row }));
    }
    segments.sort_by_key(|it| (it.context.map(|context| context.id()), it.source, it.piece.offset));
    let merged = GroupOwner { owners, storages };
    // SAFETY: the caller keeps the memory valid.
    unsafe { works[0].transfer().move_segments(&merged, std::iter::once(segments.into_iter())) };
    Ok(())
}

/// The owner of a group's segments. Each item is the only item of one request. The requests
/// complete together, so their progress is not counted.
struct GroupOwner<'a> {
    owners: Vec<&'a dyn SegmentOwner>,
    storages: Vec<Arc<Store>>,
}

impl SegmentOwner for GroupOwner<'_> {
    fn storage(&self, source: u32) -> Result<Arc<Store>> {
        Ok(self.storages[source as usize].clone())
    }

    fn limit(&self, item: u32) -> u64 {
        self.owners[item as usize].limit(0)
    }

    fn stop_at(&self, item: u32, position: u64, cause: Option<Error>) {
        self.owners[item as usize].stop_at(0, position, cause);
    }
}
