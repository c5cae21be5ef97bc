//! Decides whether a file's device transfers go through cuFile, and records why.

use std::ffi::CString;
use std::fmt;
use std::os::fd::RawFd;
use std::sync::Arc;

use super::{OpenMode, syscall};
use crate::config::CompatMode;
use crate::cuda::{cufile, gds};
use crate::error::{Error, Result};

/// How a file's data reaches device memory, with the reason to show to the user.
pub struct DeviceRoute {
    /// The file's cuFile handle, or None if data goes through bounce buffers.
    pub cufile: Option<Arc<cufile::CuFileHandle>>,
    pub reason: CString,
}

impl fmt::Display for DeviceRoute {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let route = if self.cufile.is_some() { "cuFile" } else { "bounce buffers" };
        write!(out, "{route} ({})", self.reason.to_string_lossy())
    }
}

/// Adds to a cuFile error that compat mode OFF made it fatal, and how to avoid that.
pub fn require_cufile(error: Error) -> Error {
    error
        .during("compat mode OFF needs cuFile")
        .with_remedy("compat mode AUTO or ON works without it")
}

fn refuse_appending(mode: OpenMode) -> Result<()> {
    if mode.appends() { Err(Error::unavailable("cuFile cannot append")) } else { Ok(()) }
}

impl DeviceRoute {
    /// Fails, before a file is created, if `compat` cannot be honoured for any file.
    pub(super) fn check_before_open(compat: CompatMode, mode: OpenMode) -> Result<()> {
        if compat != CompatMode::Off {
            return Ok(());
        }
        refuse_appending(mode).and_then(|()| cufile::open()).map_err(require_cufile)
    }

    /// Returns the route for compat mode OFF, or fails if cuFile refuses the file.
    ///
    /// # Safety
    /// `fd` stays open until the route is dropped.
    pub(super) unsafe fn required(name: &str, fd: RawFd) -> Result<Self> {
        // SAFETY: the caller keeps `fd` open.
        let handle = unsafe { cufile::CuFileHandle::register(fd) }.map_err(require_cufile)?;
        Ok(Self::new(name, Some(handle), "compat mode is OFF".into()))
    }

    /// Returns the route for compat mode AUTO: cuFile only if it really uses GDS.
    ///
    /// # Safety
    /// `direct_fd` stays open until the route is dropped.
    pub(super) unsafe fn auto(name: &str, direct_fd: Result<RawFd>) -> Self {
        let register = |fd| {
            let reason = format!("GDS is available through {}", gds::confirmed()?);
            // SAFETY: the caller keeps `fd` open.
            Ok(Self::new(name, Some(unsafe { cufile::CuFileHandle::register(fd) }?), reason))
        };
        let fall_back = |error| Self::new(name, None, format!("no GDS: {error}"));
        direct_fd.and_then(register).unwrap_or_else(fall_back)
    }

    /// Makes a route, and logs it under the file's `name`.
    pub(super) fn new(name: &str, handle: Option<cufile::CuFileHandle>, reason: String) -> Self {
        let reason = CString::new(reason).unwrap_or_default();
        let route = Self { cufile: handle.map(Arc::new), reason };
        log::info!("{name} reaches device memory through {route}");
        route
    }
}

/// Fails, with the reason, if this machine, mode or file system rules out GDS.
pub(super) fn check_gds(mode: OpenMode, fd: RawFd) -> Result<()> {
    const RAMFS_MAGIC: u64 = 0x8584_58f6;
    const ZFS_MAGIC: u64 = 0x2fc1_2fc1;
    // cuFile accepts files on these, and then serves them from its slow fallback.
    const WITHOUT_GDS: [(u64, &str); 5] = [
        (libc::TMPFS_MAGIC as u64, "tmpfs"),
        (RAMFS_MAGIC, "ramfs"),
        (libc::OVERLAYFS_SUPER_MAGIC as u64, "overlayfs"),
        (libc::BTRFS_SUPER_MAGIC as u64, "btrfs"),
        (ZFS_MAGIC, "ZFS"),
    ];
    gds::mechanism()?;
    refuse_appending(mode)?;
    let magic = syscall::file_system(fd);
    if let Some((_, name)) = WITHOUT_GDS.iter().find(|(known, _)| Some(*known) == magic) {
        return Err(Error::unavailable(format!("the file is on {name}, which GDS cannot reach")));
    }
    Ok(())
}
