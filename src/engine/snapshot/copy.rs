//! Copying the application's memory to a snapshot, at once or in a stream's order.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::memory::Lease;
use super::source::Source;
use crate::cuda::{CudaContext, EnteredContext, Location, Stream, UserStream};
use crate::engine::context::Context;
use crate::engine::options::RequestOrder;
use crate::engine::request::WorkerPool;
use crate::engine::route::stream::enter_stream;
use crate::error::{Error, Result};
use crate::process::is_readable;
use crate::staging::{PackedRows, Packing};
use crate::storage::Direction;
use crate::sync::lock;

/// What a copy comes after. For a stream, its CUDA context is current.
pub(crate) struct CopyOrder {
    order: RequestOrder,
    /// None off a stream, and without CUDA.
    entered: Option<EnteredContext>,
}

impl CopyOrder {
    /// Resolves the order for the memory that `make` checks, and returns the result of that too.
    ///
    /// # Safety
    /// Any stream outlives the result.
    pub unsafe fn new<T>(
        order: RequestOrder,
        make: impl FnOnce() -> Result<T>,
        locations: fn(&T) -> &[Location],
    ) -> Result<(T, Self)> {
        let (made, entered) = match order {
            // SAFETY: the caller's promise.
            RequestOrder::OnStream(handle) => unsafe { enter_stream(handle, make, locations) }?,
            _ => (make()?, None),
        };
        Ok((made, Self { order, entered }))
    }

    /// Returns the stream that the copy goes on, if any.
    pub fn stream(&self) -> Result<Option<UserStream<'_>>> {
        let (RequestOrder::OnStream(handle), Some(entered)) = (self.order, &self.entered) else {
            return Ok(None);
        };
        // SAFETY: the stream is live, and this is its context.
        unsafe { UserStream::named(entered, handle) }.map(Some)
    }

    /// Returns the order of a request that starts once any stream has been waited for.
    pub fn off_stream(&self) -> RequestOrder {
        if let RequestOrder::OnStream(_) = self.order {
            RequestOrder::Unordered
        } else {
            self.order
        }
    }

    /// Waits for the work on the GPU that comes before a use of this memory.
    pub fn wait(&self, locations: impl IntoIterator<Item = Location>) -> Result<()> {
        self.stream()?.map_or(Ok(()), |stream| stream.synchronize())?;
        let is_ordered = self.order == RequestOrder::AfterDefaultStream;
        locations.into_iter().filter(|_| is_ordered).try_for_each(|it| it.wait_for_default_stream())
    }
}

/// Room for a copy of some of the application's memory.
pub(crate) struct Snapshot {
    /// Where each source's elements are in the copy.
    pub sources: Vec<Source>,
    /// The application's memory of each kind.
    packings: Vec<(Location, Arc<Packing>)>,
    lease: Arc<Lease>,
    context: Arc<Context>,
}

impl Snapshot {
    /// Waits for room. Returns None if there are no bytes, or more than the budgets allow.
    pub fn reserve(context: &Arc<Context>, mut sources: Vec<Source>) -> Option<Self> {
        let (mut kinds, mut size) = (Vec::<(Location, Vec<PackedRows>)>::new(), 0);
        for source in &mut sources {
            let Some(rows) = source.pack_after(size) else { continue };
            size = Some(rows.end()).filter(|&end| end <= isize::MAX as usize / 2)?;
            match kinds.iter_mut().find(|(location, _)| *location == source.location) {
                Some((_, all)) => all.push(rows),
                None => kinds.push((source.location, vec![rows])),
            }
        }
        let device = kinds.first()?.0.device_context();
        let device = device.filter(|_| kinds.iter().all(|(it, _)| it.device_context() == device));
        let lease = context.resources().snapshot_memory.take(&context.settings(), device, size)?;
        for source in &mut sources {
            (source.address, source.location) =
                (lease.range.start + source.address, lease.arena.location());
        }
        let counts = &context.stats().snapshots;
        if lease.arena.device.is_some() { &counts.on_device } else { &counts.on_host }.add(size);
        let packings =
            kinds.into_iter().map(|(it, rows)| (it, Arc::new(rows.into_iter().collect())));
        Some(Self {
            sources,
            packings: packings.collect(),
            lease: Arc::new(lease),
            context: context.clone(),
        })
    }

    /// Returns what keeps the copy's memory. Its drop may call CUDA.
    pub fn lease(&self) -> Arc<Lease> {
        self.lease.clone()
    }

