//! Stream order: a request starts when its stream gets to it, and holds the stream until it ends.
//!
//! One kernel on the stream does the holding, and the copies. Everything that this kernel waits for
//! kept out of the driver, where a call may wait for the kernel in turn: the watcher's watcher, the
//! stream_workers that do the I/O, and the ring of bounce buffers.

mod cufile;
mod drop_on_worker;
mod failures;
mod launch;
mod replay;
mod watcher;

use std::sync::Arc;

use self::failures::StreamFailures;
use self::launch::{StreamResources, blocks_for};
use crate::cuda::{
    CudaContext, EnteredContext, Location, MemoryKind, StreamName, StreamOwner, UserStream, current,
};
use crate::engine::call::CheckedCall;
use crate::engine::context::Context;
use crate::engine::future::Future;
use crate::engine::start::Start;
use crate::error::{Error, Result};
use crate::staging::KernelBlocks;
use crate::storage::Direction;

/// Does what the first request on a stream would have to, and may block for.
///
/// # Safety
/// `handle` is a live stream, or stands for a default stream.
pub unsafe fn prepare_stream(context: &Arc<Context>, handle: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    match unsafe { StreamOwner::of(handle) }? {
        StreamOwner::Context(cuda) => StreamResources::new(context, &cuda.enter()?).map(drop),
        StreamOwner::Unknown => {
            StreamResources::new(context, &for_default_stream(None)?.enter()?).map(drop)
        }
        StreamOwner::Nobody => Ok(()),
    }
}

/// # Safety
/// As for [`prepare_stream`], and the call's memory is lent to its requests.
pub unsafe fn submit<O: CheckedCall>(
    handle: usize,
    make: impl FnOnce() -> Result<O>,
) -> Result<Future> {
    // SAFETY: the caller's promise.
    let cuda = match unsafe { StreamOwner::of(handle) }? {
        StreamOwner::Context(cuda) => Some(cuda),
        StreamOwner::Unknown => None,
        // SAFETY: as above.
        StreamOwner::Nobody => return unsafe { run_now(&make()?) },
    };
    // Memory from a pool is taken to be the current context's.
    let call = cuda.map(CudaContext::enter).transpose().and_then(|_entered| make())?;
    let of_memory = || call.locations().iter().find_map(|location| location.context);
    let cuda = cuda.map_or_else(|| for_default_stream(of_memory()), Ok)?;
    let entered = current::note_use(cuda)?.enter()?;
    check_reach(call.locations(), &entered)?;
    // SAFETY: the caller's promise, and this is the stream's context.
    let stream = unsafe { UserStream::named(&entered, handle) }?;
    let resources = StreamResources::new(call.context(), &entered)?;
    let failures = StreamFailures::of(stream.name(), stream.id()?);
    // SAFETY: the caller's promise.
    unsafe {
        if stream.is_captured() {
            return replay::capture(resources, call, &stream, failures);
        }
        let kernel_blocks = Arc::<KernelBlocks>::default();
        // Nothing stops a write that cuFile has queued.
        let through_cufile = match call.direction() == Direction::Write && failures.may_refuse() {
            true => None,
            false => cufile::Transfers::of(&call, resources.copy_path(&kernel_blocks))?,
        };

        if let Some((tracked, transfers)) = through_cufile {
            return Ok(
                transfers.enqueue(resources.request(tracked, kernel_blocks, &failures), &stream)
            );
        }
        let request = resources.request(
            call.make_work(resources.copy_path(&kernel_blocks), false)?,
            kernel_blocks.clone(),
            &failures,
        );
        resources.enqueue(request, kernel_blocks, blocks_for(&call), &stream)
    }
}

/// Without CUDA no work can be queued before it, and it is done before any can be queued after it.
unsafe fn run_now(call: &impl CheckedCall) -> Result<Future> {
    let resources = call.context().resources();
    let start = Start {
        workers: resources.workers.clone(),
        busy: Vec::new(),
        runs_here: true,
        appends: false,
        uses_cuda: false,
    };
    let (tracked, failures) = (
        call.make_work(resources.copy_path(), false)?,
        StreamFailures::of(StreamName::default(), None),
    );
    if let Some(refusal) = failures.refusal().filter(|_| call.direction() == Direction::Write) {
        tracked.work.fail_remaining(refusal);
    }
    // SAFETY: the promise made to `submit`.
    let future = unsafe { start.launch(tracked) }?;
    future.wait_with_callbacks();
    future.made().inspect(|request| failures.enter(request, call.direction()));
    Ok(future)
}

/// For a thread that has no context. Every other call on its default stream must mean the same one.
fn for_default_stream(of_memory: Option<CudaContext>) -> Result<CudaContext> {
    current::of_process()?.or(of_memory).ok_or_else(|| {
        Error::invalid("no CUDA context is current, so the default stream belongs to no device")
            .with_remedy("call kvikio_device_select, or name another stream")
    })
}

fn check_reach(locations: &[Location], entered: &EnteredContext) -> Result<()> {
    let is_foreign = |location: &Location| {
        location.kind == MemoryKind::Device && location.context != Some(entered.context())
    };
    match locations.iter().any(is_foreign) {
        true => {
            Err(Error::invalid("the buffer and the stream belong to different devices or contexts")
                .with_remedy("use a stream of the buffer's device"))
        }
        false => Ok(()),
    }
}
