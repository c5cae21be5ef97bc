//! What a pointer points to, and allocating, pinning and copying memory.

use std::ffi::{c_int, c_uint, c_void};
use std::ops::Range;
use std::ptr;

use cudarc::driver::sys::{
    CU_MEMHOSTREGISTER_DEVICEMAP, CU_MEMHOSTREGISTER_PORTABLE, CUcontext, CUmemorytype,
    CUpointer_attribute as Attribute, CUresult,
};

use super::context::{CudaContext, Entered};
use super::driver::Driver;
use super::loader::output;
use super::user_stream::UserStream;
use crate::error::{Error, Native, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Pageable,
    Pinned,
    Device,
    Managed,
}

impl MemoryKind {
    /// Whether system calls should keep away from it.
    pub fn is_on_device(self) -> bool {
        matches!(self, Self::Device | Self::Managed)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Location {
    pub kind: MemoryKind,
    /// The context whose work may be using the memory; none for pageable memory.
    pub context: Option<CudaContext>,
}

impl Location {
    pub const PAGEABLE: Self = Self { kind: MemoryKind::Pageable, context: None };

    /// Recognises the memory at `address`, and refuses a size that leaves its device allocation.
    pub fn of(address: usize, size: usize) -> Result<Self> {
        Locator::default().find(address, size)
    }

    /// Refuses a `lowest` address that lies before the device allocation of `address`.
    pub fn check_reach(address: usize, lowest: usize) -> Result<()> {
        let (range, location) = Locator::ask(address)?;
        if location.kind.is_on_device() && lowest < range.start {
            let (room, reach) = (address - range.start, address - lowest);
            return Err(Error::invalid(format!(
                "the device allocation starts {room} bytes before {address:#x}, too late to go back by {reach}"
            )));
        }
        Ok(())
    }

    pub fn device_context(&self) -> Option<CudaContext> {
        self.context.filter(|_| self.kind.is_on_device())
    }
}

/// Recognises many pointers, and asks the driver once for a run of them in one allocation.
#[derive(Default)]
pub struct Locator {
    last: Option<(Range<usize>, Location)>,
}

impl Locator {
    /// As [`Location::of`].
    #[inline(always)]
    pub fn find(&mut self, address: usize, size: usize) -> Result<Location> {
        self.last.take_if(|(range, _)| !range.contains(&address));
        let (range, location) = match &self.last {
            Some(last) => last,
            None => self.last.insert(Self::ask(address)?),
        };
        let room = range.end.saturating_sub(address);
        if location.kind.is_on_device() && size > room {
            return Err(Error::invalid(format!(
                "the device allocation ends {room} bytes after {address:#x}, too soon for {size} bytes"
            )));
        }
        Ok(*location)
    }

    fn ask(address: usize) -> Result<(Range<usize>, Location)> {
        let Ok(driver) = Driver::loaded() else { return Ok((0..usize::MAX, Location::PAGEABLE)) };
        let Some(found) = Allocation::at(driver, address)? else {
            return Ok((0..0, Location::PAGEABLE));
        };
        let context = match found.context.is_null() {
            true => CudaContext::for_ordinal(driver, found.ordinal.max(0))?,
            false => CudaContext::from_handle(driver, found.context)?,
        };
        Ok((found.range, Location { kind: found.kind, context: Some(context) }))
    }
}

/// What the driver knows about the memory around an address.
struct Allocation {
    kind: MemoryKind,
    context: CUcontext,
    ordinal: c_int,
    range: Range<usize>,
}

impl Allocation {
    fn at(driver: &Driver, address: usize) -> Result<Option<Self>> {
        fn out<T>(value: &mut T) -> *mut c_void {
            ptr::from_mut(value).cast()
        }
        let (mut memory_type, mut managed, mut ordinal): (c_uint, c_uint, c_int) = (0, 0, 0);
        let (mut context, mut start, mut size) = (ptr::null_mut(), 0_usize, 0_usize);
        let queries = [
            (Attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE, out(&mut memory_type)),
            (Attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED, out(&mut managed)),
            (Attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, out(&mut ordinal)),
            (Attribute::CU_POINTER_ATTRIBUTE_CONTEXT, out(&mut context)),
            (Attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, out(&mut start)),
            (Attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE, out(&mut size)),
        ];
        let (names, values) = (queries.map(|query| query.0), queries.map(|query| query.1));
        // SAFETY: each output has its attribute's type.
        let code = unsafe { driver.pointer_attributes(names, values, address as u64) };
        if means_no_cuda_memory(code) {
            return Ok(None);
        }
        driver.check("cuPointerGetAttributes", code)?;
        let kind = match memory_type {
            0 => return Ok(None),
            _ if managed != 0 => MemoryKind::Managed,
            host if host == CUmemorytype::CU_MEMORYTYPE_HOST as c_uint => MemoryKind::Pinned,
            _ => MemoryKind::Device,
        };
        Ok(Some(Self { kind, context, ordinal, range: start..start + size }))
    }
}

/// CUDA is not running in this process, or does not know the pointer.
fn means_no_cuda_memory(code: c_int) -> bool {
    use CUresult::*;
    [
        CUDA_ERROR_NOT_INITIALIZED,
        CUDA_ERROR_DEINITIALIZED,
        CUDA_ERROR_STUB_LIBRARY,
        CUDA_ERROR_NO_DEVICE,
        CUDA_ERROR_INVALID_VALUE,
        CUDA_ERROR_SYSTEM_NOT_READY,
        CUDA_ERROR_SYSTEM_DRIVER_MISMATCH,
        CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE,
    ]
    .iter()
    .any(|&known| known as c_int == code)
}

pub(super) fn means_no_cuda(error: &Error) -> bool {
    matches!(error.native, Native::Cuda(code) if means_no_cuda_memory(code))
}

pub(super) fn not_device_memory(address: usize) -> Error {
    Error::invalid(format!("{address:#x} is not device memory"))
}

/// Allocates memory in the primary context of the device with this ordinal.
pub fn allocate(ordinal: i32, size: usize) -> Result<usize> {
    let driver = Driver::initialised()?;
    let _entered =
        CudaContext::primary(driver, super::device::by_ordinal(driver, ordinal)?)?.enter()?;
    // SAFETY: a context is current.
    output(0, |out| unsafe { driver.cuMemAlloc_v2(out, size.max(1)) }).map(|at| at as usize)
}

/// # Safety
/// `address` came from [`allocate`], and is no longer in use.
pub unsafe fn free(address: usize) -> Result<()> {
    let context = Location::of(address, 0)?.device_context();
    let entered = context.ok_or_else(|| not_device_memory(address))?.enter()?;
    // SAFETY: the caller's promise.
    unsafe { entered.context.driver.cuMemFree_v2(address as u64) }
}

/// Copies between any two kinds of memory, after earlier work on the default stream.
///
/// # Safety
/// Both ranges are valid, and they do not overlap.
pub unsafe fn copy(to: usize, from: usize, size: usize) -> Result<()> {
    let (target, source) = (Location::of(to, size)?, Location::of(from, size)?);
    if let (Some(_), Some(other)) = (target.context, source.context) {
        UserStream::legacy(&other.enter()?)?.synchronize()?;
    }
    let Some(context) = target.context.or(source.context) else {
        // SAFETY: both ranges are valid host memory.
        unsafe { ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, size) };
        return Ok(());
    };
    let entered = context.enter()?;
    let stream = UserStream::legacy(&entered)?;
    // SAFETY: the caller's promise, which holds until the wait below.
    unsafe { context.driver.cuMemcpyAsync(to as u64, from as u64, size, stream.handle) }?;
    stream.synchronize()
}

/// Pins host memory for all contexts, for as long as the entered one lives.
///
/// # Safety
/// The range stays mapped until [`unpin`] has succeeded.
pub unsafe fn pin(entered: &Entered, address: usize, size: usize) -> Result<()> {
    let driver = entered.context.driver;
    let flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
    // SAFETY: the caller's promise.
    unsafe { driver.cuMemHostRegister_v2(address as _, size, flags) }
}

/// Where kernels of the entered context find pinned memory, if they can.
pub fn device_address(entered: &Entered, pinned: usize) -> Option<usize> {
    let driver = entered.context.driver;
    // SAFETY: the call only writes its output.
    let mapped =
        output(0, |out| unsafe { driver.cuMemHostGetDevicePointer_v2(out, pinned as _, 0) });
    mapped.ok().map(|address| address as usize)
}

pub fn is_pinned(address: usize) -> bool {
    Location::of(address, 0).is_ok_and(|location| location.kind == MemoryKind::Pinned)
}

/// Undoes [`pin`], unless the end of its context has. This waits for every running kernel.
///
/// # Safety
/// No copy is using the memory.
pub unsafe fn unpin(address: usize) -> Result<()> {
    let Some(context) = Location::of(address, 0)?.context else { return Ok(()) };
    let _entered = context.enter()?;
    // SAFETY: the caller's promise.
    unsafe { context.driver.cuMemHostUnregister(address as _) }
}
