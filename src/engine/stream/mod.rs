//! Stream order: a request starts when its stream gets to it, and holds the stream until it ends.
//!
//! One kernel on the stream does the holding, and the copies. Everything that this kernel waits for
//! keeps out of the driver, where a call may wait for the kernel in turn: the dock's watcher, the
//! feeders that do the I/O, and the ring of bounce buffers.

mod cufile;
mod dock;
mod failures;
mod keep;
mod replay;

use std::sync::{Arc, Mutex};

pub use replay::Replays;

use self::dock::Dock;
use self::failures::StreamFailures;
use self::keep::Keep;
use super::context::Context;
use super::exit;
use super::future::Future;
use super::request::{OnStream, Request};
use super::start::Start;
use super::work::{Booking, Order};
use crate::cuda::{
    CudaContext, Entered, Kernels, Location, MemoryKind, Owner, StreamName, UserStream, current,
};
use crate::error::{Error, Result};
use crate::process::stay_loaded;
use crate::staging::{Berth, Depot, Ferry, Ring};
use crate::storage::Direction;

/// Does what the first request on a stream would have to, and may block for.
///
/// # Safety
/// `handle` is a live stream, or stands for a default stream.
pub unsafe fn prepare_stream(context: &Arc<Context>, handle: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    match unsafe { Owner::of(handle) }? {
        Owner::Context(cuda) => Link::new(context, &cuda.enter()?).map(drop),
        Owner::Unknown => Link::new(context, &for_default_stream(None)?.enter()?).map(drop),
        Owner::Nobody => Ok(()),
    }
}

/// # Safety
/// As for [`prepare_stream`], and the order's memory is lent to its requests.
pub unsafe fn submit<O: Order>(handle: usize, make: impl FnOnce() -> Result<O>) -> Result<Future> {
    // SAFETY: the caller's promise.
    let cuda = match unsafe { Owner::of(handle) }? {
        Owner::Context(cuda) => Some(cuda),
        Owner::Unknown => None,
        // SAFETY: as above.
        Owner::Nobody => return unsafe { run_now(&make()?) },
    };
    // Memory from a pool is taken to be the current context's.
    let order = cuda.map(CudaContext::enter).transpose().and_then(|_entered| make())?;
    let of_memory = || order.locations().iter().find_map(|location| location.context);
    let cuda = cuda.map_or_else(|| for_default_stream(of_memory()), Ok)?;
    let entered = current::note_use(cuda)?.enter()?;
    check_reach(order.locations(), &entered)?;
    // SAFETY: the caller's promise, and this is the stream's context.
    let stream = unsafe { UserStream::named(&entered, handle) }?;
    let link = Link::new(order.context(), &entered)?;
    let failures = StreamFailures::of(stream.name(), stream.id()?);
    // SAFETY: the caller's promise.
    unsafe {
        if stream.is_captured() {
            return replay::capture(link, order, &stream, failures);
        }
        let berth = Arc::<Berth>::default();
        // Nothing stops a write that cuFile has queued.
        let through_cufile = match order.direction() == Direction::Write && failures.may_refuse() {
            true => None,
            false => cufile::Transfers::of(&order, link.depot(&berth))?,
        };
        // After that, which may have opened cuFile.
        exit::prepare(true);
        if let Some((booking, transfers)) = through_cufile {
            return Ok(transfers.enqueue(link.request(booking, berth, &failures), &stream));
        }
        let request =
            link.request(order.book(link.depot(&berth), false)?, berth.clone(), &failures);
        link.enqueue(request, berth, blocks_for(&order), &stream)
    }
}

