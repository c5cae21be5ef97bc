//! Whether a file's device transfers go through cuFile, and why.

use std::ffi::CString;
use std::fmt;
use std::sync::Arc;

use super::{Direction, OpenMode, Piece, PosixFile, Storage};
use crate::config::CompatMode;
use crate::cuda::{cufile, gds};
use crate::error::{Error, Result};

pub struct DeviceRoute {
    /// None for bounce buffers.
    pub cufile: Option<Arc<cufile::Handle>>,
    pub reason: CString,
}

impl fmt::Display for DeviceRoute {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let route = if self.cufile.is_some() { "cuFile" } else { "bounce buffers" };
        write!(out, "{route} ({})", self.reason.to_string_lossy())
    }
}

pub fn require_cufile(error: Error) -> Error {
    error
        .during("compat mode OFF needs cuFile")
        .with_remedy("compat mode AUTO or ON works without it")
}

fn refuse_appending(mode: OpenMode) -> Result<()> {
    match mode.appends() {
        true => Err(Error::unavailable("cuFile cannot append")),
        false => Ok(()),
    }
}

impl DeviceRoute {
    /// Fails, before a file is created, if `compat` cannot be honoured for any file.
    pub(super) fn check_before_open(compat: CompatMode, mode: OpenMode) -> Result<()> {
        if compat != CompatMode::Off {
            return Ok(());
        }
        refuse_appending(mode).and_then(|()| cufile::open()).map_err(require_cufile)
    }

    /// The route in compat mode OFF.
    pub(super) fn required(file: &PosixFile) -> Result<Self> {
        // Since CUDA 12.2, cuFile also takes a descriptor without O_DIRECT.
        let fd = file.direct_descriptor().unwrap_or(file.descriptor());
        // SAFETY: the file drops its route before its descriptors.
        let handle = unsafe { cufile::Handle::register(fd) }.map_err(require_cufile)?;
        Ok(Self::new(file, Some(handle), "compat mode is OFF".into()))
    }

    /// The route in compat modes ON and AUTO.
    pub(super) fn best_available(file: &PosixFile) -> Self {
        if file.compat_mode() == CompatMode::On {
            return Self::new(file, None, "compat mode is ON".into());
        }
        match register_for_gds(file) {
            Ok((handle, mechanism)) => {
                Self::new(file, Some(handle), format!("GDS is available through {mechanism}"))
            }
            Err(error) => Self::new(file, None, format!("no GDS: {error}")),
        }
    }

    fn new(file: &PosixFile, handle: Option<cufile::Handle>, reason: String) -> Self {
        let reason = CString::new(reason).unwrap_or_default();
        let route = Self { cufile: handle.map(Arc::new), reason };
        log::info!("{} reaches device memory through {route}", file.name());
        route
    }
}

fn register_for_gds(file: &PosixFile) -> Result<(cufile::Handle, &'static str)> {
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
    refuse_appending(file.mode())?;
    let magic = file.file_system();
    if let Some((_, name)) = WITHOUT_GDS.iter().find(|(known, _)| Some(*known) == magic) {
        return Err(Error::unavailable(format!("the file is on {name}, which GDS cannot reach")));
    }
    let fd = file.direct_descriptor()?;
    let mechanism = gds::confirmed()?;
    // SAFETY: the file drops its route before its descriptors.
    Ok((unsafe { cufile::Handle::register(fd) }?, mechanism))
}

impl PosixFile {
    /// Whether cuFile's stream calls can be trusted with it.
    pub fn suits_stream_call(&self, direction: Direction, piece: Piece) -> bool {
        const GPFS: u64 = 0x4750_4653;
        const WEKA: u64 = 0x1803_1977;
        // Past the end, cuFile overwrites the buffer, and some releases of Lustre crash.
        let is_within = || self.size().is_ok_and(|size| piece.end() <= size);
        !matches!(self.file_system(), Some(GPFS | WEKA))
            && (direction == Direction::Write || is_within())
    }
}
