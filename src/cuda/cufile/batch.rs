//! cuFile's batch calls, which keep many small transfers in flight from one thread.

use std::ffi::c_uint;
use std::ptr;

use cudarc::cufile::sys::{CUfileBatchHandle_t, CUfileBatchMode_t, CUfileOpcode_t, CUfileStatus_t};

use super::driver::opened;
use super::library::{BatchEvent, BatchRequest};
use super::{CuFileHandle, buffers};
use crate::dylib::output;
use crate::error::Result;

/// One transfer of a batch, between device memory at `address` and the file at `offset`.
pub(crate) struct BatchEntry<'a> {
    pub file: &'a CuFileHandle,
    pub address: usize,
    pub size: usize,
    pub offset: u64,
}

/// A cuFile batch handle, which can run up to [`Self::CAPACITY`] transfers at a time.
pub(crate) struct CuFileBatch {
    handle: CUfileBatchHandle_t,
    in_flight: bool,
}

impl CuFileBatch {
    /// The most entries in one run, which is cuFile's default for `max_batch_io_size`.
    pub const CAPACITY: usize = 128;

    /// Sets up a batch, and opens cuFile's driver if needed.
    pub fn new() -> Result<Self> {
        let functions = &opened()?.functions;
        // SAFETY: the call only writes its output.
        let set_up = |out| unsafe { functions.cuFileBatchIOSetUp(out, Self::CAPACITY as c_uint) };
        output(ptr::null_mut(), set_up).map(|handle| Self { handle, in_flight: false })
    }

    /// Runs the entries, and returns how many leading bytes of each were moved. After a failure,
    /// drop the batch, which cancels the transfers still in flight.
    ///
    /// # Safety
    /// Each range is device memory of the current context that nothing else uses meanwhile.
    pub unsafe fn run(&mut self, reads: bool, entries: &[BatchEntry]) -> Result<Vec<usize>> {
        let functions = &opened()?.functions;
        let operation =
            if reads { CUfileOpcode_t::CUFILE_READ } else { CUfileOpcode_t::CUFILE_WRITE };
        let request = |(cookie, entry): (usize, &BatchEntry)| {
            let (base, size) = buffers::base_and_size(entry.address, entry.size);
            BatchRequest {
                mode: CUfileBatchMode_t::CUFILE_BATCH as c_uint,
                base,
                file_offset: entry.offset,
                buffer_offset: entry.address - base,
                size,
                file: entry.file.0,
                operation: operation as c_uint,
                cookie,
            }
        };
        let mut requests: Vec<_> = entries.iter().enumerate().map(request).collect();
        let mut pending = requests.len() as c_uint;
        // SAFETY: the caller's promise, which holds until the waits below have ended.
        unsafe { functions.cuFileBatchIOSubmit(self.handle, pending, requests.as_mut_ptr(), 0) }?;
        self.in_flight = true;

        let mut counts = vec![0; entries.len()];
        let mut events = vec![BatchEvent::default(); entries.len()];
        while pending > 0 {
            let (room, mut timeout) =
                (events.as_mut_ptr(), libc::timespec { tv_sec: 1, tv_nsec: 0 });
            // SAFETY: there is room for `pending` events.
            let ended = output(pending, |count| unsafe {
                functions.cuFileBatchIOGetStatus(self.handle, pending, count, room, &mut timeout)
            })?;
            for event in &events[..ended as usize] {
                if event.status == CUfileStatus_t::CUFILE_COMPLETE as c_uint {
                    counts[event.cookie] = event.count.try_into().unwrap_or(0);
                }
            }
            pending -= ended;
        }
        self.in_flight = false;
        Ok(counts)
    }
}

impl Drop for CuFileBatch {
    fn drop(&mut self) {
        let Ok(cufile) = opened() else { return };
        // SAFETY: the handle is this batch's alone.
        unsafe {
            if self.in_flight {
                let _ = cufile.functions.cuFileBatchIOCancel(self.handle);
            }
            cufile.destroy_batch.inspect(|destroy| destroy(self.handle));
        }
    }
}
