//! Requests of many items, each of which has a result of its own.

pub(crate) mod builder;
mod call;
mod files;
mod layout;
mod order;
mod paths;
pub(crate) mod results;
mod work;

use self::builder::BatchBuilder;
use crate::engine::future::Future;
use crate::engine::options::IoOptions;
use crate::engine::submit::start_call;
use crate::error::Result;
use crate::storage::Direction;

/// Starts the batch whose items `fill` adds.
///
/// # Safety
/// The memory stays valid, and otherwise unused, until the request completes. So does any stream.
pub(crate) unsafe fn submit_batch(
    direction: Direction,
    options: IoOptions,
    fill: impl FnOnce() -> Result<BatchBuilder>,
) -> Result<Future> {
    // SAFETY: the caller keeps the memory valid.
    let started = unsafe { start_call(options, || fill()?.finish(options)) };
    started.map_err(|error| error.during(format!("batched {}", direction.verb())))
}
