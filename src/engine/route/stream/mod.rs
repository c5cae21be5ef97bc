//! Stream order: a request starts when its stream gets to it, and holds the stream until it ends.
//!
//! Waits on the stream do the holding where they can, and otherwise one kernel does, which copies too.
//! Nothing that the stream waits for may call the driver, where a call may wait for the stream in turn. That
//! rule covers the watcher's thread, the stream workers that do the I/O, and the rings of bounce buffers.

mod cufile;
mod drop_on_worker;
pub(crate) mod failures;
mod launch;
mod replay;
mod resources;
mod waits;
mod watcher;

use std::sync::Arc;

use self::failures::StreamFailures;
use self::launch::{StreamKernel, blocks_for};
use self::resources::StreamResources;
use crate::cuda::{
    CudaContext, EnteredContext, Location, MemoryKind, Setup, StreamKey, StreamOwner, UserStream,
    current,
};
use crate::engine::call::CheckedCall;
use crate::engine::context::Context;
use crate::engine::future::Future;
use crate::engine::start::StartOptions;
use crate::error::{Error, Result};
use crate::staging::KernelBlocks;
use crate::storage::Direction;

/// Does the setup, which may block, that the first request on a stream would otherwise do.
///
/// # Safety
/// `handle` is a live stream, or stands for a default stream.
pub(crate) unsafe fn prepare_stream(context: &Arc<Context>, handle: usize) -> Result<()> {
    // SAFETY: the caller keeps the stream alive.
    let cuda = match unsafe { StreamOwner::of(handle) }? {
        StreamOwner::Context(cuda) => cuda,
        StreamOwner::NoContext => for_default_stream(None)?,
        StreamOwner::NoCuda => return Ok(()),
    };
    let entered = cuda.enter()?;
    StreamKernel::new(StreamResources::new(context, &entered)?, &entered)?;
    Setup::of(&context.settings()).run(&entered);
    let ring = context.with_step_ring(None, |ring| Some(ring.clone()));
    ring.map_or(Ok(()), |ring| ring.pin(&entered).map(drop))
}

/// Starts the call that `make` returns on a stream, or captures it in the stream's graph.
///
/// # Safety
/// As for [`prepare_stream`], and the call's memory stays valid for each of its requests.
pub(crate) unsafe fn submit<C: CheckedCall>(
    handle: usize,
    make: impl FnOnce() -> Result<C>,
) -> Result<Future> {
    // SAFETY: the caller keeps the stream alive, and the memory valid.
    unsafe {
        match enter_stream(handle, make, C::locations)? {
            (call, Some(entered)) => start(call, &UserStream::named(&entered, handle)?),
            (call, None) => run_now(&call),
        }
    }
}

/// Returns the result of `make`, which checks some memory, and enters the stream's context unless CUDA is not running.
///
/// # Safety
/// As for [`prepare_stream`].
pub(crate) unsafe fn enter_stream<T>(
    handle: usize,
    make: impl FnOnce() -> Result<T>,
    locations: fn(&T) -> &[Location],
) -> Result<(T, Option<EnteredContext>)> {
    // SAFETY: the caller keeps the stream alive.
    let cuda = match unsafe { StreamOwner::of(handle) }? {
        StreamOwner::Context(cuda) => Some(cuda),
        StreamOwner::NoContext => None,
        StreamOwner::NoCuda => return Ok((make()?, None)),
    };
    // The stream's context is entered first, since a pool's memory counts as the current context's.
    let made = cuda.map(CudaContext::enter).transpose().and_then(|_entered| make())?;
    let of_memory = || locations(&made).iter().find_map(Location::owner);
    let cuda = cuda.map_or_else(|| for_default_stream(of_memory()), Ok)?;
    let entered = current::note_use(cuda)?.enter()?;
    check_same_context(locations(&made), &entered)?;
    Ok((made, Some(entered)))
}

/// Does what [`submit`] does, on a stream whose context is current.
///
/// # Safety
/// The call's memory stays valid for each of its requests.
pub(crate) unsafe fn start(call: impl CheckedCall, stream: &UserStream) -> Result<Future> {
    let (entered, cuda) = (stream.entered, stream.entered.context());
    let resources = StreamResources::new(call.context(), entered)?;
    let failures = StreamFailures::of(stream.name(), stream.id()?);
    // SAFETY: the caller keeps the memory valid.
    unsafe {
        if stream.is_captured() {
            return replay::capture(StreamKernel::new(resources, entered)?, call, stream, failures);
        }
        // A later request may need the kernel, and find the GPU busy.
        Setup::of(&call.context().settings()).with_kernels().run_if_idle(cuda);
        if let Some(started) = waits::try_submit(&resources, &call, stream, &failures) {
            return started;
        }
        let kernel = StreamKernel::new(resources, entered)?;
        let kernel_blocks = Arc::<KernelBlocks>::default();
        // A failed read must fail later writes, and a write that cuFile has queued cannot be
        // stopped.
        let through_cufile = match call.direction() == Direction::Write && failures.may_refuse() {
            true => None,
            false => cufile::CuFileTransfers::of(&call, kernel.copy_path(&kernel_blocks))?,
        };
        if let Some((tracked, transfers)) = through_cufile {
            let request = kernel.request(tracked, kernel_blocks, &failures);
            return Ok(transfers.enqueue(request, stream));
        }
        let tracked = call.make_work(kernel.copy_path(&kernel_blocks), false)?;
        let request = kernel.request(tracked, kernel_blocks.clone(), &failures);
        kernel.enqueue(request, kernel_blocks, blocks_for(&call), stream)
    }
}

/// Runs a call to its end. Without CUDA, nothing else can be queued, so that is stream order.
unsafe fn run_now(call: &impl CheckedCall) -> Result<Future> {
    let resources = call.context().resources();
    let workers = resources.workers.clone();
    let start = StartOptions { runs_here: true, uses_cuda: false, ..StartOptions::on(workers) };
    let tracked = call.make_work(resources.copy_path(), false)?;
    let failures = StreamFailures::of(StreamKey::default(), None);
    if let Some(refusal) = failures.refusal().filter(|_| call.direction() == Direction::Write) {
        tracked.work.fail_remaining(refusal);
    }
    // SAFETY: `submit`'s caller keeps the memory valid.
    let future = unsafe { start.launch(tracked) }?;
    future.wait_with_callbacks();
    future.first_request().inspect(|request| failures.enter(request, call.direction()));
    Ok(future)
}

/// Picks the context for a thread that has none. All its default-stream calls must get the same.
fn for_default_stream(of_memory: Option<CudaContext>) -> Result<CudaContext> {
    current::of_process()?.or(of_memory).ok_or_else(|| {
        Error::invalid("no CUDA context is current, so the default stream belongs to no device")
            .with_remedy("call kvikio_device_select, or name another stream")
    })
}

/// Fails if any device memory belongs to another context than the stream's.
fn check_same_context(locations: &[Location], entered: &EnteredContext) -> Result<()> {
    let is_foreign = |location: &Location| {
        location.kind == MemoryKind::Device && location.context != Some(entered.context())
    };
    if locations.iter().any(is_foreign) {
        let problem = "the buffer and the stream belong to different devices or contexts";
        return Err(Error::invalid(problem).with_remedy("use a stream of the buffer's device"));
    }
    Ok(())
}
