//! Copies packs between bounce buffers and the device with driver calls.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::Copier;
use super::group::CopyGroup;
use crate::cuda::{BuiltinKernels, CudaContext, EnteredContext, GatedLaunch, HostToDevice};
use crate::error::Result;
use crate::staging::buffers::pool::{BufferPool, PooledBuffer};
use crate::staging::pack::Pack;
use crate::staging::segment::Segment;
use crate::staging::transfer::Transfer;
use crate::storage::{Direction, Piece};

/// Copies with the pool's buffers, on the library's own streams.
pub(crate) struct DriverCopier<'a>(pub &'a Arc<BufferPool>);

/// A copy that has been started, and must be waited for.
pub(crate) enum PendingCopy {
    /// The copy is on its buffer's stream.
    Alone(CudaContext),
    Together(Arc<CopyGroup>),
    Gated(CudaContext, GatedLaunch),
}

impl Copier for DriverCopier<'_> {
    type Buffer = PooledBuffer;
    type PendingCopy = PendingCopy;

    const CALLS_CUDA: bool = true;

    fn is_contended(&self) -> bool {
        self.0.is_contended()
    }

    fn try_take(&self) -> Option<PooledBuffer> {
        self.0.try_take()
    }

    fn take(&self) -> Result<PooledBuffer> {
        self.0.take()
    }

    fn range(&self, buffer: &PooledBuffer) -> Range<usize> {
        buffer.address()..buffer.address() + buffer.size()
    }

    unsafe fn send(
        &self,
        transfer: &Transfer,
        buffer: &mut PooledBuffer,
        pack: &Pack,
    ) -> Result<PendingCopy> {
        let context = pack.context.expect("the pack has device segments");
        let entered = context.enter()?;
        match transfer.conversion.filter(|_| transfer.may_launch) {
            Some(_) => _ = buffer.attach_for_kernels(&entered).and(BuiltinKernels::of(&entered))?,
            None => buffer.attach(&entered)?,
        }
        if let Some(grouper) = transfer.grouper.as_ref().filter(|_| pack.has_one_segment) {
            let (segment, staged) =
                pack.device_segments().next().expect("the pack has device segments");
            transfer.direction_stats().copies.add(staged.size);
            let copy =
                HostToDevice { to: segment.piece.address, from: staged.address, size: staged.size };
            // SAFETY: the caller keeps the memory valid.
            return Ok(PendingCopy::Together(unsafe { grouper.join(context, copy) }));
        }
        // SAFETY: the caller keeps the memory valid.
        let queued = unsafe { queue(transfer, &entered, buffer, pack) };
        let gated = queued.inspect_err(|_| drop(buffer.stream().synchronize()))?;
        Ok(gated.map_or(PendingCopy::Alone(context), |gated| PendingCopy::Gated(context, gated)))
    }

    fn wait(
        &self,
        transfer: &Transfer,
        buffer: &PooledBuffer,
        pack: &Pack,
        copy: PendingCopy,
    ) -> Result<()> {
        // The copy engine is far slower with short rows, so a GPU that is merely busy is worth a wait.
        const PATIENCE: Duration = Duration::from_millis(250);
        match copy {
            PendingCopy::Together(group) => group.wait(),
            PendingCopy::Alone(context) => {
                // A stream can be waited for even if its context cannot be entered.
                let _entered = context.enter();
                buffer.stream().synchronize()
            }
            PendingCopy::Gated(context, gated) => {
                let _entered = context.enter();
                if gated.wait(PATIENCE)? {
                    return Ok(());
                }
                log::debug!(
                    "the GPU has not started a kernel in time, so the copy engine takes over"
                );
                // SAFETY: the promise made to `send` holds until this returns.
                unsafe { queue_copies(transfer, buffer, pack) }.and(buffer.stream().synchronize())
            }
        }
    }
}

/// Uses a kernel for several rows or a conversion if it can, and else the copy engine. Returns the
/// launch, unless the work is on the buffer's stream.
unsafe fn queue(
    transfer: &Transfer,
    entered: &EnteredContext,
    buffer: &PooledBuffer,
    pack: &Pack,
) -> Result<Option<GatedLaunch>> {
    let has_several = pack.device_segments().flat_map(rows_of).nth(1).is_some();
    let launches = transfer.may_launch && (has_several || transfer.conversion.is_some());
    // SAFETY: `send`'s caller keeps the memory valid until it has waited.
    unsafe {
        if let Some(mapped) = buffer.device_address().filter(|_| launches)
            && let Ok(kernels) = BuiltinKernels::of(entered)
        {
            let table = pack.write_table(transfer, mapped);
            if !transfer.takes_back {
                return kernels.move_tiles(buffer.stream(), table).map(|()| None);
            }
            if let gated @ Some(_) = kernels.move_tiles_gated(entered, table)? {
                return Ok(gated);
            }
        }
        queue_copies(transfer, buffer, pack).map(|()| None)
    }
}

/// Copies a pack without a kernel. The memory must stay valid until the buffer's stream is idle.
unsafe fn queue_copies(transfer: &Transfer, buffer: &PooledBuffer, pack: &Pack) -> Result<()> {
    let (stream, copies) = (buffer.stream(), &transfer.direction_stats().copies);
    if let Some(conversion) = transfer.conversion {
        return pack.convert_on_host(&conversion, |to, row| {
            copies.add(row.len());
            // SAFETY: the destination is valid, and the row lasts until the copy has ended.
            unsafe { stream.copy_to_device(to, row.as_ptr() as usize, row.len()) }?;
            stream.synchronize()
        });
    }
    let is_one_copy = |(segment, _): &(Segment, Piece)| {
        transfer.direction == Direction::Read
            && segment.rows > 1
            && (segment.piece.size as isize..1 << 31).contains(&segment.stride)
    };
    for (Segment { piece, rows, stride, pitch, .. }, staged) in
        pack.device_segments().filter(is_one_copy)
    {
        copies.add(rows * piece.size);
        let first = HostToDevice { to: piece.address, from: staged.address, size: piece.size };
        // SAFETY: the caller's promise.
        unsafe { stream.copy_rows_to_device(first, rows, [stride as usize, pitch]) }?;
    }
    let rows = pack.device_segments().filter(|it| !is_one_copy(it)).flat_map(rows_of);
    // SAFETY: the caller's promise.
    merge_neighbours(rows)
        .try_for_each(|(row, staged)| unsafe { transfer.queue_copy(stream, row, staged) })
}

/// Returns each row of a segment, with its place in the bounce buffer.
fn rows_of((segment, staged): (Segment, Piece)) -> impl Iterator<Item = (Piece, Piece)> {
    (0..segment.rows)
        .map(move |index| (segment.row(index).piece, staged.after(index * segment.pitch)))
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
