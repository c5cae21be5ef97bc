//! CUDA contexts, and entering one without disturbing the caller's.

use std::collections::HashMap;
use std::ffi::c_uint;
use std::marker::PhantomData;
use std::ptr;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{CUcontext, CUdevice, CUstreamCaptureMode};
use once_cell::sync::OnceCell;

use super::driver::Driver;
use crate::dylib::output;
use crate::error::{Error, Kind, Result};
use crate::process::PerProcess;
use crate::sync::lock;

/// A CUDA context. Holding one does not keep the context alive.
#[derive(Clone, Copy)]
pub struct CudaContext {
    pub(super) driver: &'static Driver,
    pub(super) handle: CUcontext,
    /// The driver's id. Unlike the handle, an id is not reused after a device reset.
    pub(super) id: u64,
}

// SAFETY: any thread may use a context.
unsafe impl Send for CudaContext {}
// SAFETY: as above.
unsafe impl Sync for CudaContext {}

/// The primary contexts that this process has retained.
static RETAINED: PerProcess<Mutex<HashMap<CUdevice, CudaContext>>> = PerProcess::new();

impl PartialEq for CudaContext {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl CudaContext {
    /// Wraps a handle from the driver. Fails if the context no longer exists.
    pub(super) fn from_handle(driver: &'static Driver, handle: CUcontext) -> Result<Self> {
        // SAFETY: the driver gave out `handle`.
        let id = output(0, |id| unsafe { driver.cuCtxGetId(handle, id) })?;
        Ok(Self { driver, handle, id })
    }

    /// Returns the device's primary context, which is never released.
    pub(super) fn primary(driver: &'static Driver, device: CUdevice) -> Result<Self> {
        let mut retained = RETAINED.lock();
        // After a device reset, the handle has no id until it is retained again.
        let known = retained.get(&device).map(|context| Self::from_handle(driver, context.handle));
        if let Some(Ok(context)) = known {
            return Ok(context);
        }
        // SAFETY: the driver checks the device.
        let handle =
            output(ptr::null_mut(), |out| unsafe { driver.cuDevicePrimaryCtxRetain(out, device) })?;
        let context = Self::from_handle(driver, handle)?;
        retained.insert(device, context);
        Ok(context)
    }

    /// Wraps the thread's current context. A primary context stays current after a device reset,
    /// and is then retained again.
    #[inline]
    pub(super) fn of_thread(driver: &'static Driver, handle: CUcontext) -> Result<Self> {
        Self::from_handle(driver, handle).or_else(|error| {
            let retained =
                RETAINED.get().map(|retained| lock(retained).clone()).unwrap_or_default();
            match retained.into_iter().find(|(_, context)| context.handle == handle) {
                Some((device, _)) => Self::primary(driver, device),
                None => Err(error.with_remedy("after a device reset, call kvikio_device_select")),
            }
        })
    }

    /// Returns a context for memory that has only a device, such as a pool's: the thread's context
    /// if that is on the device, and otherwise the primary one.
    pub(super) fn for_ordinal(driver: &'static Driver, ordinal: i32) -> Result<Self> {
        // SAFETY: these calls only write their outputs.
        unsafe {
            let device = output(0, |out| driver.cuDeviceGet(out, ordinal))?;
            let current = output(ptr::null_mut(), |out| driver.cuCtxGetCurrent(out))?;
            if !current.is_null()
                && output(0, |out| driver.cuCtxGetDevice(out)).ok() == Some(device)
            {
                Self::from_handle(driver, current)
            } else {
                Self::primary(driver, device)
            }
        }
    }

    /// Returns a number that no other context has, not even this one after a device reset.
    pub fn id(self) -> u64 {
        self.id
    }

    /// Fails if the context's device has been reset.
    pub fn check_exists(self) -> Result<()> {
        match Self::from_handle(self.driver, self.handle)? == self {
            true => Ok(()),
            false => Err(Error::new(Kind::Cuda, "the device was reset")),
        }
    }

