//! Finds out what a pointer points to, and pins host memory.

use std::ffi::{c_int, c_uint, c_void};
use std::ops::Range;
use std::ptr;

use cudarc::driver::sys::{
    CU_MEMHOSTREGISTER_DEVICEMAP, CU_MEMHOSTREGISTER_PORTABLE, CU_MEMHOSTREGISTER_READ_ONLY,
    CUcontext, CUmemorytype, CUpointer_attribute as Attribute,
};

use super::context::{CudaContext, EnteredContext};
use super::driver::{Driver, means_no_cuda_memory};
use super::{UserStream, is_default_stream_busy, pageable};
use crate::dylib::output;
use crate::error::{Error, Result};

/// The kinds of memory that CUDA tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Pageable,
    Pinned,
    Device,
    Managed,
}

impl MemoryKind {
    /// Returns whether this is device or managed memory, which system calls must not be given.
    pub fn is_on_device(self) -> bool {
        matches!(self, Self::Device | Self::Managed)
    }

    /// Returns the kind's name, for messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pageable => "pageable",
            Self::Pinned => "pinned",
            Self::Device => "device",
            Self::Managed => "managed",
        }
    }
}

/// The kind of a buffer's memory, and the CUDA context that owns it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Location {
    pub kind: MemoryKind,
    /// The context whose work may be using the memory. Pageable memory has one only where kernels can reach it.
    pub context: Option<CudaContext>,
}

impl Location {
    pub const PAGEABLE: Self = Self { kind: MemoryKind::Pageable, context: None };

    /// Recognises the memory at `address`, and refuses a size that leaves its device allocation.
    pub fn of(address: usize, size: usize) -> Result<Self> {
        Locator::default().find(address, size)
    }

    /// Returns the allocation around `address`, and its location. If the driver gives no bounds,
    /// the range is empty or the whole address space. In reserved virtual memory, the range is the
    /// run of mappings around `address`.
    pub fn with_range(address: usize) -> Result<(Range<usize>, Self)> {
        let mut found = MappedRange::at(address)?;
        found.widen_to(0..usize::MAX)?;
        Ok((found.mapped, found.location))
    }

    /// Fails if `lowest` lies before the start of the device allocation that holds `address`.
    pub fn check_lower_bound(address: usize, lowest: usize) -> Result<()> {
        let mut found = MappedRange::at(address)?;
        found.widen_to(lowest..address)?;
        if found.location.kind.is_on_device() && lowest < found.mapped.start {
            let (room, reach) = (address - found.mapped.start, address - lowest);
            return Err(Error::invalid(format!(
                "the device allocation starts {room} bytes before {address:#x}, too late to go back by {reach}"
            )));
        }
        Ok(())
    }

    /// Returns whether a transfer must wait for earlier work on the default stream. Pageable memory
    /// needs no working context, so that a program can still save it after a kernel's fault.
    #[inline]
    pub fn must_wait(&self) -> Result<bool> {
        match self.context.map_or(Ok(false), is_default_stream_busy) {
            Err(_) if self.kind == MemoryKind::Pageable => Ok(false),
            answer => answer,
        }
    }

    /// Waits for the earlier work that [`Self::must_wait`] looks for.
    #[inline]
    pub fn wait_for_default_stream(&self) -> Result<()> {
        match self.context {
            Some(context) if self.kind != MemoryKind::Pageable || self.must_wait()? => {
                UserStream::legacy(&context.enter()?)?.synchronize()
            }
            _ => Ok(()),
        }
    }

    /// Returns the context in which the driver knows the memory, and `None` for pageable memory.
    pub fn owner(&self) -> Option<CudaContext> {
        self.context.filter(|_| self.kind != MemoryKind::Pageable)
    }

    /// Returns the context of device or managed memory, and `None` for host memory.
    pub fn device_context(&self) -> Option<CudaContext> {
        self.context.filter(|_| self.kind.is_on_device())
    }
}

/// Recognises many pointers, and asks the driver once for each run of them in one allocation.
#[derive(Default)]
pub(crate) struct Locator {
    last: Option<MappedRange>,
}

impl Locator {
    /// As [`Location::of`], but reuses the last answer if `address` is in the same allocation.
    #[inline(always)]
    pub fn find(&mut self, address: usize, size: usize) -> Result<Location> {
        self.last.take_if(|last| !last.mapped.contains(&address));
        let found = match &mut self.last {
            Some(last) => last,
            None => self.last.insert(MappedRange::at(address)?),
        };
        if found.location.kind.is_on_device() && size > found.mapped.end.saturating_sub(address) {
            found.check_room(address, size)?;
        }
        Ok(found.location)
    }

    /// Returns the addresses for which [`Self::find`] is known to give its last answer again.
    pub fn known(&self) -> Range<usize> {
        self.last.as_ref().map_or(0..0, |last| last.mapped.clone())
    }
}

