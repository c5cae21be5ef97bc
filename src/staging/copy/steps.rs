//! Device memory, moved on the application's stream by the copy engine alone.
//!
//! The caller queues a wait and the copies for each *step* of the packed memory, and a last wait. The steps take
//! turns in the *slots* of a ring. Threads do the I/O, and end each wait once its slot is ready. They make no
//! driver call.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::waits::StreamWaits;
use crate::cuda::{CudaContext, Stream};
use crate::error::Result;
use crate::process::without_signals;
use crate::staging::buffers::bounce::BounceBuffer;
use crate::staging::buffers::step_ring::{RingClaim, StepRing};
use crate::staging::packing::{MIN_COPY, Packing};
use crate::storage::Direction;
use crate::sync::{CachePadded, lock, spin_for};

/// How the positions of a packing are cut into steps.
#[derive(Clone, Copy)]
pub(crate) struct StepLayout {
    /// A power of 2.
    pub step_size: usize,
    slots: usize,
    pub count: usize,
    pub end: usize,
}

impl StepLayout {
    /// Cuts a packing into steps for a ring of this size.
    pub fn new(packing: &Packing, ring_size: usize) -> Self {
        let end = packing.end();
        // A few steps let the copies overlap the I/O. More would take longer to queue.
        let step_size = (end / 5).next_power_of_two().max(256 << 10).min(ring_size / 2);
        Self { step_size, slots: ring_size / step_size, count: end.div_ceil(step_size), end }
    }

    fn step(&self, index: usize) -> Range<usize> {
        index * self.step_size..self.end.min((index + 1) * self.step_size)
    }

    /// Splits positions where one step ends.
    pub fn parts(self, Range { start, end }: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let steps =
            (start / self.step_size..end.div_ceil(self.step_size)).map(move |at| self.step(at));
        steps.map(move |step| step.start.max(start)..step.end.min(end)).filter(|it| !it.is_empty())
    }

    /// Returns how many entries of the stream's queue the steps take. Returns None if those are too many, or if a
    /// kernel would be much faster.
    pub fn operations(&self, packing: &Packing, has_batches: bool) -> Option<usize> {
        /// So many copies in a batch take the room of one operation.
        const BATCHED: usize = 24;
        /// So many copies take no time to speak of, however short they are.
        const FEW: usize = 16;
        let mut copies_left = FEW + 4 * self.count + self.end / MIN_COPY;
        (0..self.count).try_fold(1, |operations, index| {
            let room = StepRing::MOST_OPERATIONS.checked_sub(operations)?;
            let copies = packing.count_copies(self.step(index), copies_left.min(room * BATCHED))?;
            copies_left -= copies.rows + copies.boxes;
            let rows = if has_batches { copies.rows.div_ceil(BATCHED) } else { copies.rows };
            Some(operations + 1 + rows + copies.boxes)
        })
    }
}

/// The steps of one request. The wait before the step with index `i` has the number `i + 1`.
pub(crate) struct Steps {
    pub layout: StepLayout,
    packing: Arc<Packing>,
    direction: Direction,
    context: CudaContext,
    claim: RingClaim,
    waits: Arc<StreamWaits>,
    /// For each step, the number of positions whose I/O is not done.
    missing: Vec<CachePadded<AtomicUsize>>,
    /// The number of leading steps whose I/O is done.
    done: Mutex<usize>,
    /// The position from which on no task runs, after a cancellation.
    pub skipped_from: AtomicUsize,
    /// Whether a [`Self::fetch`] has not ended in time.
    has_stalled: Arc<AtomicBool>,
    /// Runs a long wait, while another thread takes this one's place.
    block_in_place: fn(&mut dyn FnMut()),
}

impl Steps {
    /// Makes the steps. `waits` has one more than `layout`.
    ///
    /// # Safety
    /// The claimed ring stays alive until [`Self::wait_for_end`] has returned.
    pub unsafe fn new(
        direction: Direction,
        context: CudaContext,
        (packing, layout): (Packing, StepLayout),
        claim: RingClaim,
        waits: Arc<StreamWaits>,
        block_in_place: fn(&mut dyn FnMut()),
    ) -> Self {
        let missing = |index| CachePadded::new(layout.step(index).len().into());
        let steps = Self {
            layout,
            packing: Arc::new(packing),
            direction,
            context,
            claim,
            waits,
            missing: (0..layout.count).map(missing).collect(),
            done: 0.into(),
            skipped_from: layout.end.into(),
            has_stalled: Arc::default(),
            block_in_place,
        };
        steps.advance();
        steps
    }

    /// Returns a position's address in the ring.
    pub fn address_of(&self, position: usize) -> usize {
        self.claim.address + position % (self.layout.slots * self.layout.step_size)
    }

