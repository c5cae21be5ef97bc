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
mod paired_write;
mod pipeline;
mod progress;
mod segment;
mod transfer;

pub use buffers::pool::BufferPool;
pub use buffers::ring::Ring;
pub use convert::{Conversion, StridedPointer};
pub use copy::blocks::KernelBlocks;
pub use copy::mailbox::{Mailbox, Mailboxes};
pub use copy::path::{CopyPath, StreamCopier};
pub use fast::append::{MAX_APPEND, append_from_device};
pub use fast::host::move_user_memory;
pub use fast::shared::SharedBuffers;
pub use fast::{inline, mapped};
pub use progress::Progress;
pub use segment::{Segment, SegmentOwner};
pub use transfer::{DirectIo, Transfer};