/// The memory around an address. A pool's allocation, or a reservation, may have many mappings.
struct MappedRange {
    location: Location,
    allocation: Range<usize>,
    /// The part of the allocation that is known to be mapped.
    mapped: Range<usize>,
}

impl MappedRange {
    fn at(address: usize) -> Result<Self> {
        let pageable = |range: Range<usize>, context| Self {
            location: Location { context, ..Location::PAGEABLE },
            allocation: range.clone(),
            mapped: range,
        };
        let Ok(driver) = Driver::loaded() else { return Ok(pageable(0..usize::MAX, None)) };
        let Some(found) = Allocation::at(driver, address)? else {
            return Ok(pageable(0..0, pageable::context_of_kernels()));
        };
        let context = match found.context.is_null() {
            true => CudaContext::for_ordinal(driver, found.ordinal.max(0))?,
            false => CudaContext::from_handle(driver, found.context)?,
        };
        let location = Location { kind: found.kind, context: Some(context) };
        Ok(Self { location, allocation: found.range, mapped: found.mapped })
    }

    /// Adds neighbouring mappings until `wanted` is covered, or there is a hole.
    fn widen_to(&mut self, wanted: Range<usize>) -> Result<()> {
        let Some(context) = self.location.context else { return Ok(()) };
        while self.mapped.end < wanted.end.min(self.allocation.end) {
            let Some(next) = Allocation::at(context.driver, self.mapped.end)? else { break };
            self.mapped.end = next.mapped.end.max(self.mapped.end + 1);
        }
        while self.mapped.start > wanted.start.max(self.allocation.start) {
            let Some(next) = Allocation::at(context.driver, self.mapped.start - 1)? else { break };
            self.mapped.start = next.mapped.start;
        }
        Ok(())
    }

    #[cold]
    fn check_room(&mut self, address: usize, size: usize) -> Result<()> {
        self.widen_to(address..address.saturating_add(size))?;
        match self.mapped.end.saturating_sub(address) {
            room if room < size => Err(Error::invalid(format!(
                "the device allocation ends {room} bytes after {address:#x}, too soon for {size} bytes"
            ))),
            _ => Ok(()),
        }
    }
}

/// What the driver knows about the memory around an address.
struct Allocation {
    kind: MemoryKind,
    context: CUcontext,
    ordinal: c_int,
    range: Range<usize>,
    /// The part of `range` that has the same mapping as the address.
    mapped: Range<usize>,
}

impl Allocation {
    fn at(driver: &Driver, address: usize) -> Result<Option<Self>> {
        let (mut memory_type, mut managed, mut ordinal): (c_uint, c_uint, c_int) = (0, 0, 0);
        let (mut context, mut start, mut size) = (ptr::null_mut(), 0_usize, 0_usize);
        let (mut mapping_start, mut mapping_size) = (0_usize, 0_usize);
        let queries = [
            (Attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE, out(&mut memory_type)),
            (Attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED, out(&mut managed)),
            (Attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, out(&mut ordinal)),
            (Attribute::CU_POINTER_ATTRIBUTE_CONTEXT, out(&mut context)),
            (Attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, out(&mut start)),
            (Attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE, out(&mut size)),
            (Attribute::CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, out(&mut mapping_start)),
            (Attribute::CU_POINTER_ATTRIBUTE_MAPPING_SIZE, out(&mut mapping_size)),
        ];
        // SAFETY: each output has its attribute's type.
        if !unsafe { query_attributes(driver, queries, address) }? {
            return Ok(None);
        }
        let kind = match memory_type {
            0 => return Ok(None),
            _ if managed != 0 => MemoryKind::Managed,
            host if host == CUmemorytype::CU_MEMORYTYPE_HOST as c_uint => MemoryKind::Pinned,
            _ => MemoryKind::Device,
        };
        let range = range_around(address, start, size);
        let mapped = mapped_part(&range, range_around(address, mapping_start, mapping_size));
        Ok(Some(Self { kind, context, ordinal, range, mapped }))
    }
}

/// How the kernels of one context can reach the memory at an address.
pub(crate) enum KernelAccess {
    /// Pageable memory, a wild pointer, or a graph's memory before the graph has run.
    Unknown,
    /// Memory of another device or context, to which this context has no access.
    Denied,
    /// Kernels find the memory at `address`. `room` is the number of bytes up to the end of the
    /// allocation or mapping, or 0 if that is not known.
    Mapped { address: usize, room: usize, is_host: bool },
}

