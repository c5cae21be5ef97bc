//! GPUs whose kernels can reach pageable memory, so that its transfers must follow them.
//!
//! A GPU that shares the CPU's page tables, as Grace Hopper's does, is expected to use such memory.
//! Many other GPUs can fault its pages in (HMM), but few programs let them. There, host I/O would
//! wait for kernels in vain, so it does only once a launch has been given pageable memory.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS as CAN_ACCESS,
    CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES as SHARES_PAGE_TABLES,
};

use super::context::CudaContext;
use super::current;
use super::device::Device;
use crate::error::Result;

const UNKNOWN: u8 = 0;
const UNUSED: u8 = 1;
const USED: u8 = 2;

/// Whether this process's kernels may be using pageable memory. It only grows.
static STATE: AtomicU8 = AtomicU8::new(UNKNOWN);

/// Returns whether the context's kernels can take pageable memory, and if so expects that they do.
pub(crate) fn offer_to_kernels(context: CudaContext) -> Result<bool> {
    let can_access = Device::of(context)?.get(CAN_ACCESS)? != 0;
    STATE.fetch_max(if can_access { USED } else { UNKNOWN }, Relaxed);
    Ok(can_access)
}

/// Returns the current context if its kernels may be using pageable memory. Does not start CUDA.
#[inline]
pub(super) fn context_of_kernels() -> Option<CudaContext> {
    let known = STATE.load(Relaxed);
    if known == UNUSED {
        return None;
    }
    // Host I/O goes on without a working context.
    let context = current::if_started().ok()??;
    let shares = || Device::of(context).and_then(|device| device.get(SHARES_PAGE_TABLES)).ok();
    let state = if known == USED || shares()? != 0 { USED } else { UNUSED };
    (STATE.fetch_max(state, Relaxed).max(state) == USED).then_some(context)
}
