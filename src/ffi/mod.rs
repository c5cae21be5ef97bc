//! The C API. Each export checks its arguments, converts them, and calls the layers below.
//!
//! Doc comments here are copied into include/kvikio/kvikio.h, so they speak to C programmers. The
//! safety contract of every export is the one at the top of that header: each pointer is NULL or
//! valid for what the function does with it.

#![allow(non_camel_case_types, clippy::missing_safety_doc)]
// The contract above is the one reason for nearly every `unsafe` block; the others give theirs.
#![allow(clippy::undocumented_unsafe_blocks)]

mod batch;
mod boundary;
mod context;
mod cufile;
mod file;
mod future;
mod memory;
mod module;
mod status;
mod strided;
mod transfer;
mod version;

pub use batch::*;
pub use context::*;
pub use cufile::*;
pub use file::*;
pub use future::*;
pub use memory::*;
pub use module::*;
pub use status::*;
pub use strided::*;
pub use transfer::*;
pub use version::*;
