//! The C API. Each export checks its arguments, converts them, and calls the layers below.
//!
//! The `///` comments of exports are copied into include/kvikio/kvikio.h, so they speak to C
//! programmers. The first sentence of a function's comment is also its line in docs/reference.md.

#![allow(non_camel_case_types)]
// Every unsafe function here has the one contract at the top of kvikio.h: each pointer is NULL, or
// valid for what the function does with it. Only `boundary` and `extensible` dereference pointers.
#![allow(unsafe_op_in_unsafe_fn, clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks)]

mod allocator;
mod array;
mod array_create;
mod array_resize;
mod array_transfer;
mod batch;
mod boundary;
mod compile;
mod context;
mod cufile;
mod device;
mod element;
mod endpoint;
mod event;
mod extensible;
mod file;
mod function;
mod future;
mod graph;
mod group;
mod indirect;
mod kernel;
mod launch;
mod mapping;
mod memory;
mod memory_kind;
mod module;
mod monitor;
mod pool;
mod remote;
mod series;
mod status;
mod stream;
mod strided;
mod summary;
mod system;
mod transfer;
mod version;

pub use self::{
    allocator::*, array::*, array_create::*, array_resize::*, array_transfer::*, batch::*,
    compile::*, context::*, cufile::*, device::*, element::*, endpoint::*, event::*, file::*,
    function::*, future::*, graph::*, group::*, indirect::*, kernel::*, launch::*, mapping::*,
    memory::*, memory_kind::*, module::*, monitor::*, pool::*, remote::*, series::*, status::*,
    stream::*, strided::*, summary::*, system::*, transfer::*, version::*,
};
