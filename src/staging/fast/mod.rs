//! Short cuts around the pipeline, each for one kind of request with a single range.

pub mod append;
mod cache;
pub mod host;
pub mod inline;
pub mod mapped;
pub mod shared;
