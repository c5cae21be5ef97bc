//! A transfer in a graph: each replay makes a new request, just before its kernel.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::drop_on_worker::DropOnWorker;
use super::failures::StreamFailures;
use super::launch::{StreamKernel, blocks_for};
use super::watcher;
use crate::cuda::UserStream;
use crate::engine::call::CheckedCall;
use crate::engine::exit;
use crate::engine::future::Future;
use crate::engine::request::{Replays, Request};
use crate::error::{Error, Result, catch_panic};
use crate::process::is_readable;
use crate::staging::{KernelBlocks, StreamHold};
use crate::storage::Direction;

/// Adds to the stream's graph a host function that makes a request, and that request's kernel.
///
/// # Safety
/// The call's memory is valid, and otherwise unused, during each replay.
pub(crate) unsafe fn capture(
    kernel: StreamKernel,
    call: impl CheckedCall,
    stream: &UserStream,
    failures: Arc<StreamFailures>,
) -> Result<Future> {
    check(&call)?;
    exit::prepare(true);
    failures.expect_replays();
    let workers = kernel.resources.context.resources().workers.clone();
    let replays = Replays::new(workers.clone());
    let (launch_id, blocks) = (watcher::new_launch_id(), blocks_for(&call));
    let (kernel, call) = (Arc::new(kernel), DropOnWorker::new(Arc::new(call), &workers));

    let has_kernel = Arc::new(AtomicBool::new(false));
    let shared = (kernel.clone(), replays.clone(), has_kernel.clone());
    stream.at_each_replay(move || {
        let (kernel, replays, has_kernel) = &shared;
        if has_kernel.load(SeqCst) {
            let kernel_blocks = Arc::<KernelBlocks>::default();
            // SAFETY: the caller keeps the memory valid.
            let request = unsafe { new_request(kernel, &*call, &kernel_blocks, &failures) }
                .unwrap_or_else(|error| {
                    log::error!("{error}");
                    kernel_blocks.release();
                    let ended = Request::ended(error.into(), workers.clone());
                    failures.enter(&ended, call.direction());
                    ended
                });
            replays.begin(request.clone());
            kernel.resources.watcher.expect(launch_id, blocks, request, kernel_blocks);
        }
    })?;
    kernel.launch(launch_id, blocks, stream)?;
    has_kernel.store(true, SeqCst);
    Ok(Future::of_replays(replays))
}

unsafe fn new_request(
    kernel: &StreamKernel,
    call: &impl CheckedCall,
    kernel_blocks: &Arc<KernelBlocks>,
    failures: &Arc<StreamFailures>,
) -> Result<Arc<Request>> {
    // The application cannot know when this runs, and may be closing the files.
    let trackers = call.trackers();
    let _guards: Vec<_> = trackers.iter().map(|tracker| tracker.begin_admission()).collect();
    let tracked = catch_panic(|| call.make_work(kernel.copy_path(kernel_blocks), false));
    let tracked = tracked.map_err(|error| error.during("replay of a captured transfer"))?;
    // SAFETY: `capture`'s caller keeps the memory valid.
    Ok(unsafe { kernel.request(tracked, kernel_blocks.clone(), failures) })
}

/// Fails for a call that a graph cannot replay.
fn check(call: &impl CheckedCall) -> Result<()> {
    if call.direction() == Direction::Write && call.has_draft() {
        let problem =
            "a write to an atomic file cannot be captured, since a publish could not wait for it";
        let remedy = "capture a kvikio_write_path_batch, which publishes at each replay";
        return Err(Error::invalid(problem).with_remedy(remedy));
    }
    // During a capture, the driver does not know the memory that the graph will allocate.
    let unknown = call.pageable_addresses().into_iter().find(|&address| !is_readable(address));
    unknown.map_or(Ok(()), |address| {
        let remedy = "a captured transfer needs a buffer that was allocated outside the capture";
        Err(Error::invalid(format!("there is no memory at {address:#x}")).with_remedy(remedy))
    })
}
