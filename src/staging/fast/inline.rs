//! A small blocking transfer of device memory, with nothing else in flight.
//!
//! Its copy goes on the default stream, which orders it for free. Asking that stream whether it is
//! idle would add a fifth to the time of a 4 KiB read.

use std::sync::Arc;

use super::cache;
use crate::cuda::{CudaContext, Stream, UserStream};
use crate::staging::buffers::pool::BufferPool;
use crate::staging::file_io;
use crate::staging::transfer::FileAccess;
use crate::storage::{Direction, MoveResult, Piece, ShortTransfer};

/// Moves a piece on this thread, through one bounce buffer and the default stream.
///
/// # Safety
/// The piece is device memory of `context`, valid and otherwise unused during this call.
pub(crate) unsafe fn run(
    access: FileAccess,
    pool: &Arc<BufferPool>,
    context: CudaContext,
    piece: Piece,
) -> MoveResult {
    let entered = context.enter()?;
    let stream = UserStream::legacy(&entered)?;
    let mut buffer = pool.take()?;
    buffer.attach(&entered);
    let step = if access.transfer.direction == Direction::Read { read } else { write };
    // SAFETY: the caller keeps the piece valid, and the buffer is ours.
    buffer.in_chunks(piece, |chunk| unsafe { step(access, &stream, chunk, buffer.place(chunk)) })
}

unsafe fn read(access: FileAccess, stream: &Stream, chunk: Piece, staged: Piece) -> MoveResult {
    // SAFETY: the caller keeps both ranges valid, and the copy is waited for.
    unsafe {
        let filled = file_io::fill_buffer(access, staged);
        let chunk = chunk.first(ShortTransfer::count_of(&filled, chunk));
        if chunk.size > 0 {
            let staged = staged.first(chunk.size);
            access.transfer.queue_copy(stream, chunk, staged)?;
            // While the copy starts, there is time to speed up its second half.
            let second_half = staged.after(staged.size / 2);
            cache::evict(second_half.address, second_half.size);
            stream.synchronize()?;
        }
        filled
    }
}

unsafe fn write(access: FileAccess, stream: &Stream, chunk: Piece, staged: Piece) -> MoveResult {
    // SAFETY: the caller keeps both ranges valid, and the copy is waited for.
    unsafe {
        access.transfer.queue_copy(stream, chunk, staged)?;
        stream.synchronize()?;
        file_io::move_in_place(access, staged)
    }
}
