//! Requests: splitting them, scheduling their pieces on workers, and completing them.

mod backlog;
mod batch;
mod checks;
mod completion;
mod context;
mod exit;
mod file;
mod file_order;
mod future;
mod heralds;
mod indirect;
mod ledger;
mod merge;
pub(crate) mod outcome;
mod plan;
mod request;
mod selection;
mod single;
mod small_reads;
mod start;
mod strategy;
mod stream;
mod submit;
mod trace;
mod work;
mod workers;

pub use batch::{BatchBuilder, MOST_ITEMS, submit_batch};
pub use completion::Callback;
pub use context::Context;
pub use file::{File, FileOptions};
pub use future::Future;
pub use indirect::Places;
pub use outcome::Outcome;
pub use selection::{Dimension, MOST_DIMENSIONS};
pub use stream::prepare_stream;
pub use submit::{IoOptions, Timing};

// For work that a higher layer makes.
pub(crate) use self::ledger::{Ledger, Ledgers};
pub(crate) use self::plan::SMALLEST_SHARED;
pub(crate) use self::selection::Selection;
pub(crate) use self::start::start_order;
pub(crate) use self::strategy::{TaskSizes, cufile_for, may_use_cufile};
pub(crate) use self::work::{Booking, Order, Work};
#[cfg(feature = "hdf5")]
pub(crate) use self::workers::with_stand_in;
