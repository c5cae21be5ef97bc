//! Copies between bounce buffers and device memory, and cuFile, which needs no such buffer.

pub(crate) mod backoff;
pub(crate) mod blocks;
pub(crate) mod cufile;
pub(crate) mod driver;
mod engine;
pub(crate) mod group;
pub(crate) mod hold;
pub(crate) mod mailbox;
pub(crate) mod path;
pub(crate) mod steps;
mod stream_kernel;
pub(crate) mod waits;

use std::ops::Range;

use super::pack::Pack;
use super::transfer::Transfer;
use crate::error::Result;

/// Hands out bounce buffers, and copies between them and the device. Only a thread that holds no
/// buffer may wait for one, so waiting cannot deadlock.
pub(crate) trait Copier {
    type Buffer;
    type PendingCopy;

    /// Whether the copier may call the driver. If so, a single row needs no table.
    const CALLS_CUDA: bool;

    /// Returns whether a thread is waiting for a buffer, so that others should give theirs back.
    fn is_contended(&self) -> bool;
    /// Takes a buffer if one is free and no thread is waiting.
    fn try_take(&self) -> Option<Self::Buffer>;
    /// Waits for a buffer. The caller must hold none.
    fn take(&self) -> Result<Self::Buffer>;
    /// Returns a buffer's host addresses.
    fn range(&self, buffer: &Self::Buffer) -> Range<usize>;

    /// Starts to copy a pack that has device segments. After a failure, no copy is running.
    ///
    /// # Safety
    /// The pack lies in `buffer`. That and the device memory stay valid until the copy is waited
    /// for.
    unsafe fn send(
        &self,
        transfer: &Transfer,
        buffer: &mut Self::Buffer,
        pack: &Pack,
    ) -> Result<Self::PendingCopy>;

    /// Waits for a copy that [`Self::send`] has started.
    fn wait(&self, transfer: &Transfer, pack: &Pack, copy: Self::PendingCopy) -> Result<()>;
}
