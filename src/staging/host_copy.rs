//! Copying between a bounce buffer and host memory that the application chose, perhaps wrongly.

use super::convert::StridedPointer;
use super::segment::Segment;
use crate::cuda::Conversion;
use crate::error::{Error, Result};
use crate::storage::{Direction, Piece};

/// The most ranges in one system call.
const MAX_IOVECS: usize = 1024;

/// Copies each segment from its place in the buffer if this is a read, and else to it.
///
/// The operating system copies each segment's first and last row, so that a bad buffer is an error,
/// as in `read`, and not a crash.
///
/// # Safety
/// All the memory is valid, and otherwise unused, during this call.
pub(crate) unsafe fn copy(
    direction: Direction,
    segments: impl Iterator<Item = (Segment, Piece)> + Clone,
) -> Result<()> {
    let row = |(segment, staged): (Segment, Piece), index: usize| {
        (segment.row(index).piece, staged.address + index * segment.pitch)
    };
    let outer = segments
        .clone()
        .flat_map(|part| [row(part, 0), row(part, part.0.rows - 1)].into_iter().take(part.0.rows));
    // SAFETY: the caller keeps the memory valid.
    unsafe {
        for rows in outer.collect::<Vec<_>>().chunks(MAX_IOVECS) {
            checked_copy(direction, rows)?;
        }
        for part in segments {
            (1..part.0.rows - 1).for_each(|index| plain_copy(direction, row(part, index)));
        }
    }
    Ok(())
}

/// Converts a segment from its place in the buffer. Its request has checked the memory.
///
/// # Safety
/// As for [`copy`].
pub(crate) unsafe fn convert(
    conversion: &Conversion,
    (segment, staged): (Segment, Piece),
) -> Result<()> {
    let from = StridedPointer { address: staged.address, stride: segment.pitch as isize };
    let address = conversion.unscaled(segment.piece.address as isize) as usize;
    let to = StridedPointer { address, stride: conversion.unscaled(segment.stride) };
    // SAFETY: the caller keeps the memory valid.
    unsafe { conversion.apply_to_runs(from, to, segment.rows, segment.piece.size) }
}

unsafe fn checked_copy(direction: Direction, rows: &[(Piece, usize)]) -> Result<()> {
    let vector = |address: usize, size| libc::iovec { iov_base: address as _, iov_len: size };
    let user: Vec<_> = rows.iter().map(|(row, _)| vector(row.address, row.size)).collect();
    // Linux pins each range on the staged side, so those should be few.
    let runs = rows.chunk_by(|(row, staged), (_, next)| staged + row.size == *next);
    let size_of = |rows: &[(Piece, usize)]| rows.iter().map(|(row, _)| row.size).sum::<usize>();
    let staged: Vec<_> = runs.map(|run| vector(run[0].1, size_of(run))).collect();
    let call =
        if direction == Direction::Read { libc::process_vm_readv } else { libc::process_vm_writev };
    // SAFETY: the system checks the ranges, and nothing else uses them.
    let copied = unsafe {
        call(libc::getpid(), user.as_ptr(), user.len() as _, staged.as_ptr(), staged.len() as _, 0)
    };
    if copied == size_of(rows) as isize {
        return Ok(());
    }
    if copied >= 0 || std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT) {
        return Err(Error::from_errno(libc::EFAULT));
    }
    // A sandbox forbids the system call.
    // SAFETY: the caller keeps the memory valid.
    rows.iter().for_each(|&row| unsafe { plain_copy(direction, row) });
    Ok(())
}

unsafe fn plain_copy(direction: Direction, (row, staged): (Piece, usize)) {
    let (from, to) =
        if direction == Direction::Read { (staged, row.address) } else { (row.address, staged) };
    // SAFETY: the caller keeps both ranges valid.
    unsafe { std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, row.size) };
}
