//! cuFile's stream calls.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicIsize, AtomicU64, AtomicUsize};

use super::buffers;
use super::driver::opened;
use super::handle::{CuFileHandle, count_or_error};
use super::library::Functions;
use crate::cuda::{Stream, gds};
use crate::error::{Error, Kind, Result};

/// One transfer on a stream. cuFile uses the fields when the stream reaches the transfer.
pub(crate) struct StreamTransfer {
    base: usize,
    size: AtomicUsize,
    file_offset: AtomicU64,
    buffer_offset: AtomicUsize,
    result: AtomicIsize,
}

impl StreamTransfer {
    /// Describes a transfer. Returns `None` if cuFile's stream calls are missing, or would fail.
    pub fn new(address: usize, size: usize, offset: u64) -> Option<Self> {
        const BLOCK: usize = 4096;
        let (base, allowed) = buffers::base_and_size(address, size);
        let is_aligned = (address | size | offset as usize).is_multiple_of(BLOCK);
        let has_calls = opened().ok()?.functions.has_streams() && gds::allows_stream_calls();
        (is_aligned && allowed == size && has_calls).then(|| Self {
            base,
            size: size.into(),
            file_offset: offset.into(),
            buffer_offset: (address - base).into(),
            result: 0.into(),
        })
    }

    /// Queues the transfer on the stream.
    ///
    /// # Safety
    /// `self`, the file and the memory stay valid, and in place, until the transfer has run.
    pub unsafe fn enqueue(&self, reads: bool, file: &CuFileHandle, stream: &Stream) -> Result<()> {
        let functions = &opened()?.functions;
        let (size, result) = (self.size.as_ptr(), self.result.as_ptr());
        let (at, shift) = (self.file_offset.as_ptr(), self.buffer_offset.as_ptr());
        let call = if reads { Functions::cuFileReadAsync } else { Functions::cuFileWriteAsync };
        // SAFETY: the caller's promise.
        unsafe { call(functions, file.0, self.base, size, at, shift, result, stream.handle) }
    }

    /// Returns the count. Call this only after the stream has run the transfer.
    pub fn outcome(&self) -> Result<usize> {
        const NAME: &str = "cuFile's stream call";
        match self.result.load(SeqCst) {
            // The errno stayed on one of cuFile's threads.
            -1 => Err(Error::new(Kind::Io, format!("{NAME} failed"))
                .with_remedy("cufile.log may say why")),
            result => count_or_error(NAME, result),
        }
    }
}
