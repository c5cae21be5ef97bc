//! Choosing and describing GPUs.

use std::ffi::{c_char, c_void};

use super::boundary::{self, guard};
use super::extensible;
use super::status::kvikio_status;
use crate::config::ranks;
use crate::cuda::device::{self, Attribute::*, Device};
use crate::cuda::{CudaContext, current};
use crate::error::Result;

/// As a device number: the device of the thread's CUDA context. For a thread without a context,
/// this is the device that the process selected last, or else the first device on which the library
/// created something, or else device 0.
pub const KVIKIO_DEVICE_CURRENT: i32 = -1;

/// Returns the device's number, or `None` for KVIKIO_DEVICE_CURRENT.
pub(super) fn explicit_device(device: i32) -> Option<i32> {
    (device != KVIKIO_DEVICE_CURRENT).then_some(device)
}

/// Returns the CUDA context in which to create something on the device.
pub(super) fn context_of(device: i32) -> Result<CudaContext> {
    current::context(explicit_device(device))
}

/// The main properties of a GPU.
#[repr(C)]
pub struct kvikio_device_properties {
    /// Set this to sizeof(kvikio_device_properties) before the call.
    pub struct_size: usize,
    /// The model's name, such as "NVIDIA H200".
    pub name: [c_char; 256],
    /// The device's UUID, which is the same however each process numbers the devices.
    pub uuid: [u8; 16],
    /// The size of the device's memory, in bytes.
    pub total_memory: usize,
    /// The compute capability, as 10 * major + minor.
    pub capability: i32,
    /// The number of multiprocessors.
    pub multiprocessors: i32,
    /// The number of threads in a warp.
    pub warp_size: i32,
    /// The most threads in a block. A kernel may allow fewer: see
    /// KVIKIO_FUNCTION_MAX_THREADS_PER_BLOCK.
    pub max_threads_per_block: i32,
    /// The most threads that run on one multiprocessor at a time.
    pub max_threads_per_multiprocessor: i32,
    /// The most shared memory for a block, static and dynamic together.
    pub max_shared_bytes_per_block: i32,
}

extensible::sizes!(kvikio_device_properties: 312);

fn properties(device: Device) -> Result<kvikio_device_properties> {
    Ok(kvikio_device_properties {
        struct_size: 0,
        name: boundary::fixed_text(&device.name()?),
        uuid: device.uuid()?,
        total_memory: device.total_memory()?,
        capability: device.capability()?,
        multiprocessors: device.get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        warp_size: device.get(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
        max_threads_per_block: device.get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        max_threads_per_multiprocessor: device
            .get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
        max_shared_bytes_per_block: device
            .get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
    })
}

/// Gets the newest CUDA version that the driver supports, as 1000 * major + 10 * minor. Does not
/// start CUDA. Fails with KVIKIO_ERROR_UNAVAILABLE if there is no driver.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_driver_version(out: *mut i32) -> kvikio_status {
    boundary::produce(out, device::driver_version)
}

/// Starts CUDA, and gets the number of visible GPUs. If there is no GPU, stores 0 and fails with
/// KVIKIO_ERROR_UNAVAILABLE and the reason: no driver, too old a driver, or no visible device.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_device_count(out: *mut i32) -> kvikio_status {
    boundary::produce(out, device::count)
}

/// Gets the device that KVIKIO_DEVICE_CURRENT means on this thread. Starts no CUDA context.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_current_device(out: *mut i32) -> kvikio_status {
    boundary::produce(out, || Ok(current::device(None)?.ordinal))
}

/// Makes the device's primary context the thread's current one, as cudaSetDevice does. The device
/// also becomes the current device of all threads that have no CUDA context.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub extern "C" fn kvikio_device_select(device: i32) -> kvikio_status {
    guard(|| current::select(current::device(explicit_device(device))?.ordinal))
}

/// Gets this process's rank on its node, from the launcher's environment variables. The rank is 0
/// if no such variable is set. Needs neither MPI nor a GPU.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_local_rank(out: *mut i32) -> kvikio_status {
    boundary::produce(out, ranks::local_rank)
}

/// Selects the device whose number is kvikio_local_rank modulo kvikio_device_count. No other device
/// is touched. `device`, unless NULL, gets the number.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_device_select_by_rank(device: *mut i32) -> kvikio_status {
    guard(|| {
        boundary::store(device, 0);
        let chosen = ranks::local_rank()? % device::count()?;
        current::select(chosen).map(|()| boundary::store(device, chosen))
    })
}

/// Gets the device's name, memory size and limits. Starts no CUDA context.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_device_get_properties(
    device: i32,
    out: *mut kvikio_device_properties,
) -> kvikio_status {
    extensible::fill(out, || properties(current::device(explicit_device(device))?))
}

/// Gets any property of the device, by its CUdevice_attribute number. Starts no CUDA context.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_device_get_attribute(
    device: i32,
    attribute: i32,
    out: *mut i32,
) -> kvikio_status {
    boundary::produce(out, || current::device(explicit_device(device))?.get_by_number(attribute))
}

/// Gets the device's free memory: the bytes that no process has allocated. Starts the device's CUDA
/// context.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_device_available_bytes(
    device: i32,
    out: *mut usize,
) -> kvikio_status {
    boundary::produce(out, || {
        device::free_memory(current::context_for_query(explicit_device(device))?)
    })
}

/// Waits for all of this process's work on the device. This invalidates any graph capture there.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub extern "C" fn kvikio_device_synchronize(device: i32) -> kvikio_status {
    guard(|| device::synchronize(current::context_for_query(explicit_device(device))?))
}

/// Gets the CUcontext that the library uses for the device. This is the primary context, or for
/// KVIKIO_DEVICE_CURRENT the thread's current context if it has one. Do not release the context.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_device_handle(device: i32, out: *mut *mut c_void) -> kvikio_status {
    boundary::produce(
        out,
        || Ok(current::context_for_query(explicit_device(device))?.handle() as _),
    )
}
