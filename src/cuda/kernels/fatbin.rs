//! Loading an embedded fatbin, and launching its kernels.

use std::ffi::{CStr, c_uint, c_void};
use std::ptr;

use cudarc::driver::sys::CUfunction;
use smallvec::SmallVec;

use crate::cuda::{EnteredContext, Stream};
use crate::dylib::output;
use crate::error::Result;

/// Gives an image the alignment that the driver needs.
#[repr(align(16))]
pub(super) struct Aligned<T: ?Sized>(pub T);

/// Loads a fatbin for good, and returns a function that finds its kernels by name.
pub(super) fn load(
    entered: &EnteredContext,
    image: &'static Aligned<[u8]>,
) -> Result<impl Fn(&CStr) -> Result<CUfunction>> {
    let (driver, image) = (entered.context.driver, image.0.as_ptr());
    // SAFETY: a context is current, and the image is a whole fatbin.
    let module =
        output(ptr::null_mut(), |out| unsafe { driver.cuModuleLoadData(out, image.cast()) })?;
    Ok(move |name: &CStr| {
        // SAFETY: the module is never unloaded.
        output(ptr::null_mut(), |out| unsafe {
            driver.cuModuleGetFunction(out, module, name.as_ptr())
        })
    })
}

/// Queues a kernel whose arguments have 64 bits, but for the last.
///
/// # Safety
/// The values are the kernel's arguments, and meet its contract.
pub(super) unsafe fn launch<const N: usize, T>(
    kernel: CUfunction,
    stream: &Stream,
    blocks: usize,
    threads: usize,
    (mut values, mut last): ([usize; N], T),
) -> Result<()> {
    let leading = values.iter_mut().map(|value| ptr::from_mut(value).cast());
    let mut arguments: SmallVec<[*mut c_void; 4]> =
        leading.chain([(&raw mut last).cast()]).collect();
    let (arguments, extra) = (arguments.as_mut_ptr(), ptr::null_mut());
    let (driver, grid, block) = (stream.driver, blocks as c_uint, threads as c_uint);
    // SAFETY: the caller's promise.
    unsafe {
        driver.cuLaunchKernel(kernel, grid, 1, 1, block, 1, 1, 0, stream.handle, arguments, extra)
    }
}
