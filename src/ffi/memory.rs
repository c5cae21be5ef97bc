//! Describing, allocating, copying and filling memory.

use std::ffi::c_void;

use super::boundary::{self, guard};
use super::context::{kvikio_context, or_default};
use super::device::explicit_device;
use super::extensible;
use super::memory_kind::{memory_kind, number_of};
use super::pool::kvikio_pool;
use super::status::kvikio_status;
use crate::compute::memory::{self, AllocationRequest, MAX_PATTERN_SIZE};
use crate::compute::stream::StreamHandle;
use crate::cuda::{CudaContext, Location, MemoryKind};
use crate::error::{Error, Result};

/// Order the call on the options' `stream`, and do not wait for the work. This is the same bit as
/// KVIKIO_IO_ON_STREAM.
pub const KVIKIO_MEMORY_ON_STREAM: u64 = 0x20000;

/// Options for allocating, freeing, copying and filling. One value can serve all four.
#[repr(C)]
pub struct kvikio_memory_options {
    /// Set this to sizeof(kvikio_memory_options).
    pub struct_size: usize,
    /// KVIKIO_MEMORY_ON_STREAM, or 0.
    pub flags: u64,
    /// The context whose counters and allocators are used.
    pub context: *mut kvikio_context,
    /// With KVIKIO_MEMORY_ON_STREAM: the stream. Without that flag, this must be NULL.
    pub stream: *mut c_void,
    /// The pool to allocate from. The other calls ignore it.
    pub pool: *mut kvikio_pool,
}

/// A description of the allocation that a pointer lies in.
#[repr(C)]
pub struct kvikio_memory_info {
    /// Set this to sizeof(kvikio_memory_info) before the call.
    pub struct_size: usize,
    /// A KVIKIO_MEMORY_ constant.
    pub kind: i32,
    /// The device's number; -1 for pageable memory.
    pub device: i32,
    /// The CUcontext that the library uses for the memory; NULL for pageable memory.
    pub cuda_context: *mut c_void,
    /// The start of the allocation; NULL if it is not known, as for pageable memory.
    pub base: *mut c_void,
    /// The size of the allocation, in bytes; 0 if `base` is NULL.
    pub size: usize,
}

extensible::sizes!(kvikio_memory_options: 40);
extensible::sizes!(kvikio_memory_info: 40);

unsafe fn read(
    options: *const kvikio_memory_options,
) -> Result<(kvikio_memory_options, Option<StreamHandle>)> {
    let given = extensible::read(options)?;
    boundary::check_flags(given.flags, KVIKIO_MEMORY_ON_STREAM, "KVIKIO_MEMORY_")?;
    if given.flags == 0 && !given.stream.is_null() {
        return Err(Error::invalid("the options name a stream")
            .with_remedy("also set KVIKIO_MEMORY_ON_STREAM"));
    }
    let stream = (given.flags != 0).then(|| StreamHandle::new(given.stream as usize));
    Ok((given, stream))
}

/// Gets the kind of memory that `pointer` points to: KVIKIO_MEMORY_PAGEABLE, _PINNED, _DEVICE or _MANAGED.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_memory_kind(
    pointer: *const c_void,
    out: *mut i32,
) -> kvikio_status {
    boundary::produce(out, || Ok(number_of(Location::of(pointer as usize, 0)?.kind)))
}

/// Gets the kind, the device and the allocation of any pointer, whoever allocated the memory.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_memory_get_info(
    pointer: *const c_void,
    out: *mut kvikio_memory_info,
) -> kvikio_status {
    let describe = || {
        let (range, location) = Location::with_range(pointer as usize)?;
        let (kind, context) = (location.kind, location.owner());
        let range = if context.is_none() || range.is_empty() { 0..0 } else { range };
        Ok(kvikio_memory_info {
            struct_size: 0,
            kind: number_of(kind),
            device: context.map_or(Ok(-1), CudaContext::device)?,
            cuda_context: context.map_or(0, CudaContext::handle) as _,
            base: range.start as _,
            size: range.len(),
        })
    };
    extensible::fill(out, describe)
}

/// Allocates memory of a KVIKIO_MEMORY_ kind. A size of 0 gives a pointer too. Pageable memory
/// needs no GPU, and ignores `device`. With a stream or a pool, KVIKIO_DEVICE_CURRENT means the
/// device of that stream or pool.
///
/// On a stream, only later work on that stream may use the memory, until the stream has been waited
/// for. Device memory then comes from the device's own pool, unless the options name another.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_memory_alloc(
    kind: i32,
    device: i32,
    size: usize,
    options: *const kvikio_memory_options,
    out: *mut *mut c_void,
) -> kvikio_status {
    boundary::produce(out, || {
        let (given, stream) = read(options)?;
        let pool = boundary::optional(given.pool).map(|pool| &pool.0);
        let (kind, device) = (memory_kind(kind)?, explicit_device(device));
        let request = AllocationRequest { kind, device, size, pool, stream };
        Ok(memory::allocate(&request, &or_default(given.context)?.scope())? as _)
    })
}

/// Frees memory from kvikio_memory_alloc, after earlier work on the default stream or the options'
/// stream. Any other pointer is refused. After a failure, the memory is still allocated.
///
/// On a stream, the call does not wait if the memory is a pool's or an allocator's, or is device
/// memory that was allocated on a stream.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_memory_free(
    pointer: *mut c_void,
    options: *const kvikio_memory_options,
) -> kvikio_status {
    guard(|| {
        let (_, stream) = read(options)?;
        if pointer.is_null() { Ok(()) } else { memory::free(pointer as usize, stream) }
    })
}

/// Copies between any two kinds of memory, whoever allocated them. Ranges that overlap are refused.
///
/// Without a stream, the copy runs after earlier work on the default stream, and the call waits for
/// it. On a stream, the call waits only if a range is pageable, or if the driver waits, as it may
/// between two pinned ranges.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_memory_copy(
    to: *mut c_void,
    from: *const c_void,
    size: usize,
    options: *const kvikio_memory_options,
) -> kvikio_status {
    guard(|| {
        let (given, stream) = read(options)?;
        if size == 0 {
            return Ok(());
        }
        boundary::not_null(to, "to")?;
        boundary::not_null(from, "from")?;
        memory::copy(to as usize, from as usize, size, stream, or_default(given.context)?.stats())
    })
}

/// Fills any kind of memory with `count` copies of a pattern. The pattern is 1 to 32 bytes of host
/// memory, and is read during the call. The fill is ordered, and waits, as kvikio_memory_copy does.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_memory_fill(
    to: *mut c_void,
    pattern: *const c_void,
    pattern_size: usize,
    count: usize,
    options: *const kvikio_memory_options,
) -> kvikio_status {
    guard(|| {
        let (given, stream) = read(options)?;
        if !(1..=MAX_PATTERN_SIZE).contains(&pattern_size) {
            return Err(Error::invalid(format!(
                "`pattern_size` is {pattern_size}, and must be from 1 to {MAX_PATTERN_SIZE}"
            )));
        }
        let location =
            Location::of(pattern as usize, 0).map_err(|error| error.during("`pattern`"))?;
        if location.kind == MemoryKind::Device {
            return Err(Error::invalid("`pattern` is device memory"));
        }
        // The pattern is copied, since it may lie in the range that is filled.
        let pattern = boundary::array(pattern.cast::<u8>(), pattern_size, "pattern")?.to_vec();
        if count == 0 {
            return Ok(());
        }
        boundary::not_null(to, "to")?;
        memory::fill(to as usize, &pattern, count, stream, or_default(given.context)?.stats())
    })
}
