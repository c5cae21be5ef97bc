//! The built-in kernels. `make kernels` compiles them, so users need no CUDA compiler.

use std::collections::HashMap;
use std::ffi::{c_uint, c_void};
use std::ptr;
use std::sync::Mutex;

use cudarc::driver::sys::CUfunction;

use super::loader::output;
use super::{Entered, Stream};
use crate::error::Result;
use crate::process::PerProcess;
use crate::sync::lock;

#[repr(align(16))]
struct Aligned<T: ?Sized>(T);

static FATBIN: &Aligned<[u8]> = &Aligned(*include_bytes!("kernels.fatbin"));

/// copy.cu, loaded into one context.
#[derive(Clone, Copy)]
pub struct CopyKernel(CUfunction);

// SAFETY: any thread may launch a function.
unsafe impl Send for CopyKernel {}
// SAFETY: as above.
unsafe impl Sync for CopyKernel {}

impl CopyKernel {
    /// Loads the kernel on its first use in a context, for good. None if that has failed.
    pub fn of(entered: &Entered) -> Option<Self> {
        static LOADED: PerProcess<Mutex<HashMap<u64, Option<CopyKernel>>>> = PerProcess::new();
        let load = || {
            let failed = |error: &_| log::warn!("the copy kernel cannot be used: {error}");
            Self::load(entered).inspect_err(failed).ok()
        };
        *lock(LOADED.get_or_init(Mutex::default)).entry(entered.context.id).or_insert_with(load)
    }

    fn load(entered: &Entered) -> Result<Self> {
        let (driver, image, name) = (entered.context.driver, FATBIN.0.as_ptr(), c"kvikio_copy");
        // SAFETY: a context is current, and the image is a whole fatbin.
        unsafe {
            let module = output(ptr::null_mut(), |out| driver.cuModuleLoadData(out, image.cast()))?;
            output(ptr::null_mut(), |out| driver.cuModuleGetFunction(out, module, name.as_ptr()))
                .map(Self)
        }
    }

    /// # Safety
    /// The kernel's context is current and can reach both ranges, which stay valid, and otherwise
    /// unused, until `stream` has been waited for.
    pub unsafe fn launch(self, stream: &Stream, to: usize, from: usize, size: usize) -> Result<()> {
        const THREADS: c_uint = 256;
        // One load for each thread, so that all of them are in flight at once.
        let blocks = size.div_ceil(16 * THREADS as usize) as c_uint;
        let mut values = [to, from, size];
        let mut arguments = values.each_mut().map(|value| ptr::from_mut(value).cast::<c_void>());
        let (arguments, extra) = (arguments.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the caller's promise, and the arguments are the kernel's.
        unsafe {
            stream.driver.cuLaunchKernel(
                self.0,
                blocks,
                1,
                1,
                THREADS,
                1,
                1,
                0,
                stream.handle,
                arguments,
                extra,
            )
        }
    }
}
