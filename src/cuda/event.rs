//! Events, by their raw handles.

use std::ffi::c_uint;
use std::ptr;

use cudarc::driver::sys::{CUevent, CUevent_flags, CUresult};

use super::context::{CudaContext, EnteredContext, RelaxedCapture};
use super::driver::{Driver, as_invalid_argument, is_ready};
use super::stream::Stream;
use crate::dylib::output;
use crate::error::Result;

/// A CUevent that the application owns.
#[derive(Clone, Copy)]
pub struct Event {
    driver: &'static Driver,
    handle: CUevent,
}

impl Event {
    /// Creates an event, and returns its handle. With `sleeps`, a waiting thread does not spin.
    pub fn create(context: CudaContext, is_timed: bool, sleeps: bool) -> Result<usize> {
        let flag = |is_set: bool, flag: CUevent_flags| if is_set { flag as c_uint } else { 0 };
        let flags = flag(!is_timed, CUevent_flags::CU_EVENT_DISABLE_TIMING)
            | flag(sleeps, CUevent_flags::CU_EVENT_BLOCKING_SYNC);
        let _entered = context.enter()?;
        // SAFETY: a context is current.
        let create = |out| unsafe { context.driver.cuEventCreate(out, flags) };
        output(ptr::null_mut(), create).map(|event| event as usize)
    }

    /// Destroys an event.
    ///
    /// # Safety
    /// `handle` is an event of the entered context, and is not used again.
    pub unsafe fn destroy(entered: &EnteredContext, handle: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { entered.context.driver.cuEventDestroy_v2(handle as CUevent) }
    }

    /// Wraps the application's handle.
    ///
    /// # Safety
    /// `handle` is an event for as long as the result is used.
    pub unsafe fn named(handle: usize) -> Result<Self> {
        Ok(Self { driver: Driver::required()?, handle: handle as CUevent })
    }

    /// Records the event on the stream.
    pub fn record(self, stream: &Stream) -> Result<()> {
        // SAFETY: both handles are valid, as `named` and `Stream` require.
        unsafe { self.driver.cuEventRecord(self.handle, stream.handle) }.map_err(|error| {
            as_invalid_argument(
                error,
                CUresult::CUDA_ERROR_INVALID_HANDLE,
                "use a stream of the event's device",
            )
        })
    }

    /// Makes later work on the stream wait for the event.
    pub fn wait_on(self, stream: &Stream) -> Result<()> {
        // SAFETY: both handles are valid, as `named` and `Stream` require.
        unsafe { self.driver.cuStreamWaitEvent(stream.handle, self.handle, 0) }
    }

    /// Returns whether the recorded work has ended.
    pub fn is_complete(self) -> Result<bool> {
        let _relaxed = RelaxedCapture::begin(self.driver)?;
        // SAFETY: the event is live.
        is_ready(unsafe { self.driver.cuEventQuery(self.handle) })
    }

    /// Waits for the recorded work.
    pub fn synchronize(self) -> Result<()> {
        let _relaxed = RelaxedCapture::begin(self.driver)?;
        // SAFETY: the event is live.
        unsafe { self.driver.cuEventSynchronize(self.handle) }
    }

    /// Returns the seconds from this event to `end`, or `None` until both have completed.
    pub fn seconds_until(self, end: Self) -> Result<Option<f64>> {
        let (_relaxed, mut milliseconds) = (RelaxedCapture::begin(self.driver)?, 0.0);
        // SAFETY: both handles are valid, as `named` and `Stream` require.
        let outcome =
            unsafe { self.driver.cuEventElapsedTime(&mut milliseconds, self.handle, end.handle) };
        let is_known = is_ready(outcome).map_err(|error| {
            let remedy = "both events must keep time, be of one device, and have been recorded";
            as_invalid_argument(error, CUresult::CUDA_ERROR_INVALID_HANDLE, remedy)
        })?;
        Ok(is_known.then(|| f64::from(milliseconds) / 1e3))
    }
}
