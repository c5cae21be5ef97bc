//! Allocating, copying and filling the application's memory.

mod allocator;
mod copy;
mod fill;
mod heap;
mod pool;
mod scratch;

pub use allocator::{Allocator, Allocators};
pub use copy::copy;
pub use fill::{MAX_PATTERN_SIZE, fill};
pub use heap::{AllocationRequest, allocate, free};
pub use pool::Pool;
pub(super) use scratch::with_scratch;
