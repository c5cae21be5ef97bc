//! Copies packs between bounce buffers and the device with driver calls.

use std::ops::Range;
use std::sync::Arc;

use super::Copier;
use super::group::CopyGroup;
use crate::cuda::{BuiltinKernels, CudaContext, EnteredContext, HostToDevice};
use crate::error::Result;
use crate::staging::buffers::pool::{BufferPool, PooledBuffer};
use crate::staging::pack::Pack;
use crate::staging::transfer::Transfer;

/// Copies with the pool's buffers, on the library's own streams.
pub(crate) struct DriverCopier<'a>(pub &'a Arc<BufferPool>);

/// A copy that has been started, and must be waited for.
pub(crate) enum PendingCopy {
    /// The copy is on its buffer's stream.
    Alone(CudaContext),
    Together(Arc<CopyGroup>),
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
        queued.inspect_err(|_| drop(buffer.stream().synchronize()))?;
        Ok(PendingCopy::Alone(context))
    }

    fn wait(&self, buffer: &PooledBuffer, copy: PendingCopy) -> Result<()> {
        match copy {
            PendingCopy::Together(group) => group.wait(),
            PendingCopy::Alone(context) => {
                // A stream can be waited for even if its context cannot be entered.
                let _entered = context.enter();
                buffer.stream().synchronize()
            }
        }
    }
}

/// Uses a kernel for several rows if it can, and else a copy for each.
unsafe fn queue(
    transfer: &Transfer,
    entered: &EnteredContext,
    buffer: &PooledBuffer,
    pack: &Pack,
) -> Result<()> {
    if let Some(conversion) = transfer.conversion.filter(|_| !transfer.may_launch) {
        return pack.convert_on_host(&conversion, |to, row| {
            transfer.direction_stats().copies.add(row.len());
            // SAFETY: the destination is valid, and the row lasts until the copy has ended.
            unsafe { buffer.stream().copy_to_device(to, row.as_ptr() as usize, row.len()) }?;
            buffer.stream().synchronize()
        });
    }
    let mut rows = pack.device_segments().flat_map(|(segment, staged)| {
        (0..segment.rows)
            .map(move |index| (segment.row(index).piece, staged.after(index * segment.pitch)))
    });
    let has_several =
        pack.device_segments().enumerate().any(|(index, (segment, _))| index + segment.rows > 1);
    let launches = (has_several && transfer.may_launch) || transfer.conversion.is_some();
    // SAFETY: `send`'s caller keeps the memory valid until it has waited.
    unsafe {
        if let Some(mapped) = buffer.device_address().filter(|_| launches)
            && let Ok(kernels) = BuiltinKernels::of(entered)
        {
            return kernels.move_tiles(buffer.stream(), pack.write_table(transfer, mapped));
        }
        rows.try_for_each(|(row, staged)| transfer.queue_copy(buffer.stream(), row, staged))
    }
}
