//! The ways in which a request's bounce buffers reach the device.

use std::sync::Arc;

use super::blocks::KernelBlocks;
use super::steps::Steps;
use crate::staging::buffers::pool::BufferPool;
use crate::staging::buffers::ring::Ring;

/// Where bounce buffers come from, and how they reach the device.
#[derive(Clone)]
pub(crate) enum CopyPath {
    /// Through driver calls on the library's streams.
    Driver(Arc<BufferPool>),
    /// Through a kernel on the application's stream, and without any driver call.
    StreamKernel(StreamCopier),
    /// Through copies that are queued on the application's stream. This is for one range, and takes no packs.
    Steps(Arc<Steps>),
}

/// Copies one request's packs in the ring's cells, by commands to the request's kernel blocks.
#[derive(Clone)]
pub(crate) struct StreamCopier {
    pub ring: Arc<Ring>,
    /// The ring's address on the device.
    pub mapped: usize,
    pub kernel_blocks: Arc<KernelBlocks>,
}
