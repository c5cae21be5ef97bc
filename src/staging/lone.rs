//! A small blocking transfer of device memory, with nothing else in flight.
//!
//! Its copy goes on the default stream, which orders it for free. Asking that stream whether it is
//! idle would add a fifth to the time of a 4 KiB read.

use std::sync::Arc;

use super::slot::Slot;
use super::{Access, Moved, Short, SlotPool, cache, host};
use crate::cuda::{CudaContext, Stream, UserStream};
use crate::storage::{Direction, Piece};

/// # Safety
/// The piece's memory is device memory of `context`, and is lent to this call.
pub unsafe fn run(
    access: Access,
    pool: &Arc<SlotPool>,
    context: CudaContext,
    piece: Piece,
) -> Moved {
    let entered = context.enter()?;
    let stream = UserStream::legacy(&entered)?;
    let mut slot = pool.take()?;
    slot.attach(&entered)?;
    let step = if access.transfer.direction == Direction::Read { read } else { write };
    // SAFETY: the caller's promise, and the slot is ours.
    slot.in_chunks(piece, |chunk| unsafe { step(access, &stream, &slot, chunk) })
}

unsafe fn read(access: Access, stream: &Stream, slot: &Slot, chunk: Piece) -> Moved {
    // SAFETY: the memory is lent to the caller, and the copy is waited for.
    unsafe {
        let filled = host::fill_slot(access, slot.place(chunk));
        let chunk = chunk.first(Short::count_of(&filled, chunk));
        if chunk.size > 0 {
            let staged = slot.place(chunk);
            access.transfer.queue_copy(stream, chunk, staged)?;
            // While the copy starts, there is time to speed up its second half.
            let second_half = staged.after(staged.size / 2);
            cache::evict(second_half.address, second_half.size);
            stream.synchronize()?;
        }
        filled
    }
}

unsafe fn write(access: Access, stream: &Stream, slot: &Slot, chunk: Piece) -> Moved {
    // SAFETY: the memory is lent to the caller, and the copy is waited for.
    unsafe {
        access.transfer.queue_copy(stream, chunk, slot.place(chunk))?;
        stream.synchronize()?;
        host::move_in_place(access, slot.place(chunk))
    }
}
