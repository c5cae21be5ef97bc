//! Copies packs between bounce buffers and the device with driver calls.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Copier;
use super::group::CopyGroup;
use super::{backoff, engine};
use crate::cuda::{BuiltinKernels, CudaContext, EnteredContext, GatedLaunches, MemoryCopy, Stream};
use crate::error::Result;
use crate::staging::buffers::pool::{BufferPool, PooledBuffer};
use crate::staging::pack::Pack;
use crate::staging::transfer::Transfer;

/// Copies with the pool's buffers, on the library's own streams.
pub(crate) struct DriverCopier<'a>(pub &'a Arc<BufferPool>);

/// A copy that has been started, and must be waited for.
pub(crate) enum PendingCopy {
    Alone(CudaContext, Stream),
    Together(Arc<CopyGroup>),
    Kernel(CudaContext, GatedLaunches),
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
        buffer.attach(&entered);
        transfer.setup.run_after(&transfer.other_work, &entered);
        if let Some(grouper) = transfer.grouper.as_ref().filter(|_| pack.has_one_segment) {
            let (segment, staged) =
                pack.device_segments().next().expect("the pack has device segments");
            transfer.direction_stats().copies.add(staged.size);
            let copy =
                MemoryCopy { to: segment.piece.address, from: staged.address, size: staged.size };
            // SAFETY: the caller keeps the memory valid.
            return Ok(PendingCopy::Together(unsafe { grouper.join(context, copy) }));
        }
        // SAFETY: the caller keeps the memory valid.
        unsafe {
            Ok(match self.launch(transfer, &entered, buffer, pack)? {
                Some(launch) => PendingCopy::Kernel(context, launch),
                None => PendingCopy::Alone(context, engine::queue(transfer, &entered, pack)?),
            })
        }
    }

    fn wait(&self, transfer: &Transfer, pack: &Pack, copy: PendingCopy) -> Result<()> {
        match copy {
            PendingCopy::Together(group) => group.wait(),
            PendingCopy::Alone(context, stream) => {
                // A stream can be waited for even if its context cannot be entered.
                let _entered = context.enter();
                stream.synchronize()
            }
            PendingCopy::Kernel(context, launch) => {
                // The copy engine is far slower with short rows, so a GPU that is merely busy is worth a wait.
                let patience = || match engine::is_quick_with(transfer, pack) {
                    true => backoff::PATIENCE,
                    false => Duration::from_millis(250),
                };
                let entered = context.enter();
                let met = launch.wait(patience)?;
                self.0.kernel_backoff.note(0, met, Instant::now());
                match met {
                    Some(_) => Ok(()),
                    // SAFETY: the promise made to `send` holds until this returns.
                    None => unsafe { engine::queue(transfer, &entered?, pack) }?.synchronize(),
                }
            }
        }
    }
}

impl DriverCopier<'_> {
    /// Launches a kernel for several rows or a conversion. Returns None if the copy engine is to do them.
    ///
    /// # Safety
    /// As for [`Copier::send`].
    unsafe fn launch(
        &self,
        transfer: &Transfer,
        entered: &EnteredContext,
        buffer: &PooledBuffer,
        pack: &Pack,
    ) -> Result<Option<GatedLaunches>> {
        let has_several = pack.device_segments().flat_map(Pack::rows_of).nth(1).is_some();
        let gains = transfer.may_launch
            && (has_several || transfer.conversion.is_some())
            && (self.0.kernel_backoff.is_over(Instant::now())
                || !engine::is_quick_with(transfer, pack));
        let Some(mapped) = buffer.device_address().filter(|_| gains) else { return Ok(None) };
        let Some(Ok(kernels)) = BuiltinKernels::loaded(entered) else { return Ok(None) };
        let Some(launch) = GatedLaunches::new(entered, 1, 1) else { return Ok(None) };
        // SAFETY: the caller's promise.
        unsafe { kernels.move_tiles(&launch, pack.write_table(transfer, mapped)) }?;
        Ok(Some(launch))
    }
}
