//! cuFile's batch calls, which keep many small transfers in flight from one thread.

use std::ffi::c_uint;
use std::ptr;

use cudarc::cufile::sys::{CUfileBatchHandle_t, CUfileBatchMode_t, CUfileOpcode_t, CUfileStatus_t};

use super::library::{BatchEvent, BatchRequest};
use super::{Handle, buffers, opened};
use crate::dylib::output;
use crate::error::Result;

pub struct Entry<'a> {
    pub file: &'a Handle,
    pub address: usize,
    pub size: usize,
    pub offset: u64,
}

pub struct Batch {
    handle: CUfileBatchHandle_t,
    in_flight: bool,
}

impl Batch {
    /// cuFile's default for `max_batch_io_size`.
    pub const CAPACITY: usize = 128;

    pub fn new() -> Result<Self> {
        let control = &opened()?.control;
        // SAFETY: the call only writes its output.
        output(ptr::null_mut(), |out| unsafe {
            control.cuFileBatchIOSetUp(out, Self::CAPACITY as c_uint)
        })
        .map(|handle| Self { handle, in_flight: false })
    }

    /// Returns how many leading bytes of each entry were moved. After a failure the batch must be
    /// dropped, and then nothing is in flight.
    ///
    /// # Safety
    /// Each range is device memory of the current context that nothing else uses meanwhile.
    pub unsafe fn run(&mut self, reads: bool, entries: &[Entry]) -> Result<Vec<usize>> {
        let control = &opened()?.control;
        let operation =
            if reads { CUfileOpcode_t::CUFILE_READ } else { CUfileOpcode_t::CUFILE_WRITE };
        let request = |(cookie, entry): (usize, &Entry)| {
            let (base, size) = buffers::base_and_reach(entry.address, entry.size);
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
        let mut missing = requests.len() as c_uint;
        // SAFETY: the caller's promise, which holds until the waits below have ended.
        unsafe { control.cuFileBatchIOSubmit(self.handle, missing, requests.as_mut_ptr(), 0) }?;
        self.in_flight = true;

        let mut counts = vec![0; entries.len()];
        let mut events = vec![BatchEvent::default(); entries.len()];
        while missing > 0 {
            let mut patience = libc::timespec { tv_sec: 1, tv_nsec: 0 };
            // SAFETY: there is room for `missing` events.
            let ended = output(missing, |room| unsafe {
                control.cuFileBatchIOGetStatus(
                    self.handle,
                    missing,
                    room,
                    events.as_mut_ptr(),
                    &mut patience,
                )
            })?;
            for event in &events[..ended as usize] {
                if event.status == CUfileStatus_t::CUFILE_COMPLETE as c_uint {
                    counts[event.cookie] = event.count.try_into().unwrap_or(0);
                }
            }
            missing -= ended;
        }
        self.in_flight = false;
        Ok(counts)
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let Ok(cufile) = opened() else { return };
        // SAFETY: the handle is this batch's alone.
        unsafe {
            if self.in_flight {
                let _ = cufile.control.cuFileBatchIOCancel(self.handle);
            }
            cufile.destroy_batch.inspect(|destroy| destroy(self.handle));
        }
    }
}
