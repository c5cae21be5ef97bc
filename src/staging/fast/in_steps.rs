//! The I/O of a request that goes on a stream in steps, straight to or from its ring.

use super::cache;
use crate::staging::copy::steps::Steps;
use crate::staging::file_io;
use crate::staging::progress::Progress;
use crate::staging::transfer::FileAccess;
use crate::storage::{Direction, Piece};

/// Reads or writes pieces, each of which lies in one step.
///
/// # Safety
/// No other call has these pieces, and the stream has got to the request.
pub(crate) unsafe fn run(
    access: FileAccess,
    steps: &Steps,
    pieces: impl Iterator<Item = Piece>,
    progress: &Progress,
) {
    let (direction, stats) = (access.transfer.direction, access.transfer.direction_stats());
    for piece in pieces {
        let Some(staged) = steps.place(piece, progress) else { continue };
        let moved = match direction {
            // SAFETY: this part of the ring is this piece's alone, with the pages around it.
            Direction::Read => unsafe { file_io::fill_buffer(access, staged) },
            // SAFETY: as above.
            Direction::Write => unsafe { file_io::move_in_place(access, staged) },
        };
        // In a longer read, the next pieces do this sooner.
        if direction == Direction::Read && steps.layout.whole.size <= 16 << 20 {
            cache::evict(staged.address, staged.size);
        }
        if let Some(size) = moved.is_ok().then(|| steps.finish(piece)).flatten() {
            stats.copies.add(size);
        }
        progress.record(&stats.bounce, piece, moved);
    }
}

/// Ends the steps, after the last call of [`run`].
pub(crate) fn close(access: FileAccess, steps: &Steps, progress: &Progress) {
    // SAFETY: `close` gives a place in the ring that nothing else uses.
    steps.close(progress, |staged| unsafe { file_io::move_in_place(access, staged) }.is_ok());
}
