//! Moving bytes between storage and host memory, with direct I/O for whole pages if it is wanted.

use super::{Direct, Moved, Short, Transfer, repeat};
use crate::error::{Error, Result};
use crate::process::page_size;
use crate::storage::{Direction, Piece};

/// The bytes from the start of `offset`'s page to `offset`.
pub fn lead(offset: u64) -> usize {
    (offset % page_size() as u64) as usize
}

/// Moves a piece whose memory the application chose, and may have chosen wrongly.
///
/// # Safety
/// The piece's memory is lent to this call.
pub unsafe fn move_user_memory(transfer: &Transfer, piece: Piece) -> Moved {
    let aligns_with_file = lead(piece.address as u64) == lead(piece.offset);
    // SAFETY: the caller's promise.
    unsafe {
        if aligns_with_file || !has_direct_part(transfer, piece) {
            return move_in_place(transfer, piece);
        }
        let slot = transfer.slots.take()?;
        slot.in_chunks(piece, |chunk| move_through(transfer, chunk, slot.place(chunk)))
    }
}

fn has_direct_part(transfer: &Transfer, piece: Piece) -> bool {
    transfer.direct != Direct::Never
        && transfer.storage.may_go_direct()
        && piece.offset.next_multiple_of(page_size() as u64) + page_size() as u64 <= piece.end()
}

unsafe fn move_through(transfer: &Transfer, chunk: Piece, staged: Piece) -> Moved {
    // SAFETY: both ranges are lent to the caller.
    unsafe {
        if transfer.direction == Direction::Write {
            checked_copy(libc::process_vm_writev, chunk, staged)
                .unwrap_or_else(|| plain_copy(staged, chunk))?;
            return move_in_place(transfer, staged);
        }
        let moved = move_in_place(transfer, staged);
        let count = Short::count_of(&moved, chunk);
        let (chunk, staged) = (chunk.first(count), staged.first(count));
        checked_copy(libc::process_vm_readv, chunk, staged)
            .unwrap_or_else(|| plain_copy(chunk, staged))?;
        moved
    }
}

type VmCopy = unsafe extern "C" fn(
    libc::pid_t,
    *const libc::iovec,
    libc::c_ulong,
    *const libc::iovec,
    libc::c_ulong,
    libc::c_ulong,
) -> isize;

/// Lets the kernel copy, so that a bad buffer is an error, as in `read`, and not a crash.
/// None where the call is forbidden.
unsafe fn checked_copy(call: VmCopy, user: Piece, staged: Piece) -> Option<Result<()>> {
    let vector = |piece: Piece| libc::iovec { iov_base: piece.address as _, iov_len: piece.size };
    // SAFETY: both ranges are lent to the caller.
    let copied = unsafe { call(libc::getpid(), &vector(user), 1, &vector(staged), 1, 0) };
    if copied == user.size as isize {
        return Some(Ok(()));
    }
    let faulted =
        copied >= 0 || std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT);
    faulted.then(|| Err(Error::from_errno(libc::EFAULT)))
}

unsafe fn plain_copy(to: Piece, from: Piece) -> Result<()> {
    // SAFETY: both ranges are lent to the caller, and have one size.
    unsafe { std::ptr::copy_nonoverlapping(from.address as *const u8, to.address as _, to.size) };
    Ok(())
}

/// Moves a piece whose memory has the same place in its page as its offset does, or that has no
/// whole page.
///
/// # Safety
/// The piece's memory is lent to this call.
pub unsafe fn move_in_place(transfer: &Transfer, piece: Piece) -> Moved {
    let (storage, direction) = (&transfer.storage, transfer.direction);
    let mut direct_end = 0;
    if has_direct_part(transfer, piece) {
        // A direct read would overwrite the buffer up to the end of the file's last block.
        let readable = if direction == Direction::Read { storage.size()? } else { u64::MAX };
        direct_end = piece.end().min(readable);
        direct_end -= lead(direct_end) as u64;
    }
    // SAFETY: the caller's promise.
    repeat(direction, piece, |mut rest| unsafe {
        if rest.offset < direct_end && storage.may_go_direct() {
            if lead(rest.offset) != 0 {
                rest = rest.first(page_size() - lead(rest.offset));
            } else if let Some(count) =
                direct(transfer, rest.first((direct_end - rest.offset) as usize))?
            {
                return Ok(count);
            }
        }
        storage.transfer(direction, rest)
    })
}

/// Reads a piece on its way to the device.
///
/// # Safety
/// The piece is placed in a slot that is lent to this call.
pub unsafe fn fill_slot(transfer: &Transfer, piece: Piece) -> Moved {
    let overreads = transfer.direct == Direct::Overread && piece.size > 0;
    // SAFETY: a slot holds the whole pages around what is placed in it.
    unsafe { if overreads { overread(transfer, piece) } else { move_in_place(transfer, piece) } }
}

/// Reads a piece, together with the rest of its first and last page.
unsafe fn overread(transfer: &Transfer, piece: Piece) -> Moved {
    let lead = lead(piece.offset);
    let pages = Piece {
        offset: piece.offset - lead as u64,
        address: piece.address - lead,
        size: (lead + piece.size).next_multiple_of(page_size()),
    };
    // SAFETY: those pages are lent to the caller.
    unsafe {
        // Whatever goes wrong here is met again, and reported, by the plain read of the rest.
        let count = direct(transfer, pages).ok().flatten().unwrap_or(0);
        let count = count.saturating_sub(lead).min(piece.size);
        move_in_place(transfer, piece.after(count)).map_err(|short: Short| short.after(count))
    }
}

unsafe fn direct(transfer: &Transfer, pages: Piece) -> Result<Option<usize>> {
    // SAFETY: the memory is lent to the caller.
    let count = unsafe { transfer.storage.transfer_direct(transfer.direction, pages) }?;
    transfer.flow().direct_bytes.add(count.unwrap_or(0));
    Ok(count)
}
