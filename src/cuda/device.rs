//! The driver's version and its devices.

use std::ffi::{CStr, c_int};

pub(crate) use cudarc::driver::sys::CUdevice_attribute_enum as Attribute;
use cudarc::driver::sys::{CUdevice, CUresult};

use super::context::CudaContext;
use super::driver::{Driver, as_invalid_argument};
use crate::dylib::output;
use crate::error::{Error, Result};

/// Returns the newest CUDA that the driver supports, as 1000 × major + 10 × minor.
pub fn driver_version() -> Result<i32> {
    Driver::required()?.version()
}

/// Starts CUDA, and returns the number of visible devices. Fails, saying why, if that is 0.
pub fn count() -> Result<i32> {
    let driver = Driver::initialised()?;
    // SAFETY: the call only writes its output.
    match output(0, |out| unsafe { driver.cuDeviceGetCount(out) })? {
        0 => Err(Error::unavailable("no GPU is visible").with_remedy("check CUDA_VISIBLE_DEVICES")),
        count => Ok(count),
    }
}

/// A visible device. Only [`Self::primary_context`] uses any of the device's memory.
#[derive(Clone, Copy)]
pub struct Device {
    driver: &'static Driver,
    handle: CUdevice,
    pub ordinal: i32,
}

impl Device {
    /// Starts CUDA, and returns the device with this number.
    pub fn at(ordinal: i32) -> Result<Self> {
        let count = count()?;
        if !(0..count).contains(&ordinal) {
            let problem = format!("there is no device {ordinal}: the last is {}", count - 1);
            return Err(Error::invalid(problem));
        }
        let driver = Driver::required()?;
        // SAFETY: the call only writes its output.
        let handle = output(0, |out| unsafe { driver.cuDeviceGet(out, ordinal) })?;
        Ok(Self { driver, handle, ordinal })
    }

    /// Returns the context's device.
    pub fn of(context: CudaContext) -> Result<Self> {
        Self::at(context.device()?)
    }

    /// Returns the model's name.
    pub fn name(self) -> Result<String> {
        let mut name = [0_u8; 256];
        let (start, capacity) = (name.as_mut_ptr().cast(), name.len() as c_int);
        // SAFETY: the call writes within the capacity given.
        unsafe { self.driver.cuDeviceGetName(start, capacity, self.handle) }?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    /// Returns the device's UUID.
    pub fn uuid(self) -> Result<[u8; 16]> {
        // SAFETY: the call only writes its output.
        output([0; 16], |out| unsafe { self.driver.cuDeviceGetUuid_v2(out, self.handle) })
    }

    /// Returns the size of the device's memory, in bytes.
    pub fn total_memory(self) -> Result<usize> {
        // SAFETY: the call only writes its output.
        output(0, |out| unsafe { self.driver.cuDeviceTotalMem_v2(out, self.handle) })
    }

    /// Returns an attribute.
    pub fn get(self, attribute: Attribute) -> Result<i32> {
        self.get_by_number(attribute as i32)
    }

    /// Returns an attribute by its number, which may be newer than [`Attribute`].
    pub fn get_by_number(self, attribute: i32) -> Result<i32> {
        // SAFETY: the driver checks the attribute.
        output(0, |out| unsafe { self.driver.cuDeviceGetAttribute(out, attribute, self.handle) })
            .map_err(|error| {
                let remedy = format!("this driver knows no device attribute {attribute}");
                as_invalid_argument(error, CUresult::CUDA_ERROR_INVALID_VALUE, remedy)
            })
    }

    /// Returns the compute capability, as 10 × major + minor.
    pub fn capability(self) -> Result<i32> {
        Ok(10 * self.get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + self.get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?)
    }

    /// Returns the device's primary context, and starts it if needed.
    pub fn primary_context(self) -> Result<CudaContext> {
        CudaContext::primary(self.driver, self.handle)
    }
}

/// Returns the bytes of the context's device that no process has allocated.
pub(crate) fn free_memory(context: CudaContext) -> Result<usize> {
    let _entered = context.enter()?;
    // SAFETY: the call only writes its outputs.
    output(0, |out| unsafe { context.driver.cuMemGetInfo_v2(out, &mut 0) })
}

/// Waits for all work in the context.
pub(crate) fn synchronize(context: CudaContext) -> Result<()> {
    let _entered = context.enter()?;
    // SAFETY: a context is current.
    unsafe { context.driver.cuCtxSynchronize() }
}
