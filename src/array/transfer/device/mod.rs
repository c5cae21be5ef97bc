//! Decoding a request's chunks on the GPU.
//!
//! Threads send stored bytes to a *batch*, which has chunks of one *kind*: one recipe and one
//! conversion. Once it is full and all bytes have arrived, its kernels decode the chunks and place
//! their elements. The host decodes whatever the kernels decline, or do not get to in time.

mod batch;
mod choice;
mod layout;
mod pieces;
mod queue;

pub(crate) use choice::DevicePlan;
pub(crate) use pieces::pieces_of;
pub(crate) use queue::{BatchQueue, Candidate, Room};
