//! The driver's version and its devices.

use std::ffi::{CStr, c_int};

use cudarc::driver::sys::CUdevice;

use super::driver::Driver;
use super::loader::output;
use crate::error::{Error, Result};

pub struct Description {
    pub name: String,
    pub memory: usize,
}

/// The newest CUDA that the driver supports, as 1000 × major + 10 × minor.
pub fn driver_version() -> Result<i32> {
    let driver = Driver::loaded().map_err(Error::clone)?;
    // SAFETY: the call only writes its output.
    output(0, |out| unsafe { driver.cuDriverGetVersion(out) })
}

/// The number of visible devices, or the reason why there is none.
pub fn count() -> Result<i32> {
    let driver = Driver::initialised()?;
    // SAFETY: the call only writes its output.
    match output(0, |out| unsafe { driver.cuDeviceGetCount(out) })? {
        0 => Err(Error::unavailable("no GPU is visible").with_remedy("check CUDA_VISIBLE_DEVICES")),
        count => Ok(count),
    }
}

pub fn describe(ordinal: i32) -> Result<Description> {
    let driver = Driver::initialised()?;
    let device = by_ordinal(driver, ordinal)?;
    let mut name = [0_u8; 256];
    // SAFETY: the calls only write their outputs, within the capacity given.
    let memory = unsafe {
        driver.cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int, device)?;
        output(0, |out| driver.cuDeviceTotalMem_v2(out, device))?
    };
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
    Ok(Description { name: name.to_string_lossy().into_owned(), memory })
}

pub(super) fn by_ordinal(driver: &Driver, ordinal: i32) -> Result<CUdevice> {
    let count = count()?;
    if !(0..count).contains(&ordinal) {
        return Err(Error::invalid(format!("there is no device {ordinal}: {count} are visible")));
    }
    // SAFETY: the call only writes its output.
    output(0, |out| unsafe { driver.cuDeviceGet(out, ordinal) })
}