impl KernelAccess {
    /// Asks the driver how the entered context's kernels can reach `address`.
    #[inline]
    pub fn of(entered: &EnteredContext, address: usize) -> Result<Self> {
        let (mut mapping_start, mut mapping_size) = (0_usize, 0_usize);
        let (mut memory_type, mut mapped, mut start, mut size): (c_uint, usize, usize, usize) =
            Default::default();
        let queries = [
            (Attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE, out(&mut memory_type)),
            (Attribute::CU_POINTER_ATTRIBUTE_DEVICE_POINTER, out(&mut mapped)),
            (Attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, out(&mut start)),
            (Attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE, out(&mut size)),
            (Attribute::CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, out(&mut mapping_start)),
            (Attribute::CU_POINTER_ATTRIBUTE_MAPPING_SIZE, out(&mut mapping_size)),
        ];
        // SAFETY: each output has its attribute's type.
        let is_known = unsafe { query_attributes(entered.context.driver, queries, address) }?;
        let is_host = memory_type == CUmemorytype::CU_MEMORYTYPE_HOST as c_uint;
        let mapping = range_around(address, mapping_start, mapping_size);
        let room = mapped_part(&range_around(address, start, size), mapping).end - address;
        Ok(match mapped {
            _ if !is_known || memory_type == 0 => Self::Unknown,
            0 => Self::Denied,
            address => Self::Mapped { address, room, is_host },
        })
    }
}

fn out<T>(value: &mut T) -> *mut c_void {
    ptr::from_mut(value).cast()
}

/// Fills the outputs with a pointer's attributes. Returns false if CUDA has no memory there.
///
/// # Safety
/// Each output has its attribute's type.
#[inline]
unsafe fn query_attributes<const N: usize>(
    driver: &Driver,
    queries: [(Attribute, *mut c_void); N],
    address: usize,
) -> Result<bool> {
    let (names, values) = (queries.map(|query| query.0), queries.map(|query| query.1));
    // SAFETY: the caller's promise.
    match unsafe { driver.pointer_attributes(names, values, address as u64) } {
        code if means_no_cuda_memory(code) => Ok(false),
        code => driver.check("cuPointerGetAttributes", code).map(|()| true),
    }
}

/// Returns the range, or an empty one if it does not hold `address`: for a pool's pinned memory,
/// the driver gives a size and no start.
fn range_around(address: usize, start: usize, size: usize) -> Range<usize> {
    if start == 0 || !(start..start + size).contains(&address) {
        address..address
    } else {
        start..start + size
    }
}

/// Intersects an allocation with a mapping. An unknown, empty mapping means the whole allocation.
fn mapped_part(allocation: &Range<usize>, mapping: Range<usize>) -> Range<usize> {
    match mapping.is_empty() {
        true => allocation.clone(),
        false => allocation.start.max(mapping.start)..allocation.end.min(mapping.end),
    }
}

/// Returns the error for an address that should have been device memory.
pub(super) fn not_device_memory(address: usize) -> Error {
    Error::invalid(format!("{address:#x} is not device memory"))
}

/// Pins host memory for all contexts, for as long as the entered one lives.
///
/// # Safety
/// The range stays mapped until [`unpin`] has succeeded.
pub(crate) unsafe fn pin(entered: &EnteredContext, address: usize, size: usize) -> Result<()> {
    let driver = entered.context.driver;
    let flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
    // SAFETY: the caller's promise.
    unsafe { driver.cuMemHostRegister_v2(address as _, size, flags) }
}

/// As [`pin`], for memory that may only be read.
///
/// # Safety
/// As for [`pin`].
pub(crate) unsafe fn pin_read_only(
    entered: &EnteredContext,
    address: usize,
    size: usize,
) -> Result<()> {
    let flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_READ_ONLY;
    // SAFETY: the caller's promise.
    unsafe { entered.context.driver.cuMemHostRegister_v2(address as _, size, flags) }
}

/// Returns the address of pinned memory for the entered context's kernels, if they can reach it.
pub(crate) fn device_address(entered: &EnteredContext, pinned: usize) -> Option<usize> {
    let driver = entered.context.driver;
    // SAFETY: the call only writes its output.
    let mapped =
        output(0, |out| unsafe { driver.cuMemHostGetDevicePointer_v2(out, pinned as _, 0) });
    mapped.ok().map(|address| address as usize)
}

/// Returns whether `address` is in pinned host memory.
pub(crate) fn is_pinned(address: usize) -> bool {
    Location::of(address, 0).is_ok_and(|location| location.kind == MemoryKind::Pinned)
}

/// Undoes [`pin`], unless the end of the context has done so. Waits for every running kernel.
///
/// # Safety
/// No copy is using the memory.
pub(crate) unsafe fn unpin(address: usize) -> Result<()> {
    let attempt = || {
        let Some(context) = Location::of(address, 0)?.owner() else { return Ok(()) };
        let _entered = context.enter()?;
        // SAFETY: the caller's promise.
        unsafe { context.driver.cuMemHostUnregister(address as _) }
    };
    // Try twice, since memory that stays pinned can never be freed.
    attempt().or_else(|_| attempt())
}
