//! A small blocking transfer of device memory, with nothing else in flight.
//!
//! Its copy goes on the default stream, which orders it for free. Asking that stream whether it is
//! idle would add a fifth to the time of a 4 KiB read.

use std::sync::Arc;

use super::cache;
use crate::cuda::{CudaContext, Stream, UserStream};
use crate::staging::buffers::bounce::BounceBuffer;
use crate::staging::buffers::pool::BufferPool;
use crate::staging::file_io;
use crate::staging::transfer::FileAccess;
use crate::storage::{Direction, MoveResult, Piece, ShortTransfer};

/// # Safety
/// The piece's memory is device memory of `context`, and is lent to this call.
pub unsafe fn run(
    access: FileAccess,
    pool: &Arc<BufferPool>,
    context: CudaContext,
    piece: Piece,
) -> MoveResult {
    let entered = context.enter()?;
    let stream = UserStream::legacy(&entered)?;
    let mut buffer = pool.take()?;
    buffer.attach(&entered)?;
    let step = if access.transfer.direction == Direction::Read { read } else { write };
    // SAFETY: the caller's promise, and the buffer is ours.
    buffer.in_chunks(piece, |chunk| unsafe { step(access, &stream, &buffer, chunk) })
}

unsafe fn read(
    access: FileAccess,
    stream: &Stream,
    buffer: &BounceBuffer,
    chunk: Piece,
) -> MoveResult {
    // SAFETY: the memory is lent to the caller, and the copy is waited for.
    unsafe {
        let filled = file_io::fill_buffer(access, buffer.place(chunk));
        let chunk = chunk.first(ShortTransfer::count_of(&filled, chunk));
        if chunk.size > 0 {
            let staged = buffer.place(chunk);
            access.transfer.queue_copy(stream, chunk, staged)?;
            // While the copy starts, there is time to speed up its second half.
            let second_half = staged.after(staged.size / 2);
            cache::evict(second_half.address, second_half.size);
            stream.synchronize()?;
        }
        filled
    }
}

unsafe fn write(
    access: FileAccess,
    stream: &Stream,
    buffer: &BounceBuffer,
    chunk: Piece,
) -> MoveResult {
    // SAFETY: the memory is lent to the caller, and the copy is waited for.
    unsafe {
        access.transfer.queue_copy(stream, chunk, buffer.place(chunk))?;
        stream.synchronize()?;
        file_io::move_in_place(access, buffer.place(chunk))
    }
}
