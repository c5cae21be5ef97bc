//! Makes the requests of a stream, and launches the kernel that holds the stream for each.

use std::sync::{Arc, Mutex};

use super::drop_on_worker::DropOnWorker;
use super::failures::StreamFailures;
use super::watcher;
use super::watcher::KernelWatcher;
use crate::cuda::{BuiltinKernels, EnteredContext, UserStream};
use crate::engine::admit::{Admission, admit};
use crate::engine::call::CheckedCall;
use crate::engine::context::Context;
use crate::engine::future::Future;
use crate::engine::request::{OnStream, Request, TrackedWork};
use crate::error::Result;
use crate::process::stay_loaded;
use crate::staging::{CopyPath, KernelBlocks, Ring, StreamCopier};

/// One block moves about 5 GB/s, and takes half a multiprocessor from other work.
pub fn blocks_for(call: &impl CheckedCall) -> usize {
    const ENOUGH_FOR_THE_LINK: usize = 12;
    let copies = call.locations().iter().any(|location| location.kind.is_on_device());
    if copies { call.bytes().div_ceil(256 << 10).clamp(1, ENOUGH_FOR_THE_LINK) } else { 1 }
}

/// What requests of one library context need on the streams of one CUDA context.
pub struct StreamResources {
    pub watcher: &'static KernelWatcher,
    kernels: BuiltinKernels,
    ring: DropOnWorker<Ring>,
    mapped: usize,
    pub context: DropOnWorker<Context>,
}

impl StreamResources {
    pub fn new(context: &Arc<Context>, entered: &EnteredContext) -> Result<Self> {
        stay_loaded();
        let resources = context.resources();
        resources.workers.start().and(resources.stream_workers.start())?;
        let (kernels, watcher) = (BuiltinKernels::of(entered)?, KernelWatcher::of(entered)?);
        let ring = context.ring()?;
        let mapped = ring.attach(entered)?;
        let (ring, context) = (
            DropOnWorker::new(ring, &resources.workers),
            DropOnWorker::new(context.clone(), &resources.workers),
        );
        Ok(Self { watcher, kernels, ring, mapped, context })
    }

    pub fn copy_path(&self, kernel_blocks: &Arc<KernelBlocks>) -> CopyPath {
        CopyPath::StreamKernel(StreamCopier {
            ring: self.ring.share(),
            mapped: self.mapped,
            kernel_blocks: kernel_blocks.clone(),
        })
    }

    /// # Safety
    /// The work's memory is lent to the request until it completes.
    pub unsafe fn request(
        &self,
        tracked: TrackedWork,
        kernel_blocks: Arc<KernelBlocks>,
        failures: &Arc<StreamFailures>,
    ) -> Arc<Request> {
        let resources = self.context.resources();
        let kept = Mutex::new(Some(Box::new((self.ring.clone(), self.context.clone())) as _));
        let on_stream =
            OnStream { stream_workers: resources.stream_workers.clone(), kernel_blocks, kept };
        // SAFETY: the caller's promise.
        let request = unsafe { Request::new(tracked, resources.workers.clone(), Some(on_stream)) };
        admit(std::slice::from_ref(&request), Admission::USUAL);
        failures.enter(&request, request.direction);
        request
    }

    pub fn enqueue(
        &self,
        request: Arc<Request>,
        kernel_blocks: Arc<KernelBlocks>,
        blocks: usize,
        stream: &UserStream,
    ) -> Result<Future> {
        // Before the launch, which under CUDA_LAUNCH_BLOCKING returns only when the kernel has ended.
        let launch_id = watcher::new_launch_id();
        self.watcher.expect(launch_id, blocks, request.clone(), kernel_blocks);
        self.launch(launch_id, blocks, stream).inspect_err(|error| {
            self.watcher.forget(launch_id);
            request.refuse(error);
        })?;
        Ok(Future::of(request))
    }

    /// The watcher must expect the launch_id by the time the kernel runs.
    pub fn launch(&self, launch_id: u64, blocks: usize, stream: &UserStream) -> Result<()> {
        // SAFETY: a watcher's mailboxes live for good, and it dismisses each block that it expects.
        unsafe {
            self.kernels.serve(stream, self.watcher.mailboxes.device_address(), launch_id, blocks)
        }
    }
}
