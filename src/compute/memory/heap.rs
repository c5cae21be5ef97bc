//! Allocates memory of every kind, and lists each allocation so that it is freed only once.

use std::alloc::Layout;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::allocator::UserAllocation;
use super::pool::{Pool, Reservation};
use crate::compute::CallContext;
use crate::compute::stream::{StreamHandle, wait_for_default_streams};
use crate::cuda::{CudaContext, MemoryKind, Stream, UserStream, allocation, current};
use crate::error::{Error, Kind, Result};
use crate::process::{PerProcess, page_size};
use crate::stats::Stats;

const NOT_GRAPH_MEMORY: &str = "and this memory is not a graph's own";

/// The arguments of `kvikio_memory_alloc`.
pub(crate) struct AllocationRequest<'a> {
    pub kind: MemoryKind,
    pub device: Option<i32>,
    pub size: usize,
    pub pool: Option<&'a Arc<Pool>>,
    /// The stream to allocate on. Without a stream, the memory can be used at once.
    pub stream: Option<StreamHandle>,
}

/// One live allocation.
struct Block {
    kind: MemoryKind,
    size: usize,
    origin: Origin,
    stats: Arc<Stats>,
    /// The block at the same address, if the application's allocator got it from this library.
    inner: Option<Box<Block>>,
}

/// Where a block came from, which decides how it is freed.
enum Origin {
    Host(Layout),
    Driver(CudaContext),
    /// A pool of the driver's, whose memory outlives a device reset.
    Pool {
        device: i32,
        _reservation: Option<Reservation>,
    },
    Application(CudaContext, UserAllocation),
}

static BLOCKS: PerProcess<Mutex<HashMap<usize, Block>>> = PerProcess::new();

/// Allocates and lists a block, and returns its address.
pub(crate) fn allocate(request: &AllocationRequest, scope: &CallContext) -> Result<usize> {
    let &AllocationRequest { kind, size, .. } = request;
    let (address, origin) = allocate_block(request, scope).map_err(|error| {
        error.during(format!("allocate {size} bytes of {} memory", kind.name()))
    })?;
    scope.stats.memory.allocations.add(1);
    scope.stats.memory.in_use.rise(size);
    let mut blocks = BLOCKS.lock();
    // Any other block at this address was freed by a device reset.
    let replaced = blocks.remove(&address).map(Box::new);
    let inner = replaced.filter(|_| matches!(origin, Origin::Application(..)));
    blocks.insert(address, Block { kind, size, origin, stats: scope.stats.clone(), inner });
    Ok(address)
}

fn allocate_block(request: &AllocationRequest, scope: &CallContext) -> Result<(usize, Origin)> {
    let &AllocationRequest { kind, pool, stream, .. } = request;
    let size = request.size.max(1);
    if size > isize::MAX as usize / 2 {
        return Err(Error::new(Kind::OutOfMemory, "no machine has that much"));
    }
    if let Some(pool) = pool.filter(|pool| pool.kind != kind) {
        return Err(Error::invalid(format!("the pool holds {} memory", pool.kind.name())));
    }
    if kind == MemoryKind::Pageable {
        return allocate_on_host(size);
    }
    let context = context_of(request)?;
    let pooled = |address, reservation| {
        Ok((address, Origin::Pool { device: context.device()?, _reservation: reservation }))
    };
    if let Some(pool) = pool {
        let reservation = pool.reserve(request.size)?;
        return pooled(allocate_from_pool(pool, size, context, stream)?, Some(reservation));
    }
    if let Some(allocator) = scope.allocators.get(kind) {
        return stream.unwrap_or(StreamHandle::LEGACY).enter(context, |on| {
            let memory = UserAllocation::new(allocator, kind, size, on)?;
            if stream.is_none() {
                // SAFETY: nothing has used the memory.
                on.synchronize().inspect_err(|_| unsafe { memory.free(on.handle()) })?;
            }
            Ok((memory.address, Origin::Application(context, memory)))
        });
    }
    if let Some(stream) = stream.filter(|_| kind == MemoryKind::Device)
        && let Some(address) = stream.enter(context, |on| allocation::allocate_async(on, size))?
    {
        return pooled(address, None);
    }
    Ok((allocation::allocate(&context.enter()?, kind, size)?, Origin::Driver(context)))
}

/// Returns the context to allocate in. Fails if the device, the pool and the stream disagree.
fn context_of(
    &AllocationRequest { device, pool, stream, .. }: &AllocationRequest,
) -> Result<CudaContext> {
    let of_pool = pool.map(|pool| pool.device);
    let context = match stream {
        Some(stream) => stream.context(|| Ok(device.or(of_pool)))?,
        None => current::context(of_pool.or(device))?,
    };
    let (actual, by) = (context.device()?, if stream.is_some() { "stream" } else { "pool" });
    match [device, of_pool].into_iter().flatten().find(|&named| named != actual) {
        Some(named) => {
            Err(Error::invalid(format!("the {by} is of device {actual}, not of device {named}")))
        }
        None => Ok(context),
    }
}