    /// Returns the CUcontext.
    pub fn handle(self) -> usize {
        self.handle as usize
    }

    /// Returns the ordinal of the context's device.
    pub fn device(self) -> Result<i32> {
        let _entered = self.enter()?;
        // SAFETY: the call only writes its output.
        output(0, |out| unsafe { self.driver.cuCtxGetDevice(out) })
    }

    /// Makes this the thread's context until the result is dropped.
    #[inline]
    pub fn enter(self) -> Result<EnteredContext> {
        let relaxed = RelaxedCapture::begin(self.driver)?;
        // SAFETY: the call only writes its output.
        let current = output(ptr::null_mut(), |out| unsafe { self.driver.cuCtxGetCurrent(out) })?;
        let is_pushed = current != self.handle;
        if is_pushed {
            // SAFETY: `EnteredContext` pops it.
            unsafe { self.driver.cuCtxPushCurrent_v2(self.handle) }?;
        }
        Ok(EnteredContext { context: self, is_pushed, _relaxed: relaxed })
    }

    /// Runs `destroy` in this context. Does nothing if a reset, a fork or the exit has ended it.
    pub fn clean_up(self, destroy: impl FnOnce(&EnteredContext) -> Result<()>) -> Result<()> {
        self.check_exists().map_or(Ok(()), |()| destroy(&self.enter()?))
    }
}

/// A guard under which waiting or allocating on this thread invalidates no thread's graph capture.
pub(super) struct RelaxedCapture {
    driver: &'static Driver,
    former_mode: c_uint,
    on_this_thread: PhantomData<*const ()>,
}

impl RelaxedCapture {
    /// Sets the thread's capture mode to relaxed, until the result is dropped.
    #[inline]
    pub fn begin(driver: &'static Driver) -> Result<Self> {
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as c_uint;
        // SAFETY: the mode is valid, and the drop puts the old one back.
        unsafe { driver.cuThreadExchangeStreamCaptureMode(&mut mode) }?;
        Ok(Self { driver, former_mode: mode, on_this_thread: PhantomData })
    }
}

impl Drop for RelaxedCapture {
    fn drop(&mut self) {
        // SAFETY: this undoes `begin`, and fails only once the driver has shut down.
        let _ = unsafe { self.driver.cuThreadExchangeStreamCaptureMode(&mut self.former_mode) };
    }
}

/// Proof that a context is current on this thread.
pub struct EnteredContext {
    pub(super) context: CudaContext,
    is_pushed: bool,
    _relaxed: RelaxedCapture,
}

impl EnteredContext {
    /// Returns the context that is current.
    pub fn context(&self) -> CudaContext {
        self.context
    }

    /// Returns the context's [`CudaContext::id`].
    pub fn context_id(&self) -> u64 {
        self.context.id
    }
}

impl Drop for EnteredContext {
    fn drop(&mut self) {
        if self.is_pushed {
            // SAFETY: this undoes `enter`, and fails only once the driver has shut down.
            let _ = unsafe { self.context.driver.cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
        }
    }
}

/// A value for each context, made on first use. Making one value does not block the other contexts.
pub(crate) struct PerContext<T>(PerProcess<Mutex<HashMap<u64, Arc<OnceCell<T>>>>>);

impl<T: Clone> PerContext<T> {
    /// Returns an empty table.
    pub const fn new() -> Self {
        Self(PerProcess::new())
    }

    /// Returns the context's value, unless that has not been made, or is being made.
    pub fn get(&self, entered: &EnteredContext) -> Option<T> {
        let cell = self.0.lock().get(&entered.context.id)?.clone();
        cell.get().cloned()
    }

    /// Returns the context's value, and makes it on first use. A failure is not cached.
    pub fn get_or_make(
        &self,
        entered: &EnteredContext,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let cell = self.0.lock().entry(entered.context.id).or_default().clone();
        cell.get_or_try_init(make).cloned()
    }
}
