//! One request's batches, which all its threads fill and finish.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::batch::{Batch, ReturnedChunk};
use super::choice::DevicePlan;
use super::layout::{Contents, Layout};
use crate::cuda::decode::{Demand, DeviceDecoder, Piece, Supply};
use crate::cuda::{CudaContext, OtherWork};
use crate::error::Result;
use crate::stats::Stats;
use crate::sync::lock;

/// Enough for some to be filled while the others run.
const BATCHES_IN_BUDGET: usize = 6;
const POLL_INTERVAL: Duration = Duration::from_micros(40);

/// A chunk that the GPU could decode.
pub(crate) struct Candidate {
    pub kind: usize,
    pub task: u64,
    pub stored_size: usize,
    pub pieces: Vec<Piece>,
    /// The size of the pieces in the application's memory.
    pub placed_size: usize,
}

/// Whether the GPU can take a chunk.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Room {
    Now,
    /// Once one of the request's own batches has ended, or a workspace has been made.
    Soon,
    No,
}

/// A thread's leave to decode one chunk on the host.
pub(crate) struct HostTurn<'a>(&'a AtomicUsize);

impl Drop for HostTurn<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// The batches of one request. `T` says whose each chunk is.
pub(crate) struct BatchQueue<T> {
    pub plan: DevicePlan,
    pub context: CudaContext,
    decoder: Arc<DeviceDecoder>,
    demand: Arc<Demand>,
    /// Whether the request has followed another so closely that more are likely.
    is_in_series: bool,
    /// The threads that have a [`HostTurn`].
    host_turns: AtomicUsize,
    /// Set once the host is to decode all further chunks.
    is_off: AtomicBool,
    state: Mutex<State<T>>,
}

struct State<T> {
    batches: Vec<Batch<(T, usize)>>,
    returned: VecDeque<ReturnedChunk<(T, usize)>>,
    next_id: u64,
    /// The most scratch memory that a batch has wanted in vain, over the size of its decoded chunks.
    scratch: f64,
    placed_chunks: usize,
    declined_chunks: usize,
    placed_bytes: usize,
    started: Instant,
    last_poll: Instant,
}

impl<T> BatchQueue<T> {
    /// Returns an empty queue. This makes no driver call.
    pub fn new(plan: DevicePlan, context: CudaContext, budget: usize, stats: Arc<Stats>) -> Self {
        let state = Mutex::new(State {
            batches: Vec::new(),
            returned: VecDeque::new(),
            next_id: 0,
            scratch: 0.0,
            placed_chunks: 0,
            declined_chunks: 0,
            placed_bytes: 0,
            started: Instant::now(),
            last_poll: Instant::now(),
        });
        let decoder = DeviceDecoder::of(context);
        // A chunk needs at most about four times its size.
        let demand = Arc::new(Demand {
            budget,
            useful: plan.bytes.saturating_mul(4),
            stats,
            other_work: OtherWork::default(),
        });
        let (is_in_series, (host_turns, is_off)) = (decoder.note_request(), Default::default());
        Self { plan, context, decoder, demand, is_in_series, host_turns, is_off, state }
    }

    /// Returns whether the host is to decode all further chunks.
    pub fn is_off(&self) -> bool {
        self.is_off.load(Relaxed)
    }

    fn turn_off(&self, reason: impl std::fmt::Display) {
        if !self.is_off.swap(true, Relaxed) {
            log::info!("the host decodes the rest of a request: {reason}");
        }
    }

    /// Gives the first chunks their places, side by side. Returns each one's batch and address, and
    /// what has stopped the next. Each batch then waits for a call of [`Self::arrived`].
    pub fn admit<'a>(
        &self,
        chunks: impl Iterator<Item = (&'a Candidate, T)>,
    ) -> (Vec<(u64, usize)>, Room) {
        let (state, mut places) = (&mut *lock(&self.state), Vec::new());
        for (chunk, owner) in chunks {
            let batch = match self.batch_for(state, chunk) {
                Ok(index) => &mut state.batches[index],
                Err(room) => return (places, room),
            };
            places.push((
                batch.id,
                batch.add((owner, chunk.placed_size), chunk.stored_size, &chunk.pieces),
            ));
        }
        (places, Room::Now)
    }

