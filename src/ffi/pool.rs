//! Pools of device or pinned memory.

use std::ffi::c_void;
use std::sync::Arc;

use super::boundary::{self, guard};
use super::device::explicit_device;
use super::extensible;
use super::memory_kind::memory_kind;
use super::status::kvikio_status;
use crate::compute::memory::Pool;

/// A pool, which keeps freed device or pinned memory for reuse. To allocate from a pool, name it in
/// the options of kvikio_memory_alloc.
pub struct kvikio_pool(pub(super) Arc<Pool>);

/// Options for a new pool.
#[repr(C)]
pub struct kvikio_pool_options {
    /// Set this to sizeof(kvikio_pool_options).
    pub struct_size: usize,
    /// The most bytes that may be in use, as for kvikio_pool_set_limit.
    pub limit: usize,
}

/// A pool's memory use.
#[repr(C)]
pub struct kvikio_pool_usage {
    /// Set this to sizeof(kvikio_pool_usage) before the call.
    pub struct_size: usize,
    /// The bytes that have been requested, and not yet freed.
    pub used: usize,
    /// The bytes that the pool holds, in use or not. The driver reserves memory in large steps.
    pub total: usize,
    /// The limit on `used`; 0 for no limit.
    pub limit: usize,
}

extensible::sizes!(kvikio_pool_options: 16);
extensible::sizes!(kvikio_pool_usage: 32);

fn limit_or_none(limit: usize) -> Option<usize> {
    (limit != 0).then_some(limit)
}

/// Creates a pool of KVIKIO_MEMORY_DEVICE or KVIKIO_MEMORY_PINNED memory, for one device.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_pool_create(
    kind: i32,
    device: i32,
    options: *const kvikio_pool_options,
    out: *mut *mut kvikio_pool,
) -> kvikio_status {
    boundary::produce_handle(out, || {
        let limit = limit_or_none(extensible::read(options)?.limit);
        Pool::new(memory_kind(kind)?, explicit_device(device), limit).map(kvikio_pool)
    })
}

/// Gets the pool's used bytes, total bytes and limit.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_pool_get_usage(
    pool: *const kvikio_pool,
    out: *mut kvikio_pool_usage,
) -> kvikio_status {
    extensible::fill(out, || {
        let pool = &boundary::required(pool, "pool")?.0;
        let (total, limit) = (pool.driver_pool.reserved()?, pool.limit().unwrap_or(0));
        Ok(kvikio_pool_usage { struct_size: 0, used: pool.used(), total, limit })
    })
}

/// Sets the most bytes that may be in use, or 0 for no limit. An allocation past the limit fails
/// with KVIKIO_ERROR_OUT_OF_MEMORY. A wait for a stream releases unused memory past the limit.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_pool_set_limit(
    pool: *mut kvikio_pool,
    limit: usize,
) -> kvikio_status {
    guard(|| boundary::required(pool, "pool")?.0.set_limit(limit_or_none(limit)))
}

/// Releases the pool's unused memory, down to a total of `keep` bytes. Memory that was freed on a
/// stream counts as unused once that stream has been waited for.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_pool_trim(pool: *mut kvikio_pool, keep: usize) -> kvikio_status {
    guard(|| boundary::required(pool, "pool")?.0.driver_pool.trim(keep))
}

/// Gets the pool's CUmemoryPool, which lasts as long as the pool. Memory that is allocated through
/// this handle counts in `total`, but neither in `used` nor against the limit.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_pool_handle(
    pool: *const kvikio_pool,
    out: *mut *mut c_void,
) -> kvikio_status {
    boundary::produce(out, || Ok(boundary::required(pool, "pool")?.0.driver_pool.handle() as _))
}

/// Frees the pool's handle. The pool itself lasts until its last allocation is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_pool_free(pool: *mut kvikio_pool) {
    boundary::free_handle(pool)
}
