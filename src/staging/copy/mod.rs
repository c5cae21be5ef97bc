//! Copies between bounce buffers and device memory, and cuFile, which needs no such buffer.

pub mod backoff;
pub mod blocks;
pub mod cufile;
pub mod driver;
pub mod group;
pub mod mailbox;
pub mod path;
mod stream_kernel;

use std::ops::Range;

use super::pack::Pack;
use super::transfer::Transfer;
use crate::error::Result;

/// Only a thread that holds none of its buffers may wait for one, so waiting cannot deadlock.
pub trait Copier {
    type Buffer;
    type PendingCopy;

    /// Whether it may call the driver. If so, it needs no table to carry a single row.
    const CALLS_CUDA: bool;

    /// Whether a thread is waiting, for whose sake others should give their buffers back.
    fn is_contended(&self) -> bool;
    fn try_take(&self) -> Option<Self::Buffer>;
    fn take(&self) -> Result<Self::Buffer>;
    fn range(&self, buffer: &Self::Buffer) -> Range<usize>;

    /// Starts to move the pack's device_segments, of which it has some. After a failure nothing is moving.
    ///
    /// # Safety
    /// The pack lies in `buffer`. Both it and the device_segments's memory are lent until the copy is waited for.
    unsafe fn send(
        &self,
        transfer: &Transfer,
        buffer: &mut Self::Buffer,
        pack: &Pack,
    ) -> Result<Self::PendingCopy>;

    fn wait(&self, buffer: &Self::Buffer, copy: Self::PendingCopy) -> Result<()>;
}
