//! Decides when a transfer goes through cuFile.

use std::sync::Arc;

use crate::config::{CompatMode, Settings};
use crate::cuda::{MemoryKind, cufile, gds};
use crate::storage::Store;

/// Returns whether files that are yet to be opened may use cuFile. If so, cuFile is opened here, so
/// that this library's exit handler can be put in front of cuFile's.
pub(crate) fn may_use_cufile(compat_mode: CompatMode) -> bool {
    match compat_mode {
        CompatMode::On => false,
        CompatMode::Auto => gds::confirmed().is_ok(),
        CompatMode::Off => {
            // Opening each file reports the failure again.
            let _ = cufile::open();
            true
        }
    }
}

/// Returns the file's cuFile handle, if runs of `size` bytes of such memory go through cuFile.
pub(crate) fn cufile_for(
    storage: &Store,
    kind: MemoryKind,
    size: usize,
    settings: &Settings,
) -> Option<Arc<cufile::CuFileHandle>> {
    // cuFile would stage managed memory itself.
    let gains_from_gds = size >= settings.gds_threshold && kind == MemoryKind::Device;
    let is_wanted = gains_from_gds
        || (kind.is_on_device() && storage.local()?.compat_mode() == CompatMode::Off);
    is_wanted.then(|| storage.device_route().cufile.clone())?
}
