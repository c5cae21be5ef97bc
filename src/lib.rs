//! File I/O to and from GPU and host memory.
//!
//! The stable interface is the C API in [`ffi`]. Imports point down the list of modules below,
//! never up, and docs/architecture.md says what each module is for.

#[cfg(not(all(target_os = "linux", target_pointer_width = "64", target_endian = "little")))]
compile_error!("kvikio supports 64-bit, little-endian Linux only");

#[doc(hidden)]
pub mod internal;

pub mod ffi;

mod array;

mod engine;

mod compute;

mod compiler;

mod staging;

mod storage;

mod cuda;

mod config;
mod monitor;
mod profile;
mod stats;

mod dylib;
mod logging;
mod process;

mod element;
mod error;
mod float8;
mod sync;

/// This library's version, as `major.minor.patch`.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
