//! The cuFile driver's properties, by name. Sizes are in bytes, although cuFile counts in KiB.
//!
//! Since 1.14, libcufile has a parameter API. From then on its older setters do nothing, and its
//! properties struct does not show what was set.

use std::ffi::{CStr, c_int};

use cudarc::cufile::sys::{CUfileDriverControlFlags as ControlFlag, CUfileDrvProps_t};

use self::ParameterId::*;
use super::driver::{is_open, open_lock, opened};
use super::library::{CuFile, Functions};
use crate::dylib::output;
use crate::error::{Error, Result};
use crate::sync::lock;

const KIB: u64 = 1024;

/// A property's name, its parameter unless it is read-only, and how to read it from the driver.
type Property = (&'static CStr, Option<ParameterId>, fn(&CUfileDrvProps_t) -> u64);

/// A settable property, with its number in cufile.h.
#[derive(Clone, Copy)]
enum ParameterId {
    MaxDirectIo = 5,
    MaxCache = 6,
    MaxPinned = 8,
    PollThreshold = 10,
    /// The only switch; the others are sizes.
    PollMode = 0,
}

fn control_flag(properties: &CUfileDrvProps_t, flag: ControlFlag) -> u64 {
    u64::from(properties.nvfs.dcontrolflags >> flag as u32 & 1)
}

fn bytes(kib: usize) -> u64 {
    (kib as u64).saturating_mul(KIB)
}

static PROPERTIES: [Property; 13] = [
    (c"nvfs_major_version", None, |p| p.nvfs.major_version.into()),
    (c"nvfs_minor_version", None, |p| p.nvfs.minor_version.into()),
    (c"status_flags", None, |p| p.nvfs.dstatusflags.into()),
    (c"control_flags", None, |p| p.nvfs.dcontrolflags.into()),
    (c"feature_flags", None, |p| p.fflags.into()),
    (c"allow_compat_mode", None, |p| control_flag(p, ControlFlag::CU_FILE_ALLOW_COMPAT_MODE)),
    (c"per_buffer_cache_size", None, |p| bytes(p.per_buffer_cache_size as usize)),
    (c"max_batch_io_size", None, |p| p.max_batch_io_size.into()),
    (c"poll_mode", Some(PollMode), |p| control_flag(p, ControlFlag::CU_FILE_USE_POLL_MODE)),
    (c"poll_threshold", Some(PollThreshold), |p| bytes(p.nvfs.poll_thresh_size)),
    (c"max_direct_io_size", Some(MaxDirectIo), |p| bytes(p.nvfs.max_direct_io_size)),
    (c"max_device_cache_size", Some(MaxCache), |p| bytes(p.max_device_cache_size as usize)),
    (c"max_pinned_memory_size", Some(MaxPinned), |p| bytes(p.max_device_pinned_mem_size as usize)),
];

/// Returns the names of all properties.
pub(crate) fn names() -> impl Iterator<Item = &'static CStr> {
    PROPERTIES.iter().map(|&(name, ..)| name)
}

fn find(name: &str) -> Result<&'static Property> {
    let found = PROPERTIES.iter().find(|(known, ..)| known.to_bytes() == name.as_bytes());
    let unknown = || Error::invalid(format!("there is no cuFile property {name:?}"));
    found.ok_or_else(|| unknown().with_remedy("kvikio_cufile_property_name lists them"))
}

/// Returns a property's value, and opens the driver if needed.
pub(crate) fn get(name: &str) -> Result<u64> {
    let ((_, parameter, read), functions) = (find(name)?, &opened()?.functions);
    // SAFETY: the calls only write their outputs, and the struct is all integers.
    unsafe {
        match parameter.filter(|_| functions.has_parameters()) {
            Some(switch @ PollMode) => {
                output(false, |out| functions.cuFileGetParameterBool(switch as c_int, out))
                    .map(u64::from)
            }
            Some(size) => {
                output(0, |out| functions.cuFileGetParameterSizeT(size as c_int, out)).map(bytes)
            }
            None => output(std::mem::zeroed(), |out| functions.cuFileDriverGetProperties(out))
                .map(|properties| read(&properties)),
        }
    }
}

/// Sets a property. With libcufile 1.14 and later, fails once the driver is open.
pub(crate) fn set(name: &str, value: u64) -> Result<()> {
    let (_, Some(parameter), _) = *find(name)? else {
        return Err(Error::invalid(format!("the cuFile property {name} is read-only")));
    };
    if !matches!(parameter, PollMode) && !value.is_multiple_of(4 * KIB) {
        let problem = format!("{name} must be a multiple of 4096 bytes, not {value}");
        return Err(Error::invalid(problem));
    }
    let functions = &CuFile::loaded()?.functions;
    if !functions.has_parameters() {
        return set_in_older_library(&opened()?.functions, parameter, value);
    }
    let _opening = lock(open_lock());
    if is_open() {
        let problem = format!("it is too late to set {name}: cuFile's driver is open");
        return Err(Error::invalid(problem)
            .with_remedy("set properties before reading one, and before any file uses cuFile"));
    }
    // SAFETY: the calls take plain values.
    unsafe {
        match parameter {
            PollMode => functions.cuFileSetParameterBool(parameter as c_int, value != 0),
            _ => functions.cuFileSetParameterSizeT(parameter as c_int, (value / KIB) as usize),
        }
    }
}

fn set_in_older_library(functions: &Functions, parameter: ParameterId, value: u64) -> Result<()> {
    let kib = |bytes: u64| (bytes / KIB) as usize;
    // SAFETY: the calls take plain values.
    unsafe {
        match parameter {
            PollMode => functions.cuFileDriverSetPollMode(value != 0, kib(get("poll_threshold")?)),
            PollThreshold => functions.cuFileDriverSetPollMode(get("poll_mode")? != 0, kib(value)),
            MaxDirectIo => functions.cuFileDriverSetMaxDirectIOSize(kib(value)),
            MaxCache => functions.cuFileDriverSetMaxCacheSize(kib(value)),
            MaxPinned => functions.cuFileDriverSetMaxPinnedMemSize(kib(value)),
        }
    }
}
