//! Device buffers registered with cuFile, which can then skip its own bounce buffers.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::driver::opened;
use crate::cuda::memory::not_device_memory;
use crate::cuda::{EnteredContext, Location};
use crate::error::Result;
use crate::process::PerProcess;

/// The end address of each registered buffer, by its base.
static REGISTERED: PerProcess<Mutex<BTreeMap<usize, usize>>> = PerProcess::new();

fn enter_context_of(base: usize, size: usize) -> Result<EnteredContext> {
    Location::of(base, size)?.device_context().ok_or_else(|| not_device_memory(base))?.enter()
}

/// Registers a range of device memory with cuFile.
pub(crate) fn register(base: usize, size: usize, flags: i32) -> Result<()> {
    let _entered = enter_context_of(base, size)?;
    // SAFETY: the range is device memory, and cuFile does not touch its contents.
    unsafe { opened()?.functions.cuFileBufRegister(base as _, size, flags) }?;
    REGISTERED.lock().insert(base, base + size);
    Ok(())
}

/// Undoes [`register`]. Does nothing for a buffer that was not registered, as in compat mode.
pub(crate) fn deregister(base: usize) -> Result<()> {
    if REGISTERED.lock().remove(&base).is_none() {
        return Ok(());
    }
    // The buffer may have been freed first; cuFile should forget it all the same.
    let _entered = enter_context_of(base, 0);
    // SAFETY: the buffer was registered.
    unsafe { opened()?.functions.cuFileBufDeregister(base as _) }
}

/// Returns the base to give cuFile for a transfer at `address`, and how much of `size` one call may
/// cover without leaving a registered buffer.
pub(super) fn base_and_size(address: usize, size: usize) -> (usize, usize) {
    match REGISTERED.lock().range(..=address).next_back() {
        Some((&base, &end)) if address < end => (base, size.min(end - address)),
        _ => (address, size),
    }
}
