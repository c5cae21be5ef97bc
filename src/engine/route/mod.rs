//! The ways in which a checked call becomes work.

pub mod batch;
pub mod cufile;
pub mod single;
pub mod small_reads;
pub mod stream;