    /// Waits until the chunk should be offered again, or returns a turn if decoding it is the better
    /// use of this thread. The thread must have no chunk on its way.
    pub fn wait_for_room(
        &self,
        chunk: &Candidate,
        must_stop: impl Fn() -> bool,
    ) -> Option<HostTurn<'_>> {
        let (plan, kind, start) = (&self.plan, &self.plan.kinds[chunk.kind], Instant::now());
        loop {
            let mut state = lock(&self.state);
            // Returned chunks keep their workspace until a thread takes them.
            if self.batch_for(&mut state, chunk) != Err(Room::Soon)
                || !state.returned.is_empty()
                || must_stop()
            {
                return None;
            }
            let oldest =
                state.batches.iter().filter_map(|it| it.launched).fold(start, Instant::min);
            let in_flight: usize = state.batches.iter().map(|it| it.contents().chunks).sum();
            let is_slow = oldest.elapsed() > 2 * kind.on_device
                || kind.on_core * (in_flight as u32) < kind.on_device * 2 * plan.cores as u32;
            // Near the end, the GPU is through with all that is left before a core is with one chunk.
            let first_task = state.batches.first().map_or(chunk.task, |it| it.first_task);
            let is_near_end = plan.tasks - chunk.task <= chunk.task.saturating_sub(first_task);
            // Half of the cores, and at least four, stay free to feed the GPU.
            let is_spare = self.host_turns.load(Relaxed) + (plan.cores / 2).max(4) < plan.cores;
            let has_waited_enough = match plan.is_forced {
                true => start.elapsed() > plan.deadline(kind),
                false => {
                    is_slow || (is_spare && !is_near_end && start.elapsed() > kind.on_core / 4)
                }
            };
            if has_waited_enough {
                self.host_turns.fetch_add(1, Relaxed);
                return Some(HostTurn(&self.host_turns));
            }
            drop(state);
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Returns the index of a batch that has room for a chunk, which may be a new one.
    fn batch_for(&self, state: &mut State<T>, chunk: &Candidate) -> Result<usize, Room> {
        let kind = &self.plan.kinds[chunk.kind];
        if self.is_off() {
            return Err(Room::No);
        }
        if chunk.task > self.plan.last_task {
            self.seal_all(state);
            return Err(Room::No);
        }
        let scratch = 1.1 * state.scratch;
        let with_chunk = |contents: Contents| contents.with(chunk.stored_size, chunk.pieces.len());
        if let Some(index) =
            state.batches.iter().position(|it| it.kind == chunk.kind && !it.is_sealed)
        {
            let batch = &mut state.batches[index];
            if with_chunk(batch.contents()).fits(&kind.recipe, scratch, batch.workspace.size) {
                return Ok(index);
            }
            batch.is_sealed = true;
            self.launch_ready(state);
        }

        if state.next_id == 0 && chunk.task > self.plan.last_start {
            self.turn_off("too little is left for the GPU to gain");
            return Err(Room::No);
        }
        self.poll(state);
        let least = Layout::new(&kind.recipe, with_chunk(Contents::default()), scratch).end;
        let size = least.next_multiple_of((self.demand.budget / BATCHES_IN_BUDGET).max(1));
        if size > self.demand.budget / 2 || self.decoder.is_stalled() {
            return Err(Room::No);
        }
        let may_grow = self.is_in_series || chunk.task < self.plan.growth_end;
        let is_coming = match self.decoder.take(size, &self.demand, may_grow) {
            Supply::Ready(workspace) => {
                state.batches.push(Batch::new(state.next_id, chunk.task, chunk.kind, workspace));
                state.next_id += 1;
                return Ok(state.batches.len() - 1);
            }
            Supply::Coming => true,
            Supply::Failed(error) if state.batches.is_empty() => {
                self.turn_off(error);
                false
            }
            Supply::Exhausted if !may_grow && state.next_id == 0 => {
                self.turn_off("too little is left to repay making a workspace");
                false
            }
            Supply::Exhausted | Supply::Failed(_) => false,
        };
        if !is_coming {
            self.seal_all(state);
        }
        let is_worth_a_wait = !state.batches.is_empty()
            || (self.plan.is_forced
                && is_coming
                && state.started.elapsed() < self.plan.deadline(kind));
        Err(if is_worth_a_wait || !state.returned.is_empty() { Room::Soon } else { Room::No })
    }

    /// Notes that one chunk's stored bytes are on the device.
    pub fn arrived(&self, batch: u64) {
        let state = &mut *lock(&self.state);
        let batch = state.batches.iter_mut().find(|it| it.id == batch).expect("it waits for this");
        batch.arriving -= 1;
        if batch.arriving == 0 {
            self.launch_ready(state);
        }
    }

    fn seal_all(&self, state: &mut State<T>) {
        state.batches.retain(|batch| batch.contents().chunks > 0);
        state.batches.iter_mut().for_each(|batch| batch.is_sealed = true);
        self.launch_ready(state);
    }

    fn launch_ready(&self, state: &mut State<T>) {
        let is_ready = |it: &Batch<_>| it.is_sealed && it.arriving == 0 && it.launched.is_none();
        while let Some(index) = state.batches.iter().position(is_ready) {
            let batch = &mut state.batches[index];
            let may_launch =
                batch.contents().chunks > 0 && !self.is_off() && !self.decoder.is_stalled();
            // SAFETY: the request has the pieces' memory until `cancel` has dropped all batches.
            let launched =
                may_launch.then(|| unsafe { batch.launch(&self.plan.kinds[batch.kind]) });
            if launched.is_none_or(|it| it.inspect_err(|error| self.turn_off(error)).is_err()) {
                state.returned.extend(state.batches.remove(index).finish(false).1);
            }
        }
    }

    /// Finishes the batches that have ended, and takes back those that are late.
    fn poll(&self, state: &mut State<T>) {
        if state.last_poll.elapsed() < POLL_INTERVAL / 2 {
            return;
        }
        state.last_poll = Instant::now();
        for index in (0..state.batches.len()).rev() {
            let batch = &state.batches[index];
            let (Some(launched), kind) = (batch.launched, &self.plan.kinds[batch.kind]) else {
                continue;
            };
            let has_ended = match batch.has_ended() {
                Ok(false) => {
                    let taken = launched.elapsed();
                    if taken > 3 * kind.on_device + Duration::from_millis(2) {
                        self.decoder.note_delay(taken - kind.on_device);
                    }
                    if taken < self.plan.deadline(kind) {
                        continue;
                    }
                    false
                }
                outcome => outcome.inspect_err(|error| self.turn_off(error)).unwrap_or(false),
            };
            let (size, (wanted, had_scratch)) =
                (kind.recipe.size as usize, batch.scratch_wanted(kind));
            if has_ended && !had_scratch {
                let scratch = wanted as f64 / (batch.contents().chunks * size) as f64;
                state.scratch = scratch.max(state.scratch);
            }
            let (placed, returned) = state.batches.remove(index).finish(has_ended);
            let counters = &self.demand.stats.decode;
            counters.on_device.count.add(placed.len());
            counters.on_device.bytes.add(placed.len() * size);
            (if has_ended { &counters.declined } else { &counters.late }).add(returned.len());
            state.placed_chunks += placed.len();
            state.placed_bytes += placed.iter().map(|(_, bytes)| bytes).sum::<usize>();
            if has_ended && had_scratch {
                state.declined_chunks += returned.len();
            }
            if state.declined_chunks > state.placed_chunks && !self.plan.is_forced {
                self.turn_off("the kernels have declined most chunks");
            }
            state.returned.extend(returned);
        }
    }

    /// Returns a chunk that the host must decode after all, with its stored bytes.
    pub fn take_returned(&self) -> Option<(T, Result<Vec<u8>>)> {
        let returned = lock(&self.state).returned.pop_front()?;
        let bytes = returned.stored_bytes();
        Some((returned.owner.0, bytes))
    }

    /// Returns how many chunks [`Self::take_returned`] has.
    pub fn returned(&self) -> usize {
        lock(&self.state).returned.len()
    }

    /// Launches the last batches, and waits a moment for them. Returns false once nothing is left to do.
    pub fn wait_for_batches(&self) -> bool {
        let mut state = lock(&self.state);
        self.seal_all(&mut state);
        self.poll(&mut state);
        let (has_batches, has_returned) = (!state.batches.is_empty(), !state.returned.is_empty());
        drop(state);
        if has_batches && !has_returned {
            std::thread::sleep(POLL_INTERVAL);
        }
        has_batches || has_returned
    }

    /// Returns the bytes that the GPU has placed in the application's memory.
    pub fn placed_bytes(&self) -> usize {
        lock(&self.state).placed_bytes
    }

    /// Drops the chunks that are not placed yet, and returns their number. No kernel touches the
    /// application's memory after this. No chunk may be on its way.
    pub fn cancel(&self) -> usize {
        self.decoder.withdraw(&self.demand);
        let state = &mut *lock(&self.state);
        state.batches.drain(..).map(|batch| batch.contents().chunks).sum::<usize>()
            + state.returned.drain(..).len()
    }
}
