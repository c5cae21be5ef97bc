//! Moving bytes between storage and host memory, with direct I/O for whole pages if it is wanted.

use super::transfer::{DirectIo, FileAccess};
use crate::error::Result;
use crate::process::{page_offset, page_size};
use crate::storage::{Direction, MoveResult, Piece, ShortTransfer, transfer_fully};

/// Returns whether direct I/O is wanted for the piece, but its memory is misaligned for that.
pub(crate) fn needs_staging(access: FileAccess, piece: Piece) -> bool {
    page_offset(piece.address as u64) != page_offset(piece.offset) && has_direct_part(access, piece)
}

fn has_direct_part(access: FileAccess, piece: Piece) -> bool {
    access.direct != DirectIo::Never
        && access.storage.may_go_direct()
        && piece.offset.next_multiple_of(page_size() as u64) + page_size() as u64 <= piece.end()
}

/// Moves a piece without a bounce buffer. The piece's address and offset must be aligned alike,
/// unless it has no whole page.
///
/// # Safety
/// The piece's memory is valid, and otherwise unused, during this call.
pub(crate) unsafe fn move_in_place(access: FileAccess, piece: Piece) -> MoveResult {
    let (storage, direction) = (access.storage, access.transfer.direction);
    let mut direct_end = 0;
    if has_direct_part(access, piece) {
        // A direct read would overwrite the buffer up to the end of the file's last block.
        let readable = if direction == Direction::Read { storage.size()? } else { u64::MAX };
        direct_end = piece.end().min(readable);
        direct_end -= page_offset(direct_end) as u64;
    }
    // SAFETY: the caller keeps the memory valid.
    transfer_fully(direction, piece, |mut rest| unsafe {
        if rest.offset < direct_end && storage.may_go_direct() {
            if page_offset(rest.offset) != 0 {
                rest = rest.first(page_size() - page_offset(rest.offset));
            } else if let Some(count) =
                direct(access, rest.first((direct_end - rest.offset) as usize))?
            {
                return Ok(count);
            }
        }
        storage.transfer(direction, rest, access.transfer.retry.as_ref())
    })
}

/// Reads a piece on its way to the device.
///
/// # Safety
/// The piece is placed in a bounce buffer that nothing else uses during this call.
pub(crate) unsafe fn fill_buffer(access: FileAccess, piece: Piece) -> MoveResult {
    let overreads = access.direct == DirectIo::Overread && piece.size > 0;
    // SAFETY: a buffer holds the whole pages around what is placed in it.
    unsafe { if overreads { overread(access, piece) } else { move_in_place(access, piece) } }
}

/// Returns the piece, widened to whole pages.
pub(crate) fn pages_around(piece: Piece) -> Piece {
    let head = page_offset(piece.offset);
    let size = (head + piece.size).next_multiple_of(page_size());
    Piece { offset: piece.offset - head as u64, address: piece.address - head, size }
}

/// Reads a piece, together with the rest of its first and last page.
unsafe fn overread(access: FileAccess, piece: Piece) -> MoveResult {
    let (head, pages) = (page_offset(piece.offset), pages_around(piece));
    // SAFETY: the caller's bounce buffer holds those pages.
    unsafe {
        // Whatever goes wrong here is met again, and reported, by the plain read of the rest.
        let count = direct(access, pages).ok().flatten().unwrap_or(0);
        let count = count.saturating_sub(head).min(piece.size);
        move_in_place(access, piece.after(count)).map_err(|short: ShortTransfer| short.after(count))
    }
}

unsafe fn direct(access: FileAccess, pages: Piece) -> Result<Option<usize>> {
    // SAFETY: the caller keeps the memory valid.
    let count = unsafe { access.storage.transfer_direct(access.transfer.direction, pages) }?;
    access.transfer.direction_stats().direct_bytes.add(count.unwrap_or(0));
    Ok(count)
}
