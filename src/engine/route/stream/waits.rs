//! Requests that hold their stream with waits, and so take no multiprocessor: device memory that the copy
//! engine can move, or any request for host memory.

use std::sync::Arc;

use super::failures::StreamFailures;
use super::resources::{Held, StreamResources};
use crate::cuda::UserStream;
use crate::engine::call::CheckedCall;
use crate::engine::future::Future;
use crate::engine::request::{Request, block_in_place};
use crate::error::{Error, Result};
use crate::staging::{CopyPath, StepLayout, Steps, StreamCopier, StreamHold, StreamWaits};

/// Starts a call on a stream that is not being captured. Returns None if it needs the stream kernel.
///
/// # Safety
/// The call's memory stays valid, and otherwise unused, until the request completes.
pub(super) unsafe fn try_submit(
    resources: &StreamResources,
    call: &impl CheckedCall,
    stream: &UserStream,
    failures: &Arc<StreamFailures>,
) -> Option<Result<Future>> {
    // SAFETY: the caller's promise.
    unsafe {
        match call.locations().iter().any(|location| location.kind.is_on_device()) {
            true => in_steps(resources, call, stream, failures),
            false => {
                let waits = Arc::new(StreamWaits::new(&resources.watcher.counters, 1, stream)?);
                Some(for_host_memory(resources, call, waits, stream, failures))
            }
        }
    }
}

unsafe fn for_host_memory(
    resources: &StreamResources,
    call: &impl CheckedCall,
    waits: Arc<StreamWaits>,
    stream: &UserStream,
    failures: &Arc<StreamFailures>,
) -> Result<Future> {
    // Direct I/O and short rows go through the kernel's ring, though never to a device.
    let ring = resources.keep(resources.context.ring()?);
    let copier = StreamCopier::for_host_memory(ring.share());
    let tracked = call.make_work(CopyPath::StreamKernel(copier), false)?;
    let held = Held { hold: waits.clone(), has_queued_copies: false, ring: Box::new(ring) };
    // SAFETY: `try_submit`'s caller keeps the memory valid, and the request releases the hold.
    unsafe {
        let request = resources.request(tracked, held, failures);
        resources.watcher.expect_waits(request.clone(), waits.clone());
        waits.queue(1, stream).inspect_err(|error| give_up(resources, &request, &waits, error))?;
        Ok(Future::of(request))
    }
}

unsafe fn in_steps(
    resources: &StreamResources,
    call: &impl CheckedCall,
    stream: &UserStream,
    failures: &Arc<StreamFailures>,
) -> Option<Result<Future>> {
    let (id, packing) = (stream.id().ok()??, call.packing_for_steps()?);
    let (ring, claim, layout) = resources.context.with_step_ring(Some(id), |ring| {
        let layout = StepLayout::new(&packing, ring.size);
        let claim = ring.claim(id, layout.operations(&packing, stream.takes_batches())?)?;
        Some((ring.clone(), claim, layout))
    })?;
    let (ring, last) = (resources.keep(ring), layout.count as u32 + 1);
    let cells = resources.keep(resources.context.ring().ok()?);
    let _turn = ring.pin(stream.entered).ok()?;
    let waits = Arc::new(StreamWaits::new(&resources.watcher.counters, last, stream)?);
    // SAFETY: the request keeps the ring and closes the steps, and `try_submit`'s caller keeps the memory valid.
    let start = || unsafe {
        let steps = Arc::new(Steps::new(
            call.direction(),
            stream.entered.context(),
            (packing, layout),
            claim,
            waits.clone(),
            |it| block_in_place(it),
        ));
        let copier = StreamCopier::for_host_memory(cells.share());
        let tracked = call.make_work(CopyPath::Steps(steps.clone(), copier), false)?;
        let held = Held {
            hold: waits.clone(),
            has_queued_copies: true,
            ring: Box::new((ring.clone(), cells)),
        };
        let request = resources.request(tracked, held, failures);
        resources.watcher.expect_waits(request.clone(), waits.clone());
        // After a failure, the last wait still tells when the copies that are queued have ended.
        steps.queue(stream).unwrap_or_else(|error| request.fail_remaining(error));
        if let Err(error) = waits.queue(last, stream) {
            give_up(resources, &request, &waits, &error);
            return Err(error).inspect_err(|_| drop(stream.synchronize()));
        }
        Ok(request)
    };
    Some(start().map(Future::of))
}

/// Ends a request whose last wait could not be queued.
fn give_up(
    resources: &StreamResources,
    request: &Arc<Request>,
    waits: &Arc<StreamWaits>,
    cause: &Error,
) {
    request.refuse(cause);
    waits.abandon(cause.clone());
    resources.watcher.forget_waits(request);
}
