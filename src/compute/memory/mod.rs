//! Allocating, copying and filling the application's memory.

mod allocator;
mod copy;
mod fill;
mod heap;
mod pool;
mod scratch;

pub(crate) use allocator::{Allocator, Allocators};
pub use copy::copy;
pub(crate) use fill::{MAX_PATTERN_SIZE, fill};
pub(crate) use heap::{AllocationRequest, allocate, free};
pub(crate) use pool::Pool;
pub(super) use scratch::with_scratch;
