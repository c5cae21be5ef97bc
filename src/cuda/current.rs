//! Which device a call means, when it names none.
//!
//! A thread with a context means that one. For the others the runtime would take device 0, and so
//! every rank's helper threads would start a context there. Here they follow the process instead.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use super::context::CudaContext;
use super::device::Device;
use super::user_stream::StreamOwner;
use crate::error::Result;

const NONE: i32 = -1;

/// The device that was selected last, or else the one that was used first.
static OF_PROCESS: AtomicI32 = AtomicI32::new(NONE);

/// As `cudaSetDevice`, and for the threads that have no context too.
pub fn select(ordinal: i32) -> Result<()> {
    let context = Device::at(ordinal)?.primary_context()?;
    // SAFETY: a primary context is never released.
    unsafe { context.driver.cuCtxSetCurrent(context.handle) }?;
    OF_PROCESS.store(ordinal, Relaxed);
    Ok(())
}

/// Makes its device the process's, unless there is one.
#[inline]
pub fn note_use(context: CudaContext) -> Result<CudaContext> {
    if OF_PROCESS.load(Relaxed) == NONE {
        let _ = OF_PROCESS.compare_exchange(NONE, context.device()?, Relaxed, Relaxed);
    }
    Ok(context)
}

/// The primary context of the process's device, if it has one yet.
pub fn of_process() -> Result<Option<CudaContext>> {
    match OF_PROCESS.load(Relaxed) {
        NONE => Ok(None),
        ordinal => Device::at(ordinal)?.primary_context().map(Some),
    }
}

fn of_thread() -> Result<Option<CudaContext>> {
    // SAFETY: 0 stands for the default stream.
    Ok(match unsafe { StreamOwner::of(0) }? {
        StreamOwner::Context(context) => Some(context),
        StreamOwner::Unknown | StreamOwner::Nobody => None,
    })
}

/// The named device, or the current one. This starts no context.
pub fn device(named: Option<i32>) -> Result<Device> {
    match named {
        Some(ordinal) => Device::at(ordinal),
        None => {
            of_thread()?.map_or_else(|| Device::at(OF_PROCESS.load(Relaxed).max(0)), Device::of)
        }
    }
}

/// The context in which to ask about the named device, or the current one.
pub fn context_to_ask(named: Option<i32>) -> Result<CudaContext> {
    match named.map_or_else(of_thread, |_| Ok(None))? {
        Some(context) => Ok(context),
        None => device(named)?.primary_context(),
    }
}

/// The context in which to make something on the named device, or the current one.
pub fn context(named: Option<i32>) -> Result<CudaContext> {
    context_to_ask(named).and_then(note_use)
}
