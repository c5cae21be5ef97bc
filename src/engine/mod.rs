//! Requests: splitting them, scheduling their pieces on workers, and completing them.

mod completion;
mod context;
mod exit;
mod file;
mod future;
mod ledger;
mod outcome;
mod plan;
mod request;
mod strategy;
mod submit;
mod workers;

pub use context::Context;
pub use file::{File, FileOptions};
pub use future::Future;
pub use outcome::Outcome;
pub use submit::IoOptions;
