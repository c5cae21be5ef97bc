//! The application's own allocators.

use std::ffi::c_void;

use super::boundary::{guard, null_error};
use super::context::{kvikio_context, or_default};
use super::extensible;
use super::memory_kind::memory_kind;
use super::status::kvikio_status;
use crate::compute::memory::Allocator;

/// The application's own allocator. The two functions may be called on any thread, with a CUDA
/// context of `device` current. They may call this library, but must not allocate through the same
/// allocator. If the stream is being captured, the memory must last as long as the graph.
#[repr(C)]
pub struct kvikio_allocator {
    /// Set this to sizeof(kvikio_allocator).
    pub struct_size: usize,
    /// The first argument of both functions.
    pub user: *mut c_void,
    /// Returns memory that later work on the stream can use, aligned to at least 64 bytes, or NULL.
    /// `size` is never 0.
    pub alloc: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            size: usize,
            device: i32,
            stream: *mut c_void,
        ) -> *mut c_void,
    >,
    /// Frees memory from `alloc`. Work that is queued on the stream may still be using the memory.
    pub release: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            pointer: *mut c_void,
            size: usize,
            device: i32,
            stream: *mut c_void,
        ),
    >,
}

extensible::sizes!(kvikio_allocator: 32);

/// A `kvikio_allocator` whose two functions are both set.
struct UserAllocator(kvikio_allocator);

// SAFETY: the caller allows the calls on any thread.
unsafe impl Send for UserAllocator {}
// SAFETY: as above.
unsafe impl Sync for UserAllocator {}

impl Allocator for UserAllocator {
    fn allocate(&self, size: usize, device: i32, stream: usize) -> usize {
        let kvikio_allocator { alloc, user, .. } = self.0;
        alloc.map_or(0, |alloc| unsafe { alloc(user, size, device, stream as _) } as usize)
    }

    unsafe fn free(&self, address: usize, size: usize, device: i32, stream: usize) {
        self.0
            .release
            .inspect(|release| release(self.0.user, address as _, size, device, stream as _));
    }
}

/// Makes kvikio_memory_alloc use `allocator` for device, managed or pinned memory. A pool in the
/// options takes precedence. Reductions take their scratch memory from the allocator for device
/// memory, except in a graph. NULL restores the driver's allocator.
///
/// The struct is copied, and memory always goes back to the allocator that it came from.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_context_set_allocator(
    context: *mut kvikio_context,
    kind: i32,
    allocator: *const kvikio_allocator,
) -> kvikio_status {
    guard(|| {
        let mut checked: Option<Box<dyn Allocator>> = None;
        if !allocator.is_null() {
            let given = extensible::read(allocator)?;
            given.alloc.ok_or_else(|| null_error("allocator->alloc"))?;
            given.release.ok_or_else(|| null_error("allocator->release"))?;
            checked = Some(Box::new(UserAllocator(given)));
        }
        or_default(context)?.allocators.set(memory_kind(kind)?, checked)
    })
}
