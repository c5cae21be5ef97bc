//! Short cuts around the pipeline, each for one kind of request with a single range.

pub(crate) mod append;
mod cache;
pub(crate) mod host;
pub(crate) mod in_steps;
pub(crate) mod inline;
pub(crate) mod mapped;
pub(crate) mod shared;
