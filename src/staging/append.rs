//! Appending device memory in one system call, so that no other process's append lands inside it.

use std::sync::Arc;

use super::{Access, Items, Progress, Strip, host};
use crate::cuda::{CudaContext, cufile};
use crate::error::{Error, Result, vector_for};
use crate::stats::Traffic;
use crate::storage::{Memory, Piece, Store};

/// Linux writes no more in one call.
pub const LONGEST_APPEND: usize = 0x7fff_f000;

/// Host memory that a record is gathered in, as if it were a file.
struct Record {
    store: Arc<Store>,
    progress: Progress,
}

/// Copies `piece` to host memory, and then writes it.
///
/// # Safety
/// The piece is device memory of the context, and is lent to this call.
pub unsafe fn append_from_device(
    access: Access,
    context: CudaContext,
    piece: Piece,
    progress: &Progress,
) {
    let gather = || {
        let mut bytes = vector_for::<u8>(piece.size)?;
        let lent = Memory::Lent { address: bytes.as_mut_ptr() as usize, size: piece.size };
        let record = Record {
            store: Arc::new(Store::Memory(lent)),
            progress: Progress::new(piece.size as u64),
        };
        let strip = Strip::of(Piece { offset: 0, ..piece }, Some(context));
        // SAFETY: the caller's promise, and `bytes` outlasts the call.
        unsafe { access.transfer.move_strips(&record, std::iter::once(std::iter::once(strip))) };
        record.progress.take_cause().map_or(Ok(bytes), Err)
    };
    // SAFETY: without a failure, all of the record has been filled.
    let write =
        |bytes: Vec<u8>| unsafe { host::move_in_place(access, piece.at(bytes.as_ptr() as usize)) };
    // The copy has counted the bytes.
    progress.record(&Traffic::default(), piece, gather().map_err(Into::into).and_then(write));
}

impl Items for Record {
    fn storage(&self, _: u32) -> Result<Arc<Store>> {
        Ok(self.store.clone())
    }

    fn cufile(&self, _: &Strip) -> Option<Arc<cufile::Handle>> {
        None
    }

    fn limit(&self, _: u32) -> u64 {
        self.progress.limit()
    }

    fn stop_at(&self, _: u32, position: u64, cause: Option<Error>) {
        self.progress.stop_at(position, cause);
    }

    fn leave_storage(&self, _: &[Strip]) {}

    fn settle(&self, _: &[Strip], _: usize) {}
}