/// Without CUDA no work can be queued before it, and it is done before any can be queued after it.
unsafe fn run_now(order: &impl Order) -> Result<Future> {
    let resources = order.context().resources();
    let start = Start {
        workers: resources.workers.clone(),
        busy: Vec::new(),
        runs_here: true,
        appends: false,
        uses_cuda: false,
    };
    let (booking, failures) =
        (order.book(resources.depot(), false)?, StreamFailures::of(StreamName::default(), None));
    if let Some(refusal) = failures.refusal().filter(|_| order.direction() == Direction::Write) {
        booking.work.doom(refusal);
    }
    // SAFETY: the promise made to `submit`.
    let future = unsafe { start.of(booking) }?;
    future.outlast();
    future.made().inspect(|request| failures.enter(request, order.direction()));
    Ok(future)
}

/// For a thread that has no context. Every other call on its default stream must mean the same one.
fn for_default_stream(of_memory: Option<CudaContext>) -> Result<CudaContext> {
    current::of_process()?.or(of_memory).ok_or_else(|| {
        Error::invalid("no CUDA context is current, so the default stream belongs to no device")
            .with_remedy("call kvikio_device_select, or name another stream")
    })
}

fn check_reach(locations: &[Location], entered: &Entered) -> Result<()> {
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

/// One block moves about 5 GB/s, and takes half a multiprocessor from other work.
fn blocks_for(order: &impl Order) -> usize {
    const ENOUGH_FOR_THE_LINK: usize = 12;
    let copies = order.locations().iter().any(|location| location.kind.is_on_device());
    if copies { order.bytes().div_ceil(256 << 10).clamp(1, ENOUGH_FOR_THE_LINK) } else { 1 }
}

/// What requests of one library context need on the streams of one CUDA context.
struct Link {
    dock: &'static Dock,
    kernels: Kernels,
    ring: Keep<Ring>,
    mapped: usize,
    context: Keep<Context>,
}

impl Link {
    fn new(context: &Arc<Context>, entered: &Entered) -> Result<Self> {
        stay_loaded();
        let resources = context.resources();
        resources.workers.start().and(resources.feeders.start())?;
        let (kernels, dock) = (Kernels::of(entered)?, Dock::of(entered)?);
        let ring = context.ring()?;
        let mapped = ring.attach(entered)?;
        let (ring, context) =
            (Keep::new(ring, &resources.workers), Keep::new(context.clone(), &resources.workers));
        Ok(Self { dock, kernels, ring, mapped, context })
    }

    fn depot(&self, berth: &Arc<Berth>) -> Depot {
        Depot::Ferry(Ferry { ring: self.ring.share(), mapped: self.mapped, berth: berth.clone() })
    }

    /// # Safety
    /// The work's memory is lent to the request until it completes.
    unsafe fn request(
        &self,
        booking: Booking,
        berth: Arc<Berth>,
        failures: &Arc<StreamFailures>,
    ) -> Arc<Request> {
        let resources = self.context.resources();
        let keeps = Mutex::new(Some(Box::new((self.ring.clone(), self.context.clone())) as _));
        let on_stream = OnStream { feeders: resources.feeders.clone(), berth, keeps };
        // SAFETY: the caller's promise.
        let request = unsafe { Request::new(booking, resources.workers.clone(), Some(on_stream)) };
        request.admit(false);
        failures.enter(&request, request.direction);
        request
    }

    fn enqueue(
        &self,
        request: Arc<Request>,
        berth: Arc<Berth>,
        blocks: usize,
        stream: &UserStream,
    ) -> Result<Future> {
        // Before the launch, which under CUDA_LAUNCH_BLOCKING returns only when the kernel has ended.
        let ticket = dock::new_ticket();
        self.dock.expect(ticket, blocks, request.clone(), berth);
        self.launch(ticket, blocks, stream).inspect_err(|error| {
            self.dock.forget(ticket);
            request.refuse(error);
        })?;
        Ok(Future::of(request))
    }

    /// The dock must expect the ticket by the time the kernel runs.
    fn launch(&self, ticket: u64, blocks: usize, stream: &UserStream) -> Result<()> {
        // SAFETY: a dock's ports live for good, and it dismisses each block that it expects.
        unsafe { self.kernels.serve(stream, self.dock.ports.device_address(), ticket, blocks) }
    }
}
