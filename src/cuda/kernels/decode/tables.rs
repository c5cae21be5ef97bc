//! The structs that tell the decoding kernels what to do. batch.cu and place.cu have the same ones,
//! and describe their fields.

use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::cuda::kernels::gate::Ticket;

/// How a chunk's compressed streams are wrapped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u32)]
pub(crate) enum Container {
    #[default]
    Bare,
    SizeFirst,
    Blosc,
    Hdf5Lz4,
    Bitshuffle,
}

/// How a stream is encoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u32)]
pub(crate) enum Format {
    #[default]
    Lz4 = 1,
    Zlib,
    Gzip,
    Zstd,
}

/// A checksum of four bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u32)]
pub(crate) enum Checksum {
    #[default]
    Crc32,
    Crc32c,
    Adler32,
    Fletcher32,
}

/// What a shuffle has reordered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u32)]
pub(crate) enum ShuffleKind {
    #[default]
    Nothing,
    Bytes,
    Bits,
}

/// A shuffle of each block of a chunk. If `block` is 0, each chunk's container gives the shuffle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub(crate) struct Shuffle {
    pub kind: ShuffleKind,
    pub element: u32,
    pub block: u32,
}

/// A chunk's stored bytes, in device memory.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Chunk {
    pub stored: usize,
    pub size: u32,
    /// Zeros, which the kernels change.
    pub state: [u32; 5],
}

/// The sizes of what only the kernels use: their counters, and an entry in each of two lists.
pub(crate) const COUNTERS_SIZE: usize = 32;
/// See [`COUNTERS_SIZE`].
pub(crate) const STREAM_SIZE: usize = 32;
/// See [`COUNTERS_SIZE`].
pub(crate) const ZSTD_BLOCK_SIZE: usize = 152;

/// One step of decoding, for all chunks of a batch.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Step {
    pub chunks: usize,
    pub counters: usize,
    pub streams: usize,
    pub zstd_blocks: usize,
    pub scratch: usize,
    pub scratch_size: usize,
    pub from: usize,
    pub to: usize,
    pub count: u32,
    pub max_streams: u32,
    pub max_zstd_blocks: u32,
    pub pitch: u32,
    pub before: u32,
    pub after: u32,
    pub size: u32,
    pub container: Container,
    pub format: Format,
    pub checksum: Checksum,
    pub checksum_is_first: u32,
    pub shuffle: Shuffle,
}

/// A strided box of a decoded chunk, with its place in the application's memory.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Piece {
    pub address: usize,
    pub to_strides: [isize; Self::RANK],
    pub counts: [u32; Self::RANK],
    pub from_strides: [u32; Self::RANK],
    pub chunk: u32,
    pub offset: u32,
    pub unit: u32,
    pub units: u32,
    pub first_item: u32,
    pub unused: u32,
}

impl Piece {
    /// The dimensions of a piece.
    pub const RANK: usize = 4;

    /// Returns the number of shares in which warps take the piece.
    pub fn items(&self) -> u32 {
        self.units.div_ceil(1024)
    }
}

/// The pinned memory that the host shares with the last kernel of a batch.
#[repr(C)]
pub(crate) struct Report {
    pub scratch_wanted: AtomicU64,
    pub is_declined: [AtomicBool; Self::MAX_CHUNKS],
}

impl Report {
    /// The most chunks in a batch.
    pub const MAX_CHUNKS: usize = 1024;
}

/// The second argument of the last kernel.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Placing {
    pub pieces: usize,
    pub conversion: usize,
    pub report: usize,
    pub piece_count: u32,
    pub item_count: u32,
    pub ticket: Ticket,
}

const _: () = assert!(size_of::<Chunk>() == 32 && size_of::<Step>() == 120);
const _: () = assert!(size_of::<Piece>() == 96 && size_of::<Placing>() == 64);
const _: () = assert!(std::mem::offset_of!(Report, is_declined) == 8);
