//! cuFile: its driver, and the files and buffers that are registered with it.

pub(crate) mod batch;
pub(crate) mod buffers;
mod driver;
mod handle;
mod library;
pub(crate) mod properties;
mod queued;

pub(crate) use driver::is_open;
pub use driver::{open, version};
pub(crate) use handle::CuFileHandle;
pub(crate) use queued::StreamTransfer;
