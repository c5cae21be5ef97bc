//! Copies to a device straight from a registered mapping.

use crate::cuda::{CudaContext, Stream};
use crate::staging::progress::Progress;
use crate::staging::transfer::Transfer;
use crate::storage::{Piece, PosixFile, ShortTransfer};

/// A cancellation is seen after each copy of this size, which takes a few milliseconds.
const MAX_COPY: usize = 128 << 20;

/// Copies the pieces from the mapping. If the file has changed, returns those that are left.
///
/// # Safety
/// The file's mapping covers the pieces, whose memory is the context's and valid during this call.
pub(crate) unsafe fn copy(
    transfer: &Transfer,
    file: &PosixFile,
    context: CudaContext,
    pieces: impl Iterator<Item = Piece>,
    progress: &Progress,
) -> Option<impl Iterator<Item = Piece>> {
    let mapping = file.mapping().expect("the route needs one");
    let mut pieces = pieces.peekable();
    while let Some(mut run) = pieces.next() {
        while let Some(next) = pieces.next_if(|it| it.offset == run.end() && run.size < MAX_COPY) {
            run.size += next.size;
        }
        // The request may have waited for a stream that changed the file.
        if !mapping.is_fresh(file.file()) {
            return Some(std::iter::once(run).chain(pieces));
        }
        let copied = context.enter().and_then(|entered| {
            let stream = Stream::for_copies(&entered)?;
            let source = mapping.address_of(run.offset);
            // SAFETY: the caller keeps both ranges valid, and the copy is waited for below.
            unsafe { stream.copy_to_device(run.address, source, run.size) }?;
            stream.synchronize()
        });
        progress.record(&transfer.stats.mapped, run, copied.map_err(ShortTransfer::from));
    }
    None
}
