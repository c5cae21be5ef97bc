//! The cuFile driver's properties, by name. Sizes are in bytes, although cuFile counts in KiB.
//!
//! Since 1.14, libcufile has a parameter API. From then on its older setters do nothing, and its
//! properties struct does not show what was set.

use std::ffi::{CStr, c_int};

use cudarc::cufile::sys::{CUfileDriverControlFlags as ControlFlag, CUfileDrvProps_t};

use super::library::{Control, CuFile};
use super::{is_open, opened, opening};
use crate::dylib::output;
use crate::error::{Error, Result};
use crate::sync::lock;

const KIB: u64 = 1024;

struct Property {
    name: &'static CStr,
    reported: fn(&CUfileDrvProps_t) -> u64,
    /// None if it is read-only.
    parameter: Option<Parameter>,
}

/// With its number in cufile.h.
#[derive(Clone, Copy)]
enum Parameter {
    MaxDirectIo = 5,
    MaxCache = 6,
    MaxPinned = 8,
    PollThreshold = 10,
    /// The only switch; the others are sizes.
    PollMode = 0,
}

const fn fixed(name: &'static CStr, reported: fn(&CUfileDrvProps_t) -> u64) -> Property {
    Property { name, reported, parameter: None }
}

const fn settable(
    name: &'static CStr,
    parameter: Parameter,
    reported: fn(&CUfileDrvProps_t) -> u64,
) -> Property {
    Property { name, reported, parameter: Some(parameter) }
}

fn control_flag(properties: &CUfileDrvProps_t, flag: ControlFlag) -> u64 {
    u64::from(properties.nvfs.dcontrolflags >> flag as u32 & 1)
}

fn bytes(kib: usize) -> u64 {
    (kib as u64).saturating_mul(KIB)
}

static PROPERTIES: [Property; 13] = [
    fixed(c"nvfs_major_version", |p| p.nvfs.major_version.into()),
    fixed(c"nvfs_minor_version", |p| p.nvfs.minor_version.into()),
    fixed(c"status_flags", |p| p.nvfs.dstatusflags.into()),
    fixed(c"control_flags", |p| p.nvfs.dcontrolflags.into()),
    fixed(c"feature_flags", |p| p.fflags.into()),
    fixed(c"allow_compat_mode", |p| control_flag(p, ControlFlag::CU_FILE_ALLOW_COMPAT_MODE)),
    fixed(c"per_buffer_cache_size", |p| bytes(p.per_buffer_cache_size as usize)),
    fixed(c"max_batch_io_size", |p| p.max_batch_io_size.into()),
    settable(c"poll_mode", Parameter::PollMode, |p| {
        control_flag(p, ControlFlag::CU_FILE_USE_POLL_MODE)
    }),
    settable(c"poll_threshold", Parameter::PollThreshold, |p| bytes(p.nvfs.poll_thresh_size)),
    settable(c"max_direct_io_size", Parameter::MaxDirectIo, |p| bytes(p.nvfs.max_direct_io_size)),
    settable(c"max_device_cache_size", Parameter::MaxCache, |p| {
        bytes(p.max_device_cache_size as usize)
    }),
    settable(c"max_pinned_memory_size", Parameter::MaxPinned, |p| {
        bytes(p.max_device_pinned_mem_size as usize)
    }),
];

pub fn names() -> impl Iterator<Item = &'static CStr> {
    PROPERTIES.iter().map(|property| property.name)
}

fn find(name: &str) -> Result<&'static Property> {
    PROPERTIES.iter().find(|property| property.name.to_bytes() == name.as_bytes()).ok_or_else(
        || {
            Error::invalid(format!("there is no cuFile property {name:?}"))
                .with_remedy("kvikio_cufile_property_name lists them")
        },
    )
}

/// Opens the driver, if it is not open yet.
pub fn get(name: &str) -> Result<u64> {
    let (property, control) = (find(name)?, &opened()?.control);
    // SAFETY: the calls only write their outputs, and the struct is all integers.
    unsafe {
        match property.parameter.filter(|_| control.has_parameters()) {
            Some(switch @ Parameter::PollMode) => {
                output(false, |out| control.cuFileGetParameterBool(switch as c_int, out))
                    .map(u64::from)
            }
            Some(size) => {
                output(0, |out| control.cuFileGetParameterSizeT(size as c_int, out)).map(bytes)
            }
            None => output(std::mem::zeroed(), |out| control.cuFileDriverGetProperties(out))
                .map(|properties| (property.reported)(&properties)),
        }
    }
}

pub fn set(name: &str, value: u64) -> Result<()> {
    let read_only = || Error::invalid(format!("the cuFile property {name} is read-only"));
    let parameter = find(name)?.parameter.ok_or_else(read_only)?;
    if !matches!(parameter, Parameter::PollMode) && !value.is_multiple_of(4 * KIB) {
        return Err(Error::invalid(format!(
            "{name} must be a multiple of 4096 bytes, not {value}"
        )));
    }
    let control = &CuFile::loaded()?.control;
    if !control.has_parameters() {
        return set_in_older_library(&opened()?.control, parameter, value);
    }
    let _opening = lock(opening());
    if is_open() {
        return Err(Error::invalid(format!(
            "it is too late to set {name}: cuFile's driver is open"
        ))
        .with_remedy("set properties before reading one, and before any file uses cuFile"));
    }
    // SAFETY: the calls take plain values.
    unsafe {
        match parameter {
            Parameter::PollMode => control.cuFileSetParameterBool(parameter as c_int, value != 0),
            _ => control.cuFileSetParameterSizeT(parameter as c_int, (value / KIB) as usize),
        }
    }
}

fn set_in_older_library(control: &Control, parameter: Parameter, value: u64) -> Result<()> {
    let kib = |bytes: u64| (bytes / KIB) as usize;
    // SAFETY: the calls take plain values.
    unsafe {
        match parameter {
            Parameter::PollMode => {
                control.cuFileDriverSetPollMode(value != 0, kib(get("poll_threshold")?))
            }
            Parameter::PollThreshold => {
                control.cuFileDriverSetPollMode(get("poll_mode")? != 0, kib(value))
            }
            Parameter::MaxDirectIo => control.cuFileDriverSetMaxDirectIOSize(kib(value)),
            Parameter::MaxCache => control.cuFileDriverSetMaxCacheSize(kib(value)),
            Parameter::MaxPinned => control.cuFileDriverSetMaxPinnedMemSize(kib(value)),
        }
    }
}
