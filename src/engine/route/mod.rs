//! The ways in which a checked call becomes work.

pub(crate) mod batch;
pub(crate) mod cufile;
pub(crate) mod single;
pub(crate) mod small_reads;
pub(crate) mod stream;
