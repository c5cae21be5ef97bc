//! An application's code, loaded into one context.

use std::ffi::{CStr, c_uint};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cudarc::driver::sys::{CUfunction, CUjit_option, CUmodule, CUresult};

use super::context::CudaContext;
use super::device::Device;
use super::driver::is_code;
use crate::dylib::output;
use crate::error::{Error, Kind, Result};

/// A CUmodule. Dropping the module unloads it, unless a graph has captured one of its kernels.
pub(crate) struct LoadedModule {
    pub context: CudaContext,
    handle: CUmodule,
    /// A graph does not keep its kernels loaded, and may be copied without our knowing.
    is_in_graph: AtomicBool,
}

// SAFETY: any thread may use a module.
unsafe impl Send for LoadedModule {}
// SAFETY: as above.
unsafe impl Sync for LoadedModule {}

impl LoadedModule {
    /// Loads an image into the context, which waits for every running kernel.
    ///
    /// # Safety
    /// `image` is not truncated, and a NUL follows it.
    pub unsafe fn new(context: CudaContext, image: &[u8]) -> Result<Self> {
        const OPTIONS: [c_uint; 2] = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER as c_uint,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES as c_uint,
        ];
        let (_entered, mut log) = (context.enter()?, vec![0_u8; 1 << 10]);
        let (image, mut values) =
            (image.as_ptr().cast(), [log.as_mut_ptr() as usize, log.len() - 1]);
        // SAFETY: the caller's promise, and the log has the size given.
        let loaded = output(ptr::null_mut(), |out| unsafe {
            context.driver.cuModuleLoadDataEx(out, image, 2, OPTIONS.as_ptr(), values.as_mut_ptr())
        });
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        let handle = loaded.map_err(|error| explain(error, context).with_log(&log))?;
        Ok(Self { context, handle, is_in_graph: false.into() })
    }

    /// Returns the CUmodule.
    pub fn handle(&self) -> usize {
        self.handle as usize
    }

    /// Looks up a kernel by its mangled name.
    pub(super) fn function(&self, symbol: &CStr) -> Result<CUfunction> {
        let (_entered, driver) = (self.context.enter()?, self.context.driver);
        // SAFETY: the module is live.
        let find = |out| unsafe { driver.cuModuleGetFunction(out, self.handle, symbol.as_ptr()) };
        output(ptr::null_mut(), find).map_err(|error| missing(error, "kernel", symbol))
    }

    /// Returns the address and the size of a variable.
    pub fn global(&self, symbol: &CStr) -> Result<(usize, usize)> {
        let (_entered, driver, mut size) = (self.context.enter()?, self.context.driver, 0);
        // SAFETY: the module is live.
        let address = output(0, |out| unsafe {
            driver.cuModuleGetGlobal_v2(out, &mut size, self.handle, symbol.as_ptr())
        });
        Ok((address.map_err(|error| missing(error, "variable", symbol))? as usize, size))
    }

    /// Keeps the module loaded for the rest of the process, because a graph uses it.
    pub(super) fn keep_loaded(&self) {
        self.is_in_graph.store(true, Relaxed);
    }
}

impl Drop for LoadedModule {
    fn drop(&mut self) {
        if !*self.is_in_graph.get_mut() {
            let Self { context, handle, .. } = *self;
            // SAFETY: the driver first waits for the running kernels.
            let _ = context.clean_up(|_| unsafe { context.driver.cuModuleUnload(handle) });
        }
    }
}

fn explain(error: Error, context: CudaContext) -> Error {
    use CUresult::*;
    if is_code(&error, CUDA_ERROR_NO_BINARY_FOR_GPU) {
        let Ok(capability) = Device::of(context).and_then(Device::capability) else { return error };
        error.with_remedy(format!(
            "this device needs code for sm_{capability}, or PTX that is no newer"
        ))
    } else if is_code(&error, CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
        error.with_remedy("the compiler is newer than the driver, so make a cubin instead of PTX")
    } else if is_code(&error, CUDA_ERROR_INVALID_PTX) {
        error.with_kind(Kind::Compile)
    } else {
        error
    }
}

fn missing(error: Error, what: &str, symbol: &CStr) -> Error {
    // The second is for a variable that has a kernel's name.
    let codes = [CUresult::CUDA_ERROR_NOT_FOUND, CUresult::CUDA_ERROR_INVALID_VALUE];
    if !codes.into_iter().any(|code| is_code(&error, code)) {
        return error;
    }
    Error::new(Kind::NotFound, format!("the module has no {what} {symbol:?}"))
        .with_native(error.native)
        .with_remedy("declare it extern \"C\", or list it in the compile options' `instances`")
}
