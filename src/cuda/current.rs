//! Which device a call means, when it names no device.
//!
//! A thread with a CUDA context means that context's device. For other threads the CUDA runtime
//! would take device 0, and so every rank's helper threads would start a context there. Here, such
//! threads use the process's device instead.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use super::context::CudaContext;
use super::device::Device;
use super::user_stream::StreamOwner;
use crate::error::Result;

const NONE: i32 = -1;

/// The process's device: the one that was selected last, or else the one that was used first.
static OF_PROCESS: AtomicI32 = AtomicI32::new(NONE);

/// Does what `cudaSetDevice` does, and also makes the device the process's.
pub(crate) fn select(ordinal: i32) -> Result<()> {
    let context = Device::at(ordinal)?.primary_context()?;
    // SAFETY: a primary context is never released.
    unsafe { context.driver.cuCtxSetCurrent(context.handle) }?;
    OF_PROCESS.store(ordinal, Relaxed);
    Ok(())
}

/// Makes the context's device the process's, unless the process has one. Returns `context`.
#[inline]
pub(crate) fn note_use(context: CudaContext) -> Result<CudaContext> {
    if OF_PROCESS.load(Relaxed) == NONE {
        let _ = OF_PROCESS.compare_exchange(NONE, context.device()?, Relaxed, Relaxed);
    }
    Ok(context)
}

/// Returns the primary context of the process's device, or `None` if no device has been used.
pub(crate) fn of_process() -> Result<Option<CudaContext>> {
    match OF_PROCESS.load(Relaxed) {
        NONE => Ok(None),
        ordinal => Device::at(ordinal)?.primary_context().map(Some),
    }
}

fn of_thread() -> Result<Option<CudaContext>> {
    // SAFETY: 0 stands for the default stream.
    Ok(match unsafe { StreamOwner::of(0) }? {
        StreamOwner::Context(context) => Some(context),
        StreamOwner::NoContext | StreamOwner::NoCuda => None,
    })
}

/// Returns the thread's context, or else the process's. Does not start CUDA.
pub(crate) fn if_started() -> Result<Option<CudaContext>> {
    of_thread()?.map_or_else(of_process, |context| Ok(Some(context)))
}

/// Returns the named device, or the current one. Starts no context.
pub(crate) fn device(named: Option<i32>) -> Result<Device> {
    match named {
        Some(ordinal) => Device::at(ordinal),
        None => {
            of_thread()?.map_or_else(|| Device::at(OF_PROCESS.load(Relaxed).max(0)), Device::of)
        }
    }
}

/// Returns a context of the named or current device, without making that device the process's.
pub(crate) fn context_for_query(named: Option<i32>) -> Result<CudaContext> {
    match named.map_or_else(of_thread, |_| Ok(None))? {
        Some(context) => Ok(context),
        None => device(named)?.primary_context(),
    }
}

/// Returns the context in which to create something on the named or current device.
pub(crate) fn context(named: Option<i32>) -> Result<CudaContext> {
    context_for_query(named).and_then(note_use)
}
