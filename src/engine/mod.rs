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
mod job;
mod options;
mod plan;
mod request;
mod resources;
mod route;
mod snapshot;
mod start;
mod strided;
mod submit;

pub use context::Context;
pub use file::File;
pub(crate) use future::Future;
pub(crate) use options::RequestOrder;
pub use options::{FileOptions, IoOptions};
pub(crate) use request::completion::Callback;
pub(crate) use request::outcome::Outcome;
pub(crate) use route::batch::builder::{BatchBuilder, MAX_ITEMS};
pub(crate) use route::batch::submit_batch;
pub(crate) use route::single::indirect::IndirectArguments;
pub(crate) use route::stream::prepare_stream;
pub(crate) use strided::{Dimension, MAX_DIMENSIONS};

// The array layer makes work of its own with these.
pub(crate) use self::call::CheckedCall;
pub(crate) use self::exit::{ClosedAtExit, close_at_exit, prepare as prepare_exit};
pub(crate) use self::handle::OpenHandle;
pub(crate) use self::job::{JobHold, held_job};
pub(crate) use self::plan::{MIN_SHARED_TASK, TaskSizes};
pub(crate) use self::request::TrackedWork;
pub(crate) use self::request::tracker::{RequestTracker, Trackers};
pub(crate) use self::request::work::{DevicePath, RequestTarget, Routes, Work};
pub(crate) use self::request::workers::block_in_place;
pub(crate) use self::route::cufile::{cufile_for, may_use_cufile};
pub(crate) use self::snapshot::{CopyOrder, Snapshot, Source};
pub(crate) use self::strided::StridedRuns;
pub(crate) use self::submit::start_call;
