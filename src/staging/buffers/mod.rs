//! Bounce buffers: pinned host memory that bytes pass through on their way to or from a device.

pub mod bounce;
pub mod pool;
pub mod ring;
