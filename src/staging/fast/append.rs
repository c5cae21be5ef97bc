//! Appending device memory in one system call, so that no other process's append lands inside it.

use std::iter::once;
use std::sync::Arc;

use crate::cuda::CudaContext;
use crate::error::{Error, Result, try_with_capacity};
use crate::staging::file_io;
use crate::staging::progress::Progress;
use crate::staging::segment::{Segment, SegmentOwner};
use crate::staging::transfer::FileAccess;
use crate::stats::RouteStats;
use crate::storage::{MemoryStore, Piece, Store};

/// The most bytes that Linux writes in one call.
pub(crate) const MAX_APPEND: usize = 0x7fff_f000;

/// Host memory that a record is gathered in, as if it were a file.
struct Record {
    store: Arc<Store>,
    progress: Progress,
}

/// Copies `piece` to host memory, and then writes it.
///
/// # Safety
/// The piece is device memory of the context, valid and otherwise unused during this call.
pub(crate) unsafe fn append_from_device(
    access: FileAccess,
    context: CudaContext,
    piece: Piece,
    progress: &Progress,
) {
    let gather = || {
        let mut bytes = try_with_capacity::<u8>(piece.size)?;
        // SAFETY: the store is last used before `bytes` is returned.
        let lent = unsafe { MemoryStore::borrowed(bytes.as_mut_ptr() as usize, piece.size) };
        let store = Arc::new(Store::Memory(lent));
        let record = Record { store, progress: Progress::new(piece.size as u64) };
        let segment = Segment::of(Piece { offset: 0, ..piece }, Some(context));
        // SAFETY: the caller keeps the piece valid, and `bytes` outlives the call.
        unsafe { access.transfer.move_segments(&record, once(once(segment))) };
        record.progress.take_cause().map_or(Ok(bytes), Err)
    };
    // SAFETY: without a failure, all of the record has been filled.
    let write = |bytes: Vec<u8>| unsafe {
        file_io::move_in_place(access, piece.at(bytes.as_ptr() as usize))
    };
    // The copy has counted the bytes.
    progress.record(&RouteStats::default(), piece, gather().map_err(Into::into).and_then(write));
}

impl SegmentOwner for Record {
    fn storage(&self, _: u32) -> Result<Arc<Store>> {
        Ok(self.store.clone())
    }

    fn limit(&self, _: u32) -> u64 {
        self.progress.limit()
    }

    fn stop_at(&self, _: u32, position: u64, cause: Option<Error>) {
        self.progress.stop_at(position, cause);
    }
}
