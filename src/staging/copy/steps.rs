//! One range of device memory, moved on the application's stream by the copy engine alone.
//!
//! The caller queues a wait and a copy for each *step* of the range, and a last wait. The steps take turns in
//! the *slots* of a ring. Threads do the I/O, and end each wait once its slot is ready. They make no driver call.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use super::waits::StreamWaits;
use crate::cuda::{CudaContext, Stream};
use crate::error::{Error, Kind, Result};
use crate::process::{page_offset, without_signals};
use crate::staging::buffers::step_ring::RingClaim;
use crate::staging::progress::Progress;
use crate::storage::{Direction, Piece};
use crate::sync::{CachePadded, lock, spin_for};

/// How a range is cut into steps. Positions count from the start of its first page.
#[derive(Clone, Copy)]
pub(crate) struct StepLayout {
    pub whole: Piece,
    /// A power of 2.
    pub step_size: usize,
    slots: usize,
    pub count: usize,
}

impl StepLayout {
    /// Cuts a range into steps for a ring of this size.
    pub fn new(whole: Piece, ring_size: usize) -> Self {
        // A few steps let the copies overlap the I/O. More would take longer to queue.
        let step_size = (whole.size / 4).next_power_of_two().max(256 << 10).min(ring_size / 2);
        let count = (page_offset(whole.offset) + whole.size).div_ceil(step_size);
        Self { whole, step_size, slots: ring_size / step_size, count }
    }

    fn position(&self, offset: u64) -> usize {
        (offset - self.whole.offset) as usize + page_offset(self.whole.offset)
    }

    fn index_of(&self, piece: Piece) -> usize {
        self.position(piece.offset) / self.step_size
    }

    fn step(&self, index: usize) -> Piece {
        let (start, head) = (index * self.step_size, page_offset(self.whole.offset));
        let before = start.saturating_sub(head);
        self.whole.after(before).first(start + self.step_size - head - before)
    }
}

/// The steps of one request. The wait before the step with index `i` has the number `i + 1`.
pub(crate) struct Steps {
    pub layout: StepLayout,
    direction: Direction,
    context: CudaContext,
    ring_address: usize,
    waits: Arc<StreamWaits>,
    /// For each step, the bytes whose I/O is not done.
    missing: Vec<CachePadded<AtomicUsize>>,
    /// The number of leading steps whose I/O is done.
    done: Mutex<usize>,
    /// Runs a long wait, while another thread takes this one's place.
    block_in_place: fn(&mut dyn FnMut()),
    _claim: RingClaim,
}

impl Steps {
    /// Makes the steps. `waits` has one more than `layout`.
    ///
    /// # Safety
    /// The claimed ring is at `ring_address`, and stays there until [`Self::close`] has returned.
    pub unsafe fn new(
        direction: Direction,
        context: CudaContext,
        layout: StepLayout,
        (ring_address, _claim): (usize, RingClaim),
        waits: Arc<StreamWaits>,
        block_in_place: fn(&mut dyn FnMut()),
    ) -> Self {
        let missing =
            (0..layout.count).map(|at| CachePadded::new(layout.step(at).size.into())).collect();
        let steps = Self {
            layout,
            direction,
            context,
            ring_address,
            waits,
            missing,
            done: 0.into(),
            block_in_place,
            _claim,
        };
        steps.advance();
        steps
    }

    /// Returns a piece of one step, at its place in the ring.
    fn staged(&self, piece: Piece) -> Piece {
        let ring_size = self.layout.slots * self.layout.step_size;
        piece.at(self.ring_address + self.layout.position(piece.offset) % ring_size)
    }

