//! The kernels that decode compressed chunks, and the device memory that they work in.

mod decoder;
mod launch;
#[cfg_attr(not(feature = "codecs"), allow(dead_code))]
mod tables;
mod workspace;

pub(crate) use decoder::{Demand, DeviceDecoder, Lease, Supply};
pub(crate) use tables::{
    COUNTERS_SIZE, Checksum, Chunk, Container, Format, Piece, Placing, Report, STREAM_SIZE,
    Shuffle, ShuffleKind, Step, ZSTD_BLOCK_SIZE,
};
pub(crate) use workspace::Workspace;
pub use workspace::check_device;
