//! The driver's ways to allocate memory: plain, stream-ordered, and from a pool.

use std::ffi::c_uint;
use std::ptr;

use cudarc::driver::sys::{
    CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE, CUmemAccess_flags, CUmemAccessDesc,
    CUmemAllocationHandleType, CUmemAllocationType, CUmemAttach_flags, CUmemLocation,
    CUmemLocationType, CUmemPool_attribute as PoolAttribute, CUmemPoolProps, CUmemoryPool,
    CUresult,
};

use super::context::{CudaContext, EnteredContext, RelaxedCapture};
use super::device::{Attribute, Device};
use super::driver::{as_invalid_argument, is_code};
use super::memory::{MemoryKind, device_address};
use super::stream::Stream;
use crate::dylib::output;
use crate::error::{Error, Kind, Result};

/// Allocates device, managed or pinned memory. `size` must not be 0.
pub fn allocate(entered: &EnteredContext, kind: MemoryKind, size: usize) -> Result<usize> {
    const PINNED: c_uint = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
    const MANAGED: c_uint = CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as c_uint;
    let driver = entered.context.driver;
    // SAFETY: a context is current.
    let allocate = |out| unsafe {
        match kind {
            MemoryKind::Managed => driver.cuMemAllocManaged(out, size, MANAGED),
            MemoryKind::Device => driver.cuMemAlloc_v2(out, size),
            MemoryKind::Pinned | MemoryKind::Pageable => driver.cuMemHostAlloc(out, size, PINNED),
        }
    };
    output(0, allocate).map(|address| address as usize)
}

/// Allocates pinned memory, and returns its addresses on the host and on the device.
pub(crate) fn allocate_mapped(entered: &EnteredContext, size: usize) -> Result<(usize, usize)> {
    let on_host = allocate(entered, MemoryKind::Pinned, size)?;
    Ok((on_host, device_address(entered, on_host).unwrap_or(on_host)))
}

/// Frees an allocation. Unless the memory is a pool's, this waits for every running kernel.
///
/// # Safety
/// `address` is an allocation of this kind, and is not used again.
pub(crate) unsafe fn free(
    entered: &EnteredContext,
    kind: MemoryKind,
    address: usize,
) -> Result<()> {
    let driver = entered.context.driver;
    // SAFETY: the caller's promise.
    unsafe {
        match kind.is_on_device() {
            true => driver.cuMemFree_v2(address as u64),
            false => driver.cuMemFreeHost(address as u64),
        }
    }
}

/// Allocates in stream order from the device's pool. Returns `None` if the device has no pools.
pub(crate) fn allocate_async(stream: &Stream, size: usize) -> Result<Option<usize>> {
    // SAFETY: the stream is live.
    match output(0, |out| unsafe { stream.driver.cuMemAllocAsync(out, size, stream.handle) }) {
        Err(error) if is_code(&error, CUresult::CUDA_ERROR_NOT_SUPPORTED) => Ok(None),
        outcome => outcome.map(|address| Some(address as usize)),
    }
}

/// Frees a pool's memory in stream order.
///
/// # Safety
/// `address` came from a pool, and no work after this on the stream uses it.
pub(crate) unsafe fn free_async(stream: &Stream, address: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { stream.driver.cuMemFreeAsync(address as u64, stream.handle) }.map_err(|error| {
        let remedy = "a graph can free only memory that a graph has allocated";
        as_invalid_argument(error, CUresult::CUDA_ERROR_INVALID_VALUE, remedy)
    })
}

/// A CUmemoryPool. The pool keeps freed memory until it is trimmed or given a release threshold.
pub(crate) struct DriverPool {
    context: CudaContext,
    handle: CUmemoryPool,
}

// SAFETY: any thread may use a pool.
unsafe impl Send for DriverPool {}
// SAFETY: as above.
unsafe impl Sync for DriverPool {}

