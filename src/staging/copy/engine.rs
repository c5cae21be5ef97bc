//! Copies packs with the GPU's copy engine, which needs no multiprocessor.

use crate::cuda::{BoxCopy, EnteredContext, MemoryCopy, Stream};
use crate::error::Result;
use crate::staging::pack::Pack;
use crate::staging::packing::{MIN_COPY, MIN_ROW};
use crate::staging::segment::Segment;
use crate::staging::transfer::Transfer;
use crate::storage::{Direction, Piece};

/// Returns whether a segment's rows make one copy.
fn is_one_copy(segment: &Segment) -> bool {
    segment.rows > 1 && (segment.piece.size as isize..1 << 31).contains(&segment.stride)
}

/// Returns whether the copy engine is about as fast with a pack as a kernel.
pub(super) fn is_quick_with(transfer: &Transfer, pack: &Pack) -> bool {
    let copies = |(segment, _): (Segment, Piece)| {
        if is_one_copy(&segment) && segment.piece.size >= MIN_ROW { 1 } else { segment.rows }
    };
    transfer.conversion.is_none()
        && pack.device_segments().map(copies).sum::<usize>() * MIN_COPY <= pack.device_bytes()
}

/// Queues the copies of a pack, and returns their stream. After a failure, none is running.
///
/// # Safety
/// The pack's buffer and the device memory stay valid until the stream has been waited for.
pub(super) unsafe fn queue(
    transfer: &Transfer,
    entered: &EnteredContext,
    pack: &Pack,
) -> Result<Stream> {
    let stream = Stream::for_copies(entered)?;
    // SAFETY: the caller's promise.
    unsafe { queue_on(transfer, &stream, pack) }.inspect_err(|_| drop(stream.synchronize()))?;
    Ok(stream)
}

unsafe fn queue_on(transfer: &Transfer, stream: &Stream, pack: &Pack) -> Result<()> {
    let counter = &transfer.direction_stats().copies;
    if let Some(conversion) = transfer.conversion {
        return pack.convert_on_host(&conversion, |to, row| {
            counter.add(row.len());
            // SAFETY: the destination is valid, and the row lasts until the copy has ended.
            unsafe { stream.copy_to_device(to, row.as_ptr() as usize, row.len()) }?;
            stream.synchronize()
        });
    }
    let to_and_from = |on_device, staged| match transfer.direction {
        Direction::Read => [on_device, staged],
        Direction::Write => [staged, on_device],
    };
    let copy_of = |row: Piece, staged: Piece| {
        let [to, from] = to_and_from(row.address, staged.address);
        MemoryCopy { to, from, size: row.size }
    };
    for (Segment { piece, rows, stride, pitch, .. }, staged) in
        pack.device_segments().filter(|(segment, _)| is_one_copy(segment))
    {
        counter.add(rows * piece.size);
        let [to_strides, from_strides] =
            to_and_from(stride as usize, pitch).map(|it| [it, it * rows]);
        let copy =
            BoxCopy { first: copy_of(piece, staged), counts: [rows, 1], to_strides, from_strides };
        // SAFETY: `queue`'s caller keeps the memory valid.
        unsafe { stream.copy_box(copy) }?;
    }
    let others = pack.device_segments().filter(|(segment, _)| !is_one_copy(segment));
    // SAFETY: `queue`'s caller keeps the memory valid.
    unsafe {
        match Vec::from_iter(merge_neighbours(others.flat_map(Pack::rows_of)))[..] {
            [] => Ok(()),
            [(row, staged)] => transfer.queue_copy(stream, row, staged),
            ref rows => {
                rows.iter().for_each(|(row, _)| counter.add(row.size));
                stream.copy_all(&Vec::from_iter(
                    rows.iter().map(|&(row, staged)| copy_of(row, staged)),
                ))
            }
        }
    }
}

/// Joins rows that follow each other both on the device and in the bounce buffer.
fn merge_neighbours(
    rows: impl Iterator<Item = (Piece, Piece)>,
) -> impl Iterator<Item = (Piece, Piece)> {
    let mut rows = rows.peekable();
    std::iter::from_fn(move || {
        let (mut row, staged) = rows.next()?;
        while let Some((next, _)) = rows.next_if(|(next, next_staged)| {
            (next.address, next_staged.address)
                == (row.address + row.size, staged.address + row.size)
        }) {
            row.size += next.size;
        }
        Some((row, staged))
    })
}
