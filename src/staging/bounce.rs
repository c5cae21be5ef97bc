//! One thread's pipeline between storage and device memory: a copy runs during the next I/O call.

use std::collections::VecDeque;

use super::pool::Loan;
use super::{Direct, Moved, Progress, Short, Transfer, cache, host};
use crate::config::knob;
use crate::cuda::{CudaContext, Entered};
use crate::error::Result;
use crate::storage::{Direction, Piece};

/// # Safety
/// The pieces' memory is device memory of `context`, and is lent to this call.
pub unsafe fn run(
    transfer: &Transfer,
    context: CudaContext,
    mut pieces: impl Iterator<Item = Piece>,
    progress: &Progress,
) {
    let entered = match context.enter() {
        Ok(entered) => entered,
        Err(error) => {
            return pieces.for_each(|piece| progress.stop_at(piece.offset, Some(error.clone())));
        }
    };
    let mut pipeline =
        Pipeline { transfer, progress, entered: &entered, in_flight: VecDeque::new() };
    for mut piece in &mut pieces {
        while piece.size > 0 && piece.offset < progress.limit() {
            match pipeline.free_slot() {
                Ok(slot) => {
                    let chunk = slot.fitting(piece);
                    piece = piece.after(chunk.size);
                    pipeline.start(slot, chunk);
                }
                Err(error) => progress.stop_at(piece.offset, Some(error)),
            }
        }
    }
    while pipeline.finish_oldest().is_some() {}
}

struct Pipeline<'a> {
    transfer: &'a Transfer,
    progress: &'a Progress,
    entered: &'a Entered,
    in_flight: VecDeque<(Loan<'a>, Piece, bool)>,
}

impl<'a> Pipeline<'a> {
    fn free_slot(&mut self) -> Result<Loan<'a>> {
        let pool = &self.transfer.slots;
        if pool.is_contended() {
            while self.finish_oldest().is_some() {}
        }
        let wants_another = (1..knob(0, 2)).contains(&self.in_flight.len());
        let another = wants_another.then(|| pool.try_take()).flatten();
        let mut slot = another.or_else(|| self.finish_oldest()).map_or_else(|| pool.take(), Ok)?;
        slot.attach(self.entered)?;
        Ok(slot)
    }

    /// Does what comes before the copy, and queues the copy.
    fn start(&mut self, slot: Loan<'a>, mut chunk: Piece) {
        if self.transfer.direction == Direction::Read
            && let Err(Short { count, error }) = self.fill(slot.place(chunk))
        {
            chunk = chunk.first(count);
            self.progress.stop_at(chunk.end(), error);
        }
        if chunk.size == 0 {
            return;
        }
        self.in_flight.push_back((slot, chunk, false));
        let lag = if self.transfer.direction == Direction::Read { knob(1, 0) } else { 0 };
        if self.in_flight.len() > lag {
            self.launch(self.in_flight.len() - 1 - lag);
        }
    }

    fn launch(&mut self, at: usize) {
        let (slot, chunk, launched) = &mut self.in_flight[at];
        if std::mem::replace(launched, true) {
            return;
        }
        let (stream, staged) = (slot.stream(), slot.place(*chunk).address);
        // SAFETY: the slot and the chunk stay ours until the stream has been waited for.
        let queued = unsafe {
            match self.transfer.direction {
                Direction::Read => stream.copy_to_device(chunk.address, staged, chunk.size),
                Direction::Write => stream.copy_from_device(staged, chunk.address, chunk.size),
            }
        };
        if let Err(error) = queued {
            return self.progress.stop_at(chunk.offset, Some(error));
        }
        let copies = &self.transfer.flow().copies;
        copies.count.add(1);
        copies.bytes.add(chunk.size);
    }

    fn fill(&self, staged: Piece) -> Moved {
        // SAFETY: the slot is ours, and holds the whole pages around what is placed in it.
        unsafe {
            if self.transfer.direct == Direct::Overread {
                return host::overread(self.transfer, staged);
            }
            if !self.transfer.evict {
                return host::move_in_place(self.transfer, staged);
            }
            let step = knob(2, 32) << 10;
            let keep = staged.size * knob(10, 0) / 100;
            for done in (0..staged.size).step_by(step) {
                let part = staged.after(done).first(step);
                host::move_in_place(self.transfer, part).map_err(|short| short.after(done))?;
                if done >= keep {
                    cache::evict(part.address, part.size);
                }
            }
        }
        Ok(())
    }

    /// Waits for the oldest copy, does what comes after it, and returns its slot.
    fn finish_oldest(&mut self) -> Option<Loan<'a>> {
        if self.in_flight.front().is_some_and(|f| !f.2) || self.in_flight.len() < knob(0, 2) {
            for at in 0..self.in_flight.len() {
                self.launch(at)
            }
        }
        let (slot, chunk, _) = self.in_flight.pop_front()?;
        let copied = slot.stream().synchronize();
        // Writing after an earlier chunk has failed would, when appending, misplace the bytes.
        if chunk.offset < self.progress.limit() {
            let moved = copied.map_err(Short::from).and_then(|()| match self.transfer.direction {
                Direction::Read => Ok(()),
                // SAFETY: the slot is ours, and its copy has ended.
                Direction::Write => unsafe {
                    host::move_in_place(self.transfer, slot.place(chunk))
                },
            });
            self.transfer.record(self.progress, chunk, moved);
        }
        Some(slot)
    }
}

impl Drop for Pipeline<'_> {
    /// Even a panic must not leave a copy running.
    fn drop(&mut self) {
        for (slot, ..) in &self.in_flight {
            let _ = slot.stream().synchronize();
        }
    }
}
