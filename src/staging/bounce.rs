//! One thread's pipeline between storage and device memory: copies run during its I/O calls.

use std::collections::VecDeque;
use std::sync::Arc;

use super::convoy::Convoy;
use super::pool::Loan;
use super::{Progress, Short, Transfer, host};
use crate::cuda::{CudaContext, Entered, HostToDevice};
use crate::error::Result;
use crate::storage::{Direction, Piece};

/// # Safety
/// The pieces' memory is device memory of `context`, and is lent to this call.
pub unsafe fn run(
    transfer: &Transfer,
    context: CudaContext,
    pieces: impl Iterator<Item = Piece>,
    progress: &Progress,
) {
    let entered = match context.enter() {
        Ok(entered) => entered,
        Err(error) => {
            return pieces.for_each(|piece| progress.stop_at(piece.offset, Some(error.clone())));
        }
    };
    let mut pipeline = Pipeline {
        transfer,
        progress,
        entered: &entered,
        held_back: None,
        copying: VecDeque::new(),
    };
    for mut piece in pieces {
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
    pipeline.drain();
}

struct Pipeline<'a> {
    transfer: &'a Transfer,
    progress: &'a Progress,
    entered: &'a Entered,
    /// A chunk that is read, but whose copy waits until half of the next has pushed it out of this
    /// core's cache. See [`super::cache`].
    held_back: Option<(Loan, Piece)>,
    copying: VecDeque<(Loan, Piece, Option<Arc<Convoy>>)>,
}

impl Pipeline<'_> {
    fn free_slot(&mut self) -> Result<Loan> {
        let pool = &self.transfer.slots;
        if pool.is_contended() {
            self.drain();
        }
        // Two are enough for a copy to overlap an I/O call. More would crowd the shared cache.
        let may_grow = self.copying.len() + usize::from(self.held_back.is_some()) < 2;
        let mut slot = match may_grow.then(|| pool.try_take()).flatten() {
            Some(slot) => slot,
            None => self.finish_oldest().map_or_else(|| pool.take(), Ok)?,
        };
        slot.attach(self.entered)?;
        Ok(slot)
    }

    fn start(&mut self, slot: Loan, mut chunk: Piece) {
        if self.transfer.direction == Direction::Write {
            return self.queue_copy(slot, chunk);
        }
        let (transfer, staged) = (self.transfer, slot.place(chunk));
        // SAFETY: the slot is ours.
        let fill = |part| unsafe { host::fill_slot(transfer, part) };
        let first = if self.held_back.is_some() { staged.first(staged.size / 2) } else { staged };
        let filled = fill(first);
        self.release_held_back();
        let rest = || fill(staged.after(first.size)).map_err(|short| short.after(first.size));
        if let Err(Short { count, error }) = filled.and_then(|()| rest()) {
            chunk = chunk.first(count);
            self.progress.stop_at(chunk.end(), error);
        }
        if transfer.convoys.is_some() {
            self.held_back = Some((slot, chunk));
        } else {
            self.queue_copy(slot, chunk);
        }
    }

    fn release_held_back(&mut self) {
        if let Some((slot, chunk)) = self.held_back.take() {
            self.queue_copy(slot, chunk);
        }
    }

    fn queue_copy(&mut self, slot: Loan, chunk: Piece) {
        if chunk.size == 0 {
            return;
        }
        if let Some(convoys) = &self.transfer.convoys {
            let from = slot.place(chunk).address;
            let copy = HostToDevice { to: chunk.address, from, size: chunk.size };
            self.transfer.flow().copies.add(chunk.size);
            // SAFETY: the slot and the chunk stay ours until the convoy has been waited for.
            let convoy = unsafe { convoys.join(self.entered, copy) };
            return self.copying.push_back((slot, chunk, Some(convoy)));
        }
        // SAFETY: the slot and the chunk stay ours until the stream has been waited for.
        match unsafe { self.transfer.queue_copy(slot.stream(), chunk, slot.place(chunk)) } {
            Ok(()) => self.copying.push_back((slot, chunk, None)),
            Err(error) => self.progress.stop_at(chunk.offset, Some(error)),
        }
    }

    /// Waits for the oldest copy, does what comes after it, and returns its slot. After `None`,
    /// this thread holds no slot.
    fn finish_oldest(&mut self) -> Option<Loan> {
        if self.copying.is_empty() {
            self.release_held_back();
        }
        let (slot, chunk, convoy) = self.copying.pop_front()?;
        let copied = self.wait(&slot, convoy.as_deref());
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

    fn wait(&self, slot: &Loan, convoy: Option<&Convoy>) -> Result<()> {
        convoy.map_or_else(|| slot.stream().synchronize(), |convoy| convoy.wait(self.entered))
    }

    fn drain(&mut self) {
        self.release_held_back();
        while self.finish_oldest().is_some() {}
    }
}

impl Drop for Pipeline<'_> {
    /// Even a panic must not leave a copy running.
    fn drop(&mut self) {
        for (slot, _, convoy) in &self.copying {
            let _ = self.wait(slot, convoy.as_deref());
        }
    }
}
