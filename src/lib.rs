//! File I/O to and from GPU and host memory.
//!
//! The stable interface is the C API in [`ffi`]. The other modules are public for the `kvikio`
//! command, and may change. Imports point down the list below, never up.

#[cfg(not(all(target_os = "linux", target_pointer_width = "64", target_endian = "little")))]
compile_error!("kvikio supports 64-bit, little-endian Linux only");

pub mod ffi;

pub mod array;

pub mod engine;

pub mod compute;

pub mod compiler;

pub mod staging;

pub mod storage;

pub mod cuda;

pub mod config;
mod monitor;
mod profile;
pub mod stats;

pub mod logging;
mod process;

pub mod element;
pub mod error;
mod sync;

/// This library's version, as `major.minor.patch`.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
