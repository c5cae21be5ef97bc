//! The state of the one call into libhdf5 that is running.

use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard};

use crate::array::format::hdf5::file::Transaction;
use crate::error::{Error, Result};
use crate::process::PerProcess;

/// What the holder of libhdf5's lock shares with the file driver.
#[derive(Default)]
pub(crate) struct DriverCall {
    /// Tells this call's file from any that libhdf5 has failed to close earlier.
    pub number: u64,
    pub transaction: Option<NonNull<Transaction>>,
    /// The superblock's offset.
    pub base: u64,
    pub size: u64,
    pub open_files: usize,
    /// The first read or write that has failed.
    pub failure: Option<Error>,
}

// SAFETY: the transaction is used only by the thread that has lent it.
unsafe impl Send for DriverCall {}

/// Locks the state of the current call.
pub(crate) fn call() -> MutexGuard<'static, DriverCall> {
    static CALL: PerProcess<Mutex<DriverCall>> = PerProcess::new();
    CALL.lock()
}

/// Fails once the driver has failed a read or a write. libhdf5 would take some of those failures to
/// mean that an object is absent.
pub(crate) fn check_driver_io() -> Result<()> {
    call().failure.clone().map_or(Ok(()), Err)
}
