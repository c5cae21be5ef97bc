//! Requests whose stream is held by the stream kernel, which also does their copies.

use std::sync::Arc;

use super::drop_on_worker::DropOnWorker;
use super::failures::StreamFailures;
use super::resources::{Held, StreamResources};
use super::watcher::new_launch_id;
use crate::cuda::{BuiltinKernels, EnteredContext, UserStream};
use crate::engine::call::CheckedCall;
use crate::engine::future::Future;
use crate::engine::request::{Request, TrackedWork};
use crate::error::Result;
use crate::staging::{CopyPath, KernelBlocks, Ring, StreamCopier};

/// Returns how many blocks serve a call. One moves about 5 GB/s, and takes half a multiprocessor.
pub(crate) fn blocks_for(call: &impl CheckedCall) -> usize {
    const ENOUGH_FOR_THE_LINK: usize = 12;
    let copies = call.locations().iter().any(|location| location.kind.is_on_device());
    if copies { call.bytes().div_ceil(256 << 10).clamp(1, ENOUGH_FOR_THE_LINK) } else { 1 }
}

/// The stream kernel and its ring, for the requests of one library context in one CUDA context.
pub(crate) struct StreamKernel {
    pub resources: StreamResources,
    kernels: BuiltinKernels,
    ring: DropOnWorker<Ring>,
    /// The ring's address on the device.
    mapped: usize,
}

impl StreamKernel {
    /// Loads the kernels and pins the ring, unless that has been done.
    pub fn new(resources: StreamResources, entered: &EnteredContext) -> Result<Self> {
        let (kernels, ring) =
            (BuiltinKernels::of(entered)?, resources.keep(resources.context.ring()?));
        Ok(Self { mapped: ring.attach(entered)?, resources, kernels, ring })
    }

    /// Returns the copy path through these blocks of the stream's kernel.
    pub fn copy_path(&self, kernel_blocks: &Arc<KernelBlocks>) -> CopyPath {
        let (ring, kernel_blocks) = (self.ring.share(), kernel_blocks.clone());
        CopyPath::StreamKernel(StreamCopier { ring, mapped: self.mapped, kernel_blocks })
    }

    /// Makes and admits a request, which stays on hold until its kernel runs.
    ///
    /// # Safety
    /// The work's memory stays valid, and otherwise unused, until the request completes.
    pub unsafe fn request(
        &self,
        tracked: TrackedWork,
        kernel_blocks: Arc<KernelBlocks>,
        failures: &Arc<StreamFailures>,
    ) -> Arc<Request> {
        let held = Held {
            hold: kernel_blocks,
            has_queued_copies: false,
            ring: Box::new(self.ring.clone()),
        };
        // SAFETY: the caller keeps the memory valid.
        unsafe { self.resources.request(tracked, held, failures) }
    }

    /// Launches the request's kernel on the stream. If that fails, the request is ended.
    pub fn enqueue(
        &self,
        request: Arc<Request>,
        kernel_blocks: Arc<KernelBlocks>,
        blocks: usize,
        stream: &UserStream,
    ) -> Result<Future> {
        // Watch first: under CUDA_LAUNCH_BLOCKING, a launch returns only when the kernel has ended.
        let launch_id = new_launch_id();
        self.resources.watcher.expect(launch_id, blocks, request.clone(), kernel_blocks);
        self.launch(launch_id, blocks, stream).inspect_err(|error| {
            self.resources.watcher.forget(launch_id);
            request.refuse(error);
        })?;
        Ok(Future::of(request))
    }

    /// Launches the kernel. The watcher must expect `launch_id` by the time the kernel runs.
    pub fn launch(&self, launch_id: u64, blocks: usize, stream: &UserStream) -> Result<()> {
        let mailboxes = self.resources.watcher.mailboxes.device_address();
        // SAFETY: the mailboxes are never freed, and the watcher releases every block that starts.
        unsafe { self.kernels.serve(stream, mailboxes, launch_id, blocks) }
    }
}
