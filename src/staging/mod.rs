//! Moves bytes between storage and memory, through bounce buffers where that is needed.
//!
//! A request is cut into `segment`s. The `pipeline` lays them out as a `pack` in one of the
//! `buffers`, reads or writes the pack with `pack_io`, and has `copy` move it to or from the
//! device.

mod buffers;
mod convert;
mod copy;
mod fast;
mod file_io;
mod host_copy;
mod pack;
mod pack_io;
mod packing;
mod paired_write;
mod pipeline;
mod progress;
mod segment;
mod transfer;

pub(crate) use buffers::bounce::{BounceBuffer, HUGE_PAGE};
pub(crate) use buffers::pool::BufferPool;
pub(crate) use buffers::ring::Ring;
pub(crate) use buffers::step_ring::StepRing;
pub(crate) use convert::{Conversion, StridedPointer};
pub(crate) use copy::blocks::KernelBlocks;
pub(crate) use copy::hold::StreamHold;
pub(crate) use copy::mailbox::{Mailbox, Mailboxes};
pub(crate) use copy::path::{CopyPath, StreamCopier};
pub(crate) use copy::steps::{StepLayout, Steps};
pub(crate) use copy::waits::{CounterPool, StreamWaits};
pub(crate) use fast::append::{MAX_APPEND, append_from_device};
pub(crate) use fast::host::move_user_memory;
pub(crate) use fast::in_steps::{StepIo, StepOwner};
pub(crate) use fast::shared::SharedBuffers;
pub(crate) use fast::{inline, mapped};
pub(crate) use packing::{PackedRows, Packing};
pub(crate) use progress::Progress;
pub use segment::{Segment, SegmentOwner};
pub(crate) use transfer::{DirectIo, MIN_DIRECT_WRITE, Transfer};
