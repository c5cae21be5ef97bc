//! Copies to a device straight from a registered mapping.

use crate::cuda::{CudaContext, Stream};
use crate::staging::progress::Progress;
use crate::staging::transfer::Transfer;
use crate::storage::{Piece, PosixFile, ShortTransfer};

/// A cancellation is seen after each copy of this size, which takes a few milliseconds.
const LONGEST_COPY: usize = 128 << 20;

/// Returns the pieces that are left once the file has changed.
///
/// # Safety
/// The file's mapping covers the pieces, whose memory is the context's and is lent to this call.
pub unsafe fn copy(
    transfer: &Transfer,
    file: &PosixFile,
    context: CudaContext,
    pieces: impl Iterator<Item = Piece>,
    progress: &Progress,
) -> Option<impl Iterator<Item = Piece>> {
    let mapping = file.mapping().expect("the route needs one");
    let mut pieces = pieces.peekable();
    while let Some(mut run) = pieces.next() {
        while let Some(next) =
            pieces.next_if(|next| next.offset == run.end() && run.size < LONGEST_COPY)
        {
            run.size += next.size;
        }
        // The request may have waited for a stream that changed the file.
        if !mapping.is_fresh(file.file()) {
            return Some(std::iter::once(run).chain(pieces));
        }
        let copied = context.enter().and_then(|entered| {
            let stream = Stream::borrow(&entered)?;
            // SAFETY: the caller's promise, which holds until the wait.
            unsafe {
                stream.copy_to_device(run.address, mapping.address_of(run.offset), run.size)
            }?;
            stream.synchronize()
        });
        progress.record(&transfer.stats.mapped, run, copied.map_err(ShortTransfer::from));
    }
    None
}
