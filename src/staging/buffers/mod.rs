//! Bounce buffers: pinned host memory that bytes pass through on their way to or from a device.

pub(crate) mod bounce;
pub(crate) mod pool;
pub(crate) mod ring;
pub(crate) mod step_ring;
