//! Moves one range straight between storage and the application's host memory.

use std::sync::Arc;

use crate::staging::buffers::pool::BufferPool;
use crate::staging::file_io::{move_in_place, needs_staging};
use crate::staging::host_copy;
use crate::staging::segment::Segment;
use crate::staging::transfer::FileAccess;
use crate::storage::{Direction, MoveResult, Piece, ShortTransfer};

/// Moves a piece of host memory, through a bounce buffer only if direct I/O needs that.
///
/// # Safety
/// The piece's memory is valid, and otherwise unused, during this call.
pub(crate) unsafe fn move_user_memory(
    access: FileAccess,
    pool: &Arc<BufferPool>,
    piece: Piece,
) -> MoveResult {
    // SAFETY: the caller keeps the memory valid.
    unsafe {
        if !needs_staging(access, piece) {
            return move_in_place(access, piece);
        }
        let buffer = pool.take()?;
        buffer.in_chunks(piece, |chunk| move_through(access, chunk, buffer.place(chunk)))
    }
}

unsafe fn move_through(access: FileAccess, chunk: Piece, staged: Piece) -> MoveResult {
    let direction = access.transfer.direction;
    // SAFETY: the caller keeps both ranges valid.
    unsafe {
        let copy = |count| {
            let parts = Segment::of(chunk, None).leading(count);
            host_copy::copy(direction, parts.map(|part| (part, staged)))
        };
        if direction == Direction::Write {
            copy(chunk.size)?;
            return move_in_place(access, staged);
        }
        let moved = move_in_place(access, staged);
        copy(ShortTransfer::count_of(&moved, chunk))?;
        moved
    }
}