    /// Queues all but the last wait, and the copies. After a failure, some may be queued.
    ///
    /// # Safety
    /// The ring is pinned. The range's memory stays valid until [`Self::close`] has returned, which it will.
    pub unsafe fn queue(&self, stream: &Stream) -> Result<()> {
        (0..self.layout.count).try_for_each(|index| {
            let step = self.layout.step(index);
            let (on_device, staged) = (step.address, self.staged(step).address);
            // SAFETY: the caller's promise.
            unsafe {
                self.waits.queue(index as u32 + 1, stream)?;
                match self.direction {
                    Direction::Read => stream.copy_to_device(on_device, staged, step.size),
                    Direction::Write => stream.copy_from_device(staged, on_device, step.size),
                }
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

    /// Waits until so many steps have been copied, or `is_pointless`.
    fn wait_for_copies(&self, count: usize, is_pointless: impl Fn() -> bool) -> Result<()> {
        let mut poll = || match self.waits.has_reached(count as u32 + 1) {
            Ok(false) if !is_pointless() => None,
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

    /// Waits until the host may use the slot of a step.
    fn wait_for_slot(&self, index: usize, is_pointless: impl Fn() -> bool) -> Result<()> {
        let earlier_turn = if self.direction == Direction::Read { self.layout.slots } else { 0 };
        self.wait_for_copies((index + 1).saturating_sub(earlier_turn), is_pointless)
    }

    /// Waits for the slot of a piece, which lies in one step, and returns the piece at its place there. Returns
    /// None if the request has stopped before the piece.
    pub fn place(&self, piece: Piece, progress: &Progress) -> Option<Piece> {
        let has_stopped = || piece.offset >= progress.limit();
        let has_slot = self.wait_for_slot(self.layout.index_of(piece), has_stopped);
        has_slot.unwrap_or_else(|error| progress.stop_at(piece.offset, Some(error)));
        (!has_stopped()).then(|| self.staged(piece))
    }

    /// Notes that all of a piece's I/O is done. If that completes its step, this returns the step's size.
    pub fn finish(&self, piece: Piece) -> Option<usize> {
        let index = self.layout.index_of(piece);
        (self.missing[index].fetch_sub(piece.size, AcqRel) == piece.size).then(|| {
            self.advance();
            self.layout.step(index).size
        })
    }

    /// Lets the stream do the copies that are left after a stop, and waits for it. No thread is doing I/O.
    /// `read` reads a piece to its address in the ring, and returns whether it has got all of it.
    pub fn close(&self, progress: &Progress, read: impl Fn(Piece) -> bool) {
        let StepLayout { whole, count, .. } = self.layout;
        let finish = || {
            if self.direction == Direction::Read {
                self.fill_unread_steps(progress, &read)?;
            }
            self.waits.end_up_to(count as u32);
            self.wait_for_copies(count, || false)
        };
        finish().unwrap_or_else(|error| progress.stop_at(whole.offset, Some(error)));
    }

    /// The copies of a read that has stopped cannot be taken back. So this gives them the bytes that the
    /// buffer has already. If the driver stalls, it gives them the file's after all, or else zeros.
    fn fill_unread_steps(&self, progress: &Progress, read: impl Fn(Piece) -> bool) -> Result<()> {
        const PATIENCE: Duration = Duration::from_secs(1);
        let (layout, limit, left) =
            (self.layout, progress.limit(), *lock(&self.done)..self.layout.count);
        if left.is_empty() {
            return Ok(());
        }
        let unread = move |index| {
            let step = layout.step(index);
            step.after((limit.saturating_sub(step.offset) as usize).min(step.size))
        };
        // With a failed context, there is nothing to keep.
        self.waits.has_reached(0)?;
        let mut fetched = Some(fetch_in_background(self.context, left.clone().map(unread)));
        let mut has_zeros = false;
        for index in left {
            self.wait_for_slot(index, || false)?;
            let staged @ Piece { address, size, .. } = self.staged(unread(index));
            // SAFETY: the slot is free, and the ring is alive.
            let place = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, size) };
            match fetched.as_ref().and_then(|it| it.recv_timeout(PATIENCE).ok()) {
                Some(bytes) => place.copy_from_slice(&bytes),
                None => {
                    fetched = None;
                    place.fill(0);
                    has_zeros = has_zeros || !read(staged);
                }
            }
            self.waits.end_up_to(index as u32 + 1);
        }
        if has_zeros {
            let problem =
                "the file has become shorter since the call, and the rest of the buffer has zeros";
            progress.fail_unless_failed(Error::new(Kind::Io, problem));
        }
        Ok(())
    }
}

/// Copies pieces of device memory to the host, until the result is dropped. The thread may stall in the driver.
fn fetch_in_background(
    context: CudaContext,
    pieces: impl Iterator<Item = Piece> + Send + 'static,
) -> Receiver<Vec<u8>> {
    let (sender, receiver) = crossbeam_channel::bounded(0);
    let fetch = move |piece: Piece| -> Result<Vec<u8>> {
        let (mut bytes, entered) = (vec![0; piece.size], context.enter()?);
        let stream = Stream::for_copies(&entered)?;
        // SAFETY: the bytes last until the copy has ended, and this call refuses an address that has been freed.
        let queued = unsafe {
            stream.copy_from_device(bytes.as_mut_ptr() as usize, piece.address, piece.size)
        };
        queued.and(stream.synchronize()).map(|()| bytes)
    };
    let send_all = move || pieces.map_while(|it| fetch(it).ok()).all(|it| sender.send(it).is_ok());
    // Without the thread, the receiver is disconnected at once.
    let _ = without_signals(|| std::thread::Builder::new().spawn(send_all));
    receiver
}
