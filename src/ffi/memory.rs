use std::ffi::c_void;
use std::ptr;

use super::boundary::{self, guard};
use super::status::kvikio_status;
use crate::cuda::{Location, MemoryKind, device, memory};

/// Host memory that CUDA does not know.
pub const KVIKIO_MEMORY_PAGEABLE: i32 = 1;
/// Host memory that CUDA has pinned.
pub const KVIKIO_MEMORY_PINNED: i32 = 2;
/// Device memory, from a stream-ordered pool too.
pub const KVIKIO_MEMORY_DEVICE: i32 = 3;
/// Managed memory.
pub const KVIKIO_MEMORY_MANAGED: i32 = 4;

/// Gets the number of visible GPUs, initialising CUDA. Where there is none, stores 0 and fails with
/// KVIKIO_ERROR_UNAVAILABLE and the reason.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_device_count(out: *mut i32) -> kvikio_status {
    unsafe { boundary::produce(out, 0, device::count) }
}

/// Allocates memory on a device, in its primary context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_device_alloc(
    device: i32,
    size: usize,
    out: *mut *mut c_void,
) -> kvikio_status {
    unsafe { boundary::produce(out, ptr::null_mut(), || Ok(memory::allocate(device, size)? as _)) }
}

/// Frees memory from kvikio_device_alloc.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_device_free(pointer: *mut c_void) -> kvikio_status {
    guard(|| if pointer.is_null() { Ok(()) } else { unsafe { memory::free(pointer as usize) } })
}

/// Gets the kind of memory that `pointer` points to: a KVIKIO_MEMORY_ constant.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_memory_kind(
    pointer: *const c_void,
    out: *mut i32,
) -> kvikio_status {
    unsafe {
        boundary::produce(out, 0, || {
            Ok(match Location::of(pointer as usize, 0)?.kind {
                MemoryKind::Pageable => KVIKIO_MEMORY_PAGEABLE,
                MemoryKind::Pinned => KVIKIO_MEMORY_PINNED,
                MemoryKind::Device => KVIKIO_MEMORY_DEVICE,
                MemoryKind::Managed => KVIKIO_MEMORY_MANAGED,
            })
        })
    }
}

/// Copies between any two kinds of memory, after earlier work on the default stream, and waits.
/// The ranges must not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_memory_copy(
    to: *mut c_void,
    from: *const c_void,
    size: usize,
) -> kvikio_status {
    guard(|| {
        if size == 0 {
            return Ok(());
        }
        boundary::not_null(to, "to")?;
        boundary::not_null(from, "from")?;
        unsafe { memory::copy(to as usize, from as usize, size) }
    })
}