impl DriverPool {
    /// Creates a pool for the context's device. Pinned memory lies on that device's NUMA node if
    /// possible, and the device can reach it.
    pub fn new(context: CudaContext, is_pinned: bool) -> Result<Self> {
        use CUmemLocationType::*;
        let (device, _entered) = (Device::of(context)?, context.enter()?);
        let of_device = CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, id: device.ordinal };
        let pool = if is_pinned {
            let id = device.get(Attribute::CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID).unwrap_or(0).max(0);
            // A job may be barred from that node.
            Self::at(context, CUmemLocation { type_: CU_MEM_LOCATION_TYPE_HOST_NUMA, id }).or_else(
                |_| Self::at(context, CUmemLocation { type_: CU_MEM_LOCATION_TYPE_HOST, id: 0 }),
            )
        } else {
            Self::at(context, of_device)
        };
        let pool = pool.map_err(|error| explain_missing_pools(error, is_pinned))?;
        if is_pinned {
            let flags = CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
            let access = CUmemAccessDesc { location: of_device, flags };
            // SAFETY: the pool is live.
            unsafe { context.driver.cuMemPoolSetAccess(pool.handle, &access, 1) }?;
        }
        pool.set_release_threshold(usize::MAX).map(|()| pool)
    }

    fn at(context: CudaContext, location: CUmemLocation) -> Result<Self> {
        let properties = CUmemPoolProps {
            allocType: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            handleTypes: CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location,
            // SAFETY: zero is valid for each enum in the struct.
            ..unsafe { std::mem::zeroed() }
        };
        // SAFETY: the call only writes its output.
        let create = |out| unsafe { context.driver.cuMemPoolCreate(out, &properties) };
        output(ptr::null_mut(), create).map(|handle| Self { context, handle })
    }

    /// Returns the CUmemoryPool.
    pub fn handle(&self) -> usize {
        self.handle as usize
    }

    /// Allocates from the pool in stream order.
    pub fn allocate(&self, stream: &Stream, size: usize) -> Result<usize> {
        let driver = self.context.driver;
        // SAFETY: the pool and the stream are live.
        let allocate =
            |out| unsafe { driver.cuMemAllocFromPoolAsync(out, size, self.handle, stream.handle) };
        output(0, allocate).map(|address| address as usize)
    }

    /// Returns memory to the pool, without a wait for any kernel.
    ///
    /// # Safety
    /// `address` came from this pool, and no work uses it any more.
    pub unsafe fn free(&self, address: usize) -> Result<()> {
        let _relaxed = RelaxedCapture::begin(self.context.driver)?;
        // SAFETY: the caller's promise.
        unsafe { self.context.driver.cuMemFree_v2(address as u64) }
    }

    /// Returns the bytes that the pool holds, in use or not.
    pub fn reserved(&self) -> Result<usize> {
        let name = PoolAttribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT;
        // SAFETY: the attribute has 64 bits.
        let get =
            |out| unsafe { self.context.driver.cuMemPoolGetAttribute(self.handle, name, out) };
        output(0, get).map(|bytes| bytes as usize)
    }

    /// Makes each later wait for a stream release the unused memory beyond `bytes`.
    pub fn set_release_threshold(&self, bytes: usize) -> Result<()> {
        // The driver reserves in these steps. With a smaller threshold, each wait would release
        // what the next allocation needs.
        const STEP: usize = 32 << 20;
        let bytes = bytes.checked_next_multiple_of(STEP).unwrap_or(usize::MAX);
        let name = PoolAttribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        // SAFETY: the attribute has 64 bits.
        unsafe { self.context.driver.cuMemPoolSetAttribute(self.handle, name, &(bytes as u64)) }
    }

    /// Releases unused memory, down to a total of `keep` bytes.
    pub fn trim(&self, keep: usize) -> Result<()> {
        let _relaxed = RelaxedCapture::begin(self.context.driver)?;
        // SAFETY: the pool is live.
        unsafe { self.context.driver.cuMemPoolTrimTo(self.handle, keep) }
    }
}

impl Drop for DriverPool {
    fn drop(&mut self) {
        // Not `clean_up`: a pool outlives a device reset.
        let _relaxed = RelaxedCapture::begin(self.context.driver);
        // SAFETY: the driver defers this until the pool's memory has been freed.
        let _ = unsafe { self.context.driver.cuMemPoolDestroy(self.handle) };
    }
}

fn explain_missing_pools(error: Error, is_pinned: bool) -> Error {
    let refusals = [CUresult::CUDA_ERROR_NOT_SUPPORTED, CUresult::CUDA_ERROR_INVALID_VALUE];
    if !refusals.into_iter().any(|code| is_code(&error, code)) {
        return error;
    }
    error.with_kind(Kind::Unavailable).with_remedy(match is_pinned {
        true => "a pool of pinned memory needs a driver for CUDA 12.2 or later that supports it",
        false => "this device has no memory pools",
    })
}
