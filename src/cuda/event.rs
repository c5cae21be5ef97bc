//! Events, by their raw handles.

use std::ffi::c_uint;
use std::ptr;

use cudarc::driver::sys::{CUevent, CUevent_flags, CUresult};

use super::context::{CudaContext, EnteredContext, Relaxed};
use super::driver::{Driver, blame, is_ready};
use super::stream::Stream;
use crate::dylib::output;
use crate::error::Result;

#[derive(Clone, Copy)]
pub struct Event {
    driver: &'static Driver,
    handle: CUevent,
}

impl Event {
    pub fn create(context: CudaContext, is_timed: bool, sleeps: bool) -> Result<usize> {
        let flag = |is_set: bool, flag: CUevent_flags| if is_set { flag as c_uint } else { 0 };
        let flags = flag(!is_timed, CUevent_flags::CU_EVENT_DISABLE_TIMING)
            | flag(sleeps, CUevent_flags::CU_EVENT_BLOCKING_SYNC);
        let _entered = context.enter()?;
        // SAFETY: a context is current.
        let create = |out| unsafe { context.driver.cuEventCreate(out, flags) };
        output(ptr::null_mut(), create).map(|event| event as usize)
    }

    /// # Safety
    /// `handle` is an event of the entered context, and is not used again.
    pub unsafe fn destroy(entered: &EnteredContext, handle: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { entered.context.driver.cuEventDestroy_v2(handle as CUevent) }
    }

    /// # Safety
    /// `handle` is an event for as long as the result is used.
    pub unsafe fn named(handle: usize) -> Result<Self> {
        Ok(Self {
            driver: Driver::loaded().map_err(std::borrow::Cow::into_owned)?,
            handle: handle as CUevent,
        })
    }

    pub fn record(self, stream: &Stream) -> Result<()> {
        // SAFETY: both are live.
        unsafe { self.driver.cuEventRecord(self.handle, stream.handle) }.map_err(|error| {
            blame(error, CUresult::CUDA_ERROR_INVALID_HANDLE, "use a stream of the event's device")
        })
    }

    /// Makes later work on the stream wait for it.
    pub fn hold(self, stream: &Stream) -> Result<()> {
        // SAFETY: both are live.
        unsafe { self.driver.cuStreamWaitEvent(stream.handle, self.handle, 0) }
    }

    pub fn has_happened(self) -> Result<bool> {
        let _relaxed = Relaxed::begin(self.driver)?;
        // SAFETY: the event is live.
        is_ready(unsafe { self.driver.cuEventQuery(self.handle) })
    }

    pub fn synchronize(self) -> Result<()> {
        let _relaxed = Relaxed::begin(self.driver)?;
        // SAFETY: the event is live.
        unsafe { self.driver.cuEventSynchronize(self.handle) }
    }

    /// `None` until both have happened.
    pub fn seconds_until(self, end: Self) -> Result<Option<f64>> {
        let (_relaxed, mut milliseconds) = (Relaxed::begin(self.driver)?, 0.0);
        // SAFETY: both are live.
        let outcome =
            unsafe { self.driver.cuEventElapsedTime(&mut milliseconds, self.handle, end.handle) };
        let is_known = is_ready(outcome).map_err(|error| {
            let remedy = "both events must keep time, be of one device, and have been recorded";
            blame(error, CUresult::CUDA_ERROR_INVALID_HANDLE, remedy)
        })?;
        Ok(is_known.then(|| f64::from(milliseconds) / 1e3))
    }
}
