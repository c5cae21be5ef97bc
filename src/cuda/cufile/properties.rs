//! The cuFile driver's properties, by name. Sizes are in bytes, although cuFile counts in KiB.

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use cudarc::cufile::sys::{CUfileDriverControlFlags as ControlFlag, CUfileDrvProps_t};

use super::library::CuFile;
use super::{is_open, opened, opening};
use crate::error::{Error, Result};
use crate::sync::lock;

const KIB: u64 = 1024;

type Getter = fn(&CUfileDrvProps_t) -> u64;

fn control_flag(properties: &CUfileDrvProps_t, flag: ControlFlag) -> u64 {
    u64::from(properties.nvfs.dcontrolflags >> flag as u32 & 1)
}

const PROPERTIES: [(&CStr, Getter); 13] = [
    (c"nvfs_major_version", |p| p.nvfs.major_version.into()),
    (c"nvfs_minor_version", |p| p.nvfs.minor_version.into()),
    (c"status_flags", |p| p.nvfs.dstatusflags.into()),
    (c"control_flags", |p| p.nvfs.dcontrolflags.into()),
    (c"feature_flags", |p| p.fflags.into()),
    (c"allow_compat_mode", |p| control_flag(p, ControlFlag::CU_FILE_ALLOW_COMPAT_MODE)),
    (c"poll_mode", |p| control_flag(p, ControlFlag::CU_FILE_USE_POLL_MODE)),
    (c"poll_threshold", |p| (p.nvfs.poll_thresh_size as u64).saturating_mul(KIB)),
    (c"max_direct_io_size", |p| (p.nvfs.max_direct_io_size as u64).saturating_mul(KIB)),
    (c"max_device_cache_size", |p| u64::from(p.max_device_cache_size) * KIB),
    (c"per_buffer_cache_size", |p| u64::from(p.per_buffer_cache_size) * KIB),
    (c"max_pinned_memory_size", |p| u64::from(p.max_device_pinned_mem_size) * KIB),
    (c"max_batch_io_size", |p| p.max_batch_io_size.into()),
];

pub fn names() -> impl Iterator<Item = &'static CStr> {
    PROPERTIES.iter().map(|(name, _)| *name)
}

fn getter(name: &str) -> Result<Getter> {
    let found = PROPERTIES.iter().find(|(known, _)| known.to_bytes() == name.as_bytes());
    found.map(|(_, getter)| *getter).ok_or_else(|| {
        Error::invalid(format!("there is no cuFile property {name:?}"))
            .with_remedy("kvikio_cufile_property_name lists them")
    })
}

/// Opens the driver, if it is not open yet.
pub fn get(name: &str) -> Result<u64> {
    let getter = getter(name)?;
    // SAFETY: the struct is all integers, and the call only fills it.
    unsafe {
        let mut properties: CUfileDrvProps_t = std::mem::zeroed();
        opened()?.control.cuFileDriverGetProperties(&mut properties)?;
        Ok(getter(&properties))
    }
}

pub fn set(name: &str, value: u64) -> Result<()> {
    // cuFile sets these two in one call. They start at its defaults.
    static POLL: AtomicBool = AtomicBool::new(false);
    static POLL_THRESHOLD_KIB: AtomicUsize = AtomicUsize::new(4);

    getter(name)?;
    let control = &CuFile::loaded()?.control;
    let kib = || match value % (4 * KIB) {
        0 => Ok((value / KIB) as usize),
        _ => Err(Error::invalid(format!("{name} must be a multiple of 4096 bytes, not {value}"))),
    };
    let set_polling = |poll: bool, threshold: usize| {
        // SAFETY: the call takes plain values.
        unsafe { control.cuFileDriverSetPollMode(poll, threshold) }?;
        POLL.store(poll, Relaxed);
        POLL_THRESHOLD_KIB.store(threshold, Relaxed);
        Ok(())
    };
    let _opening = lock(opening());
    if is_open() {
        return Err(Error::invalid(format!(
            "it is too late to set {name}: cuFile's driver is open"
        ))
        .with_remedy("set properties before reading one, and before any file uses cuFile"));
    }
    // SAFETY: the calls take plain values.
    unsafe {
        match name {
            "poll_mode" => set_polling(value != 0, POLL_THRESHOLD_KIB.load(Relaxed)),
            "poll_threshold" => set_polling(POLL.load(Relaxed), kib()?),
            "max_direct_io_size" => control.cuFileDriverSetMaxDirectIOSize(kib()?),
            "max_device_cache_size" => control.cuFileDriverSetMaxCacheSize(kib()?),
            "max_pinned_memory_size" => control.cuFileDriverSetMaxPinnedMemSize(kib()?),
            _ => Err(Error::invalid(format!("the cuFile property {name} is read-only"))),
        }
    }
}