    /// Queues all but the last wait, and the copies. After a failure, some may be queued.
    ///
    /// # Safety
    /// The ring is pinned. The packing's memory stays valid until [`Self::wait_for_end`] has returned, which it will.
    pub unsafe fn queue(&self, stream: &Stream) -> Result<()> {
        (0..self.layout.count).try_for_each(|index| {
            let step = self.layout.step(index);
            let slot = self.address_of(step.start);
            // SAFETY: the caller's promise.
            unsafe {
                self.waits.queue(index as u32 + 1, stream)?;
                self.packing.queue(stream, self.direction, step, slot)
            }
        })
    }

    /// Ends the waits of the steps that may now be copied.
    fn advance(&self) {
        let mut done = lock(&self.done);
        *done += self.missing[*done..].iter().take_while(|it| it.load(Acquire) == 0).count();
        let free_slots = if self.direction == Direction::Write { self.layout.slots } else { 0 };
        self.waits.end_up_to((*done + free_slots).min(self.layout.count) as u32);
    }

    /// Waits until so many steps have been copied.
    fn wait_for_copies(&self, count: usize) -> Result<()> {
        let mut poll = || match self.waits.has_reached(count as u32 + 1) {
            Ok(false) => None,
            outcome => Some(outcome.map(drop)),
        };
        let (start, mut outcome) = (Instant::now(), spin_for(Duration::from_millis(1), &mut poll));
        let mut sleep_until = |deadline: Option<Instant>| {
            while outcome.is_none() && deadline.is_none_or(|it| Instant::now() < it) {
                std::thread::sleep(Duration::from_micros(50));
                outcome = poll();
            }
            outcome.is_some()
        };
        if !sleep_until(Some(start + Duration::from_millis(50))) {
            // The copy may be queued behind another request's, which needs a thread too.
            (self.block_in_place)(&mut || _ = sleep_until(None));
        }
        outcome.expect("the last wait has no deadline")
    }

    /// Waits until the host may use a position's slot. All earlier positions are finished eventually.
    pub fn wait_for_slot(&self, position: usize) -> Result<()> {
        let earlier_turn = if self.direction == Direction::Read { self.layout.slots } else { 0 };
        self.wait_for_copies((position / self.layout.step_size + 1).saturating_sub(earlier_turn))
    }

    /// Notes that the host is done with some positions of one step. If that completes the step, this returns its size.
    pub fn finish(&self, part: Range<usize>) -> Option<usize> {
        let index = part.start / self.layout.step_size;
        (self.missing[index].fetch_sub(part.len(), AcqRel) == part.len()).then(|| {
            self.advance();
            self.layout.step(index).len()
        })
    }

    /// Waits for all copies. All positions are finished.
    pub fn wait_for_end(&self) -> Result<()> {
        self.wait_for_copies(self.layout.count)
    }

    /// Remaps the ring to new pages, so that copies which are let go too soon cannot change what a stalled write
    /// is about to store. This is for the end of the process.
    pub fn freeze_ring(&self) {
        let (ring, size) =
            (self.claim.address as *mut u8, self.layout.slots * self.layout.step_size);
        let Ok(copy) = BounceBuffer::map(size, Default::default()) else { return };
        let copy = ManuallyDrop::new(copy).address() as *mut u8;
        // SAFETY: the ring's addresses keep their bytes. The device keeps the pages that it has pinned.
        unsafe {
            ring.copy_to_nonoverlapping(copy, size);
            libc::mremap(copy.cast(), size, size, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED, ring);
        }
    }

    /// Returns what the device memory holds at some positions, or None if the driver fails or stalls.
    pub fn fetch(&self, parts: Vec<Range<usize>>) -> Option<Vec<Vec<u8>>> {
        const PATIENCE: Duration = Duration::from_secs(1);
        (!self.has_stalled.load(Relaxed)).then_some(())?;
        let (context, packing, has_stalled) =
            (self.context, self.packing.clone(), self.has_stalled.clone());
        let fetch = move || -> Result<_> {
            let entered = context.enter()?;
            let stream = Stream::for_copies(&entered)?;
            // Once nothing waits for the bytes, the application may free their memory.
            let wanted = parts.into_iter().take_while(|_| !has_stalled.load(Relaxed));
            wanted.map(|part| packing.fetch(&stream, part)).collect()
        };
        let (sender, receiver) = crossbeam_channel::bounded(1);
        // Without the thread, the receiver is disconnected at once.
        let _ = without_signals(|| std::thread::Builder::new().spawn(move || sender.send(fetch())));
        let fetched = receiver.recv_timeout(PATIENCE);
        let fetched = fetched.inspect_err(|_| self.has_stalled.store(true, Relaxed)).ok()?.ok();
        fetched.filter(|_| !self.has_stalled.load(Relaxed))
    }
}
