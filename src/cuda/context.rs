//! CUDA contexts, and entering one without disturbing the caller's.

use std::collections::HashMap;
use std::ffi::c_uint;
use std::marker::PhantomData;
use std::ptr;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{CUcontext, CUdevice, CUstreamCaptureMode};

use super::driver::Driver;
use super::loader::output;
use crate::error::{Error, Kind, Result};
use crate::process::PerProcess;
use crate::sync::lock;

#[derive(Clone, Copy)]
pub struct CudaContext {
    pub(super) driver: &'static Driver,
    handle: CUcontext,
    /// Unlike the handle, this is not reused after a device reset.
    pub(super) id: u64,
}

// SAFETY: any thread may use a context.
unsafe impl Send for CudaContext {}
// SAFETY: as above.
unsafe impl Sync for CudaContext {}

impl PartialEq for CudaContext {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl CudaContext {
    pub(super) fn from_handle(driver: &'static Driver, handle: CUcontext) -> Result<Self> {
        // SAFETY: the driver gave out `handle`.
        let id = output(0, |id| unsafe { driver.cuCtxGetId(handle, id) })?;
        Ok(Self { driver, handle, id })
    }

    /// The device's primary context. It is never released, so it survives between requests.
    pub(super) fn primary(driver: &'static Driver, device: CUdevice) -> Result<Self> {
        static RETAINED: PerProcess<Mutex<HashMap<CUdevice, CudaContext>>> = PerProcess::new();
        let mut retained = lock(RETAINED.get_or_init(Mutex::default));
        // After a device reset, the handle has no id until it is retained again.
        if let Some(Ok(context)) =
            retained.get(&device).map(|c| Self::from_handle(driver, c.handle))
        {
            return Ok(context);
        }
        // SAFETY: the driver checks the device.
        let handle =
            output(ptr::null_mut(), |out| unsafe { driver.cuDevicePrimaryCtxRetain(out, device) })?;
        let context = Self::from_handle(driver, handle)?;
        retained.insert(device, context);
        Ok(context)
    }

    /// The context for memory that has a device but no context, such as a stream-ordered pool's.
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

    pub fn id(self) -> u64 {
        self.id
    }

    /// Fails if its device has been reset.
    pub fn check_exists(self) -> Result<()> {
        match Self::from_handle(self.driver, self.handle)? == self {
            true => Ok(()),
            false => Err(Error::new(Kind::Cuda, "the device was reset")),
        }
    }

    /// Makes this the thread's context until the result is dropped.
    pub fn enter(self) -> Result<Entered> {
        // SAFETY: `Entered` pops what is pushed here.
        unsafe { self.driver.cuCtxPushCurrent_v2(self.handle) }?;
        // Otherwise, waiting for our own streams would break a graph capture in any thread.
        let mut capture_mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as c_uint;
        // SAFETY: the mode is valid, and `Entered` puts the old one back.
        let swapped = unsafe { self.driver.cuThreadExchangeStreamCaptureMode(&mut capture_mode) };
        let entered = Entered {
            context: self,
            capture_mode: swapped.is_ok().then_some(capture_mode),
            on_this_thread: PhantomData,
        };
        swapped.map(|()| entered)
    }
}

/// Proof that a context is current on this thread.
pub struct Entered {
    pub(super) context: CudaContext,
    capture_mode: Option<c_uint>,
    on_this_thread: PhantomData<*const ()>,
}

impl Entered {
    pub fn context(&self) -> CudaContext {
        self.context
    }

    /// Never the same for two contexts, nor for one before and after a device reset.
    pub fn context_id(&self) -> u64 {
        self.context.id
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        let driver = self.context.driver;
        // SAFETY: this undoes `enter`. It fails only once the driver has shut down.
        unsafe {
            if let Some(mode) = &mut self.capture_mode {
                let _ = driver.cuThreadExchangeStreamCaptureMode(mode);
            }
            let _ = driver.cuCtxPopCurrent_v2(&mut ptr::null_mut());
        }
    }
}

/// A value for each context, made on first use. Making one does not hold up the other contexts.
pub(crate) struct PerContext<T>(PerProcess<Mutex<HashMap<u64, Arc<Cell<T>>>>>);

type Cell<T> = Mutex<Option<T>>;

impl<T: Clone> PerContext<T> {
    pub const fn new() -> Self {
        Self(PerProcess::new())
    }

    /// A failure is not kept.
    pub fn get_or_make(&self, entered: &Entered, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let cell =
            lock(self.0.get_or_init(Mutex::default)).entry(entered.context.id).or_default().clone();
        let mut value = lock(&cell);
        let made = value.take().map_or_else(make, Ok)?;
        Ok(value.insert(made).clone())
    }
}
