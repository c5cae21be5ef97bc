//! cuFile: its driver, and the files and buffers that are registered with it.

pub mod batch;
pub mod buffers;
mod driver;
mod handle;
mod library;
pub mod properties;
mod queued;

pub use driver::{is_open, open, version};
pub use handle::CuFileHandle;
pub use queued::StreamTransfer;
