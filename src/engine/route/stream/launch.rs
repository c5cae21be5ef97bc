//! Makes the requests of a stream, and launches the kernel that holds the stream for each.

use std::sync::{Arc, Mutex};

use super::drop_on_worker::DropOnWorker;
use super::failures::StreamFailures;
use super::watcher::{KernelWatcher, new_launch_id};
use crate::cuda::{BuiltinKernels, EnteredContext, UserStream};
use crate::engine::admit::{Admission, admit};
use crate::engine::call::CheckedCall;
use crate::engine::context::Context;
use crate::engine::future::Future;
use crate::engine::request::{OnStream, Request, TrackedWork};
use crate::error::Result;
use crate::process::stay_loaded;
use crate::staging::{CopyPath, KernelBlocks, Ring, StreamCopier};

/// Returns how many blocks serve a call. One moves about 5 GB/s, and takes half a multiprocessor.
pub(crate) fn blocks_for(call: &impl CheckedCall) -> usize {
    const ENOUGH_FOR_THE_LINK: usize = 12;
    let copies = call.locations().iter().any(|location| location.kind.is_on_device());
    if copies { call.bytes().div_ceil(256 << 10).clamp(1, ENOUGH_FOR_THE_LINK) } else { 1 }
}

/// What requests of one library context need on the streams of one CUDA context.
pub(crate) struct StreamResources {
    pub watcher: &'static KernelWatcher,
    kernels: BuiltinKernels,
    ring: DropOnWorker<Ring>,
    /// The ring's address on the device.
    mapped: usize,
    pub context: DropOnWorker<Context>,
}

impl StreamResources {
    /// Starts the threads, loads the kernels and pins the ring, unless that has been done.
    pub fn new(context: &Arc<Context>, entered: &EnteredContext) -> Result<Self> {
        stay_loaded();
        let resources = context.resources();
        resources.workers.start().and(resources.stream_workers.start())?;
        let (kernels, watcher) = (BuiltinKernels::of(entered)?, KernelWatcher::of(entered)?);
        let ring = context.ring()?;
        let mapped = ring.attach(entered)?;
        let ring = DropOnWorker::new(ring, &resources.workers);
        let context = DropOnWorker::new(context.clone(), &resources.workers);
        Ok(Self { watcher, kernels, ring, mapped, context })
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
        let resources = self.context.resources();
        let kept = Mutex::new(Some(Box::new((self.ring.clone(), self.context.clone())) as _));
        let on_stream =
            OnStream { stream_workers: resources.stream_workers.clone(), kernel_blocks, kept };
        // SAFETY: the caller keeps the memory valid.
        let request = unsafe { Request::new(tracked, resources.workers.clone(), Some(on_stream)) };
        admit(std::slice::from_ref(&request), Admission::USUAL);
        failures.enter(&request, request.direction);
        request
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
        self.watcher.expect(launch_id, blocks, request.clone(), kernel_blocks);
        self.launch(launch_id, blocks, stream).inspect_err(|error| {
            self.watcher.forget(launch_id);
            request.refuse(error);
        })?;
        Ok(Future::of(request))
    }

    /// Launches the kernel. The watcher must expect `launch_id` by the time the kernel runs.
    pub fn launch(&self, launch_id: u64, blocks: usize, stream: &UserStream) -> Result<()> {
        let mailboxes = self.watcher.mailboxes.device_address();
        // SAFETY: the mailboxes are never freed, and the watcher releases every block that starts.
        unsafe { self.kernels.serve(stream, mailboxes, launch_id, blocks) }
    }
}