/// Allocates pageable memory. A page or more is aligned for direct I/O, and less as CUDA aligns.
fn allocate_on_host(size: usize) -> Result<(usize, Origin)> {
    let alignment = if size >= page_size() { page_size() } else { 256 };
    let layout = Layout::from_size_align(size, alignment).expect("the size has been checked");
    // SAFETY: the size is not 0.
    match unsafe { std::alloc::alloc(layout) } as usize {
        0 => Err(Error::from_errno(libc::ENOMEM)),
        address => Ok((address, Origin::Host(layout))),
    }
}

fn allocate_from_pool(
    pool: &Pool,
    size: usize,
    context: CudaContext,
    stream: Option<StreamHandle>,
) -> Result<usize> {
    if let Some(stream) = stream {
        return stream.enter(context, |on| {
            if pool.kind == MemoryKind::Pinned {
                on.refuse_capture("and a graph cannot allocate pinned memory")?;
            }
            pool.driver_pool.allocate(on, size)
        });
    }
    let entered = context.enter()?;
    let idle = Stream::borrow(&entered)?;
    let address = pool.driver_pool.allocate(&idle, size)?;
    // SAFETY: nothing has used the memory.
    let undo = |_: &Error| drop(unsafe { allocation::free_async(&idle, address) });
    idle.synchronize().inspect_err(undo).map(|()| address)
}

/// Frees a block from [`allocate`]. After a failure, the memory is still allocated.
///
/// # Safety
/// Only work that is already queued on the stream, or else on the default streams, uses the memory.
pub(crate) unsafe fn free(address: usize, stream: Option<StreamHandle>) -> Result<()> {
    let mut listed = BLOCKS.lock();
    let mut block = listed.remove(&address).ok_or_else(|| {
        Error::invalid(format!("{address:#x} is not from kvikio_memory_alloc, or has been freed"))
    })?;
    listed.extend(block.inner.take().map(|inner| (address, *inner)));
    drop(listed);
    // SAFETY: the caller's promise, and no other thread can find the block now.
    unsafe { block.release(address, stream) }.map_err(|error| {
        let what = format!("free {} bytes of {} memory", block.size, block.kind.name());
        let mut listed = BLOCKS.lock();
        block.inner = listed.remove(&address).map(Box::new);
        listed.insert(address, block);
        error.during(what)
    })
}

impl Block {
    unsafe fn release(&self, address: usize, stream: Option<StreamHandle>) -> Result<()> {
        let wait = |owner| match stream {
            Some(stream) => stream.wait(NOT_GRAPH_MEMORY),
            None => wait_for_default_streams([owner]),
        };
        // SAFETY: the promise made to `free`; the memory goes after the work that may use it.
        unsafe {
            match (&self.origin, stream) {
                (&Origin::Host(layout), _) => {
                    wait(None).map(|()| std::alloc::dealloc(address as _, layout))
                }
                (&Origin::Driver(context), _) => {
                    // Without a stream, the driver itself waits for the work of its own context.
                    if stream.is_some() || StreamHandle::LEGACY.context_in_use()? != Some(context) {
                        wait(None)?;
                    }
                    context.clean_up(|entered| allocation::free(entered, self.kind, address))
                }
                (&Origin::Pool { device, .. }, Some(stream)) => {
                    let context = stream.context(|| Ok(Some(device)))?;
                    stream.enter(context, |on| allocation::free_async(on, address))
                }
                (&Origin::Pool { device, .. }, None) => {
                    let context = current::context(Some(device))?;
                    wait(Some(context))?;
                    allocation::free(&context.enter()?, MemoryKind::Device, address)
                }
                (Origin::Application(context, _), _) if context.check_exists().is_err() => Ok(()),
                (Origin::Application(context, memory), _) => {
                    let is_own =
                        |stream: &StreamHandle| stream.context_in_use() == Ok(Some(*context));
                    let own = stream
                        .filter(is_own)
                        .map_or_else(|| wait(Some(*context)).map(|()| StreamHandle::LEGACY), Ok)?;
                    own.enter(*context, |on| free_user_allocation(memory, on))
                }
            }
        }
    }
}

unsafe fn free_user_allocation(memory: &UserAllocation, stream: &UserStream) -> Result<()> {
    if !memory.is_for_graph {
        stream.refuse_capture(NOT_GRAPH_MEMORY)?;
    }
    // SAFETY: the promise made to `free`.
    unsafe { memory.free(stream.handle()) };
    Ok(())
}

impl Drop for Block {
    fn drop(&mut self) {
        self.stats.memory.in_use.fall(self.size);
    }
}