    /// Returns whether the copy, or a write of it, calls CUDA.
    pub fn uses_cuda(&self, order: &CopyOrder) -> bool {
        order.entered.is_some() || self.packings.iter().any(|(it, _)| it.context.is_some())
    }

    /// Copies the memory, and then calls `then`: before returning or, on a stream, later and on a worker.
    ///
    /// # Safety
    /// The memory stays valid, and is not written, until then.
    pub unsafe fn copy(self, order: &CopyOrder, then: impl FnOnce(Result<()>) + Send + 'static) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.prepare().and_then(|()| order.stream()) {
                Ok(Some(stream)) => self.queue(&stream, then),
                ready => {
                    let copied = ready.and_then(|_| self.copy_now(order));
                    drop(self);
                    then(copied)
                }
            }
        }
    }

    /// Fails for host memory that is not mapped, since a copy would crash.
    fn prepare(&self) -> Result<()> {
        let resources = self.context.resources();
        resources.workers.start().and(resources.stream_workers.start())?;
        if self.on_host().any(|packing| packing.ends().any(|address| !is_readable(address))) {
            return Err(Error::from_errno(libc::EFAULT));
        }
        self.lease.arena.prepare(self.lease.range.clone(), None, &resources.workers).map(drop)
    }

    fn on_host(&self) -> impl Iterator<Item = &Arc<Packing>> {
        self.packings.iter().filter(|(it, _)| !it.kind.is_on_device()).map(|(_, packing)| packing)
    }

    fn on_devices(&self) -> impl Iterator<Item = (CudaContext, &Arc<Packing>)> {
        self.packings.iter().filter_map(|(it, packing)| Some((it.device_context()?, packing)))
    }

    unsafe fn queue_copies(
        &self,
        packing: &Packing,
        entered: &EnteredContext,
        stream: &Stream,
    ) -> Result<()> {
        let Lease { arena, range, .. } = &*self.lease;
        let parts =
            arena.prepare(range.clone(), Some(entered), &self.context.resources().workers)?;
        parts.into_iter().try_for_each(|Range { start, end }| {
            // SAFETY: `copy`'s caller keeps the memory valid, and the lease outlasts the copies.
            unsafe {
                packing.queue(
                    stream,
                    Direction::Write,
                    start - range.start..end - range.start,
                    start,
                )
            }
        })
    }

    unsafe fn copy_on_host(&self, helpers: &Arc<WorkerPool>) {
        const PIECE: usize = 1 << 20;
        for packing in self.on_host() {
            let (packing, start) = (packing.clone(), self.lease.range.start);
            helpers.share(packing.end().div_ceil(PIECE), move |index| {
                // SAFETY: `copy`'s caller keeps the memory valid, and each piece has one thread.
                unsafe { packing.gather(index * PIECE..(index + 1) * PIECE, start + index * PIECE) }
            });
        }
    }

    unsafe fn copy_now(&self, order: &CopyOrder) -> Result<()> {
        order.wait(self.packings.iter().map(|(location, _)| *location))?;
        // SAFETY: the promise made to `copy`.
        unsafe {
            // The other workers may all be waiting for the disk.
            self.copy_on_host(&self.context.resources().stream_workers);
            self.on_devices().try_for_each(|(context, packing)| {
                let entered = context.enter()?;
                let stream = Stream::for_copies(&entered)?;
                self.queue_copies(packing, &entered, &stream).and(stream.synchronize())
            })
        }
    }

    unsafe fn queue(self, stream: &UserStream, then: impl FnOnce(Result<()>) + Send + 'static) {
        // SAFETY: the promise made to `copy`. All device memory is of the stream's context.
        let queued = self
            .on_devices()
            .try_for_each(|(_, it)| unsafe { self.queue_copies(it, stream.entered, stream) });
        let rest = Arc::new(Mutex::new(Some((self, then, queued))));
        let finish = move |earlier_work: Result<()>| {
            let Some((snapshot, then, queued)) = lock(&rest).take() else { return };
            let resources = snapshot.context.resources();
            let workers = resources.workers.clone();
            // SAFETY: the stream has got here, and waits for this. Its workers never call CUDA.
            let copied = queued
                .and(earlier_work)
                .map(|()| unsafe { snapshot.copy_on_host(&resources.stream_workers) });
            // This thread must not call CUDA, or run the application's callbacks.
            workers.run(move || {
                drop(snapshot);
                then(copied)
            });
        };
        if stream.then(finish.clone()).is_err() {
            finish(stream.synchronize());
        }
    }
}
