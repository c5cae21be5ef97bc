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
    /// Through copies that are queued on the application's stream. To packs, their ring is host memory.
    Steps(Arc<Steps>, StreamCopier),
}

/// Copies one request's packs in the ring's cells, by commands to the request's kernel blocks.
#[derive(Clone)]
pub(crate) struct StreamCopier {
    pub ring: Arc<Ring>,
    /// The ring's address on the device.
    pub mapped: usize,
    pub kernel_blocks: Arc<KernelBlocks>,
}

impl CopyPath {
    /// Returns whether a stream waits for the request, whose threads must then make no driver call.
    pub fn is_on_stream(&self) -> bool {
        !matches!(self, Self::Driver(_))
    }

    /// Returns the request's steps, if it has any.
    pub fn steps(&self) -> Option<&Steps> {
        if let Self::Steps(steps, _) = self { Some(steps) } else { None }
    }
}

impl StreamCopier {
    /// Returns a copier for packs of host memory, which need no kernel.
    pub fn for_host_memory(ring: Arc<Ring>) -> Self {
        Self { ring, mapped: 0, kernel_blocks: Arc::default() }
    }
}
