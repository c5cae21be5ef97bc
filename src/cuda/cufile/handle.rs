//! A file that is registered with cuFile, and its blocking reads and writes.

use std::os::fd::RawFd;
use std::{io, ptr};

use cudarc::cufile::sys::{
    CUfileDescr_t, CUfileDescr_t__bindgen_ty_1, CUfileFileHandleType, CUfileHandle_t,
};

use super::driver::opened;
use super::{buffers, library};
use crate::dylib::output;
use crate::error::{Error, Result};

/// A descriptor's registration with cuFile.
pub struct CuFileHandle(pub(super) CUfileHandle_t);

// SAFETY: cuFile's handles are thread-safe.
unsafe impl Send for CuFileHandle {}
// SAFETY: as above.
unsafe impl Sync for CuFileHandle {}

impl CuFileHandle {
    /// Registers a descriptor, and opens cuFile's driver if needed.
    ///
    /// # Safety
    /// `fd` stays open for as long as the result lives.
    pub unsafe fn register(fd: RawFd) -> Result<Self> {
        let functions = &opened()?.functions;
        let mut description = CUfileDescr_t {
            type_: CUfileFileHandleType::CU_FILE_HANDLE_TYPE_OPAQUE_FD,
            handle: CUfileDescr_t__bindgen_ty_1 { handle: ptr::null_mut() },
            fs_ops: ptr::null(),
        };
        description.handle.fd = fd;
        // SAFETY: the description is complete, and the caller keeps `fd` open.
        let register = |out| unsafe { functions.cuFileHandleRegister(out, &mut description) };
        output(ptr::null_mut(), register).map(Self)
    }

    /// Returns the CUfileHandle_t.
    pub fn raw(&self) -> usize {
        self.0 as usize
    }

    /// Reads into device memory with one call, and returns the count, which may be short.
    ///
    /// # Safety
    /// The range is device memory that nothing else uses meanwhile.
    pub unsafe fn read(&self, address: usize, size: usize, offset: u64) -> Result<usize> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer("cuFileRead", opened()?.read, address, size, offset) }
    }

    /// Writes from device memory with one call, and returns the count, which may be short.
    ///
    /// # Safety
    /// As for [`Self::read`].
    pub unsafe fn write(&self, address: usize, size: usize, offset: u64) -> Result<usize> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer("cuFileWrite", opened()?.write, address, size, offset) }
    }

    unsafe fn transfer(
        &self,
        name: &str,
        function: library::TransferFunction,
        address: usize,
        size: usize,
        offset: u64,
    ) -> Result<usize> {
        // cuFile recognises a registered buffer only by its base.
        let (base, size) = buffers::base_and_size(address, size);
        // SAFETY: the caller's promise; the range is the same, counted from `base`.
        let result =
            unsafe { function(self.0, base as _, size, offset as i64, (address - base) as i64) };
        count_or_error(name, result)
    }
}

/// Converts the result of the cuFile read or write called `name`.
pub(crate) fn count_or_error(name: &str, result: isize) -> Result<usize> {
    match result {
        count @ 0.. => Ok(count as usize),
        -1 => Err(Error::from(io::Error::last_os_error()).during(name)),
        // Some versions return a negated errno.
        errno @ -4095..-1 => Err(Error::from_errno(-errno as i32).during(name)),
        code => Err(library::error(name, -code as i32)),
    }
}

impl Drop for CuFileHandle {
    fn drop(&mut self) {
        if let Ok(cufile) = opened() {
            // SAFETY: the handle is registered, and no longer in use.
            unsafe { (cufile.deregister_handle)(self.0) };
        }
    }
}
