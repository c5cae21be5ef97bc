//! Turns calls into requests, runs their tasks on worker threads, and completes them.
//!
//! `submit` checks a call, a `route` makes work of it, `admit` registers that work as a `request`,
//! and the caller gets a `future`.

mod admit;
mod call;
mod checks;
mod context;
mod exit;
mod file;
mod future;
mod handle;
mod options;
mod plan;
mod request;
mod resources;
mod route;
mod start;
mod strided;
mod submit;

pub use context::Context;
pub use file::File;
pub use future::Future;
pub use options::{FileOptions, IoOptions, RequestOrder};
pub use request::completion::Callback;
pub use request::outcome::Outcome;
pub use route::batch::builder::{BatchBuilder, MAX_ITEMS};
pub use route::batch::submit_batch;
pub use route::single::indirect::IndirectArguments;
pub use route::stream::prepare_stream;
pub use strided::{Dimension, MAX_DIMENSIONS};

// The array layer makes work of its own with these.
pub use self::call::CheckedCall;
pub use self::handle::OpenHandle;
pub use self::plan::{MIN_SHARED_TASK, TaskSizes};
pub use self::request::TrackedWork;
pub use self::request::tracker::Trackers;
pub use self::request::work::{DevicePath, RequestTarget, Routes, Work};
#[cfg(feature = "hdf5")]
pub use self::request::workers::block_in_place;
pub use self::route::cufile::{cufile_for, may_use_cufile};
pub use self::strided::StridedRuns;
pub use self::submit::start_call;
