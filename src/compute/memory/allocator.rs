//! The application's own allocators.

use std::sync::Arc;

use arc_swap::ArcSwapOption;

use crate::cuda::{Location, MemoryKind, UserStream};
use crate::error::{Error, Kind, Result};

/// An allocator of the application's. Both functions are called with a context of the device
/// current, and `stream` is a raw handle.
pub trait Allocator: Send + Sync {
    /// Returns the address of new memory, or 0 if there is no memory.
    fn allocate(&self, size: usize, device: i32, stream: usize) -> usize;

    /// Frees memory in stream order.
    ///
    /// # Safety
    /// `address` came from [`Self::allocate`], and no work after this on the stream uses it.
    unsafe fn free(&self, address: usize, size: usize, device: i32, stream: usize);
}

/// The application's allocator for each kind of memory, if it has set one.
#[derive(Default)]
pub struct Allocators([ArcSwapOption<Box<dyn Allocator>>; 4]);

impl Allocators {
    /// Sets the allocator for a kind of memory. `None` restores the driver's.
    pub fn set(&self, kind: MemoryKind, allocator: Option<Box<dyn Allocator>>) -> Result<()> {
        if kind == MemoryKind::Pageable {
            return Err(Error::invalid("pageable memory cannot have an allocator"));
        }
        self.0[kind as usize].store(allocator.map(Arc::new));
        Ok(())
    }

    /// Returns the application's allocator for a kind of memory, if there is one.
    pub(super) fn get(&self, kind: MemoryKind) -> Option<Arc<Box<dyn Allocator>>> {
        self.0[kind as usize].load_full()
    }
}

/// Memory from the application's allocator. It goes back there, even if another has been set.
pub(super) struct UserAllocation {
    allocator: Arc<Box<dyn Allocator>>,
    pub address: usize,
    size: usize,
    device: i32,
    /// Whether the memory was allocated while the stream was being captured.
    pub is_for_graph: bool,
}

impl UserAllocation {
    /// Allocates on the stream, and checks the kind and the size of what the allocator returns.
    pub fn new(
        allocator: Arc<Box<dyn Allocator>>,
        kind: MemoryKind,
        size: usize,
        stream: &UserStream,
    ) -> Result<Self> {
        let device = stream.entered.context().device()?;
        let address = allocator.allocate(size, device, stream.handle());
        if address == 0 {
            return Err(Error::new(Kind::OutOfMemory, "the application's allocator gave NULL"));
        }
        let memory = Self { allocator, address, size, device, is_for_graph: stream.is_captured() };
        let check = || match Location::of(address, size)?.kind {
            given if given == kind => Ok(()),
            // An allocator for the device may well hand out managed memory.
            MemoryKind::Managed if kind == MemoryKind::Device => Ok(()),
            // The driver does not know a graph's memory yet.
            MemoryKind::Pageable if stream.is_captured() => Ok(()),
            given => Err(Error::invalid(format!("it is {} memory", given.name()))),
        };
        // SAFETY: nothing has used the memory.
        check()
            .inspect_err(|_| unsafe { memory.free(stream.handle()) })
            .map(|()| memory)
            .map_err(|error| error.during(format!("the application's allocator gave {address:#x}")))
    }

    /// Returns the memory to its allocator.
    ///
    /// # Safety
    /// As for [`Allocator::free`], and this is called once.
    pub unsafe fn free(&self, stream: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.allocator.free(self.address, self.size, self.device, stream) }
    }
}
