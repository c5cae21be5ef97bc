//! Where a batch's tables, lists and buffers lie in its workspace.

use crate::array::codec::Recipe;
use crate::cuda::Conversion;
use crate::cuda::decode::{
    COUNTERS_SIZE, Chunk, Container, Format, Piece, Report, STREAM_SIZE, Workspace, ZSTD_BLOCK_SIZE,
};

/// The tables follow the report in pinned memory. These are their offsets among themselves.
pub(super) const TABLES_AT: usize = size_of::<Report>().next_multiple_of(128);
/// See [`TABLES_AT`]. The counters come first.
pub(super) const CONVERSION_AT: usize = COUNTERS_SIZE;
/// See [`TABLES_AT`]. The pieces follow the chunks.
pub(super) const CHUNKS_AT: usize = CONVERSION_AT + size_of::<Conversion>();

/// How much a batch holds.
#[derive(Clone, Copy, Default)]
pub(super) struct Contents {
    pub chunks: usize,
    pub pieces: usize,
    pub stored_bytes: usize,
}

/// Offsets in a workspace, whose start has the stored bytes.
pub(super) struct Layout {
    pub tables: usize,
    pub tables_size: usize,
    pub streams: usize,
    pub max_streams: usize,
    pub zstd_blocks: usize,
    pub max_zstd_blocks: usize,
    pub pitch: usize,
    /// The compressor's output.
    pub decoded: usize,
    /// The rest is Zstandard's scratch memory, and then the buffer that a shuffle is undone into.
    pub rest: usize,
    /// The least size of the workspace.
    pub end: usize,
}

impl Layout {
    /// `scratch` is the least size of Zstandard's scratch memory, over that of the decoded chunks.
    pub fn new(
        recipe: &Recipe,
        Contents { chunks, pieces, stored_bytes }: Contents,
        scratch: f64,
    ) -> Self {
        let (size, is_zstd) = (recipe.size as usize, recipe.compressor.format == Format::Zstd);
        // Writers seldom make smaller streams or blocks. The host decodes a chunk that has no room.
        let listed = chunks * (size / 4096 + 8);
        let max_streams = match recipe.compressor.container {
            Container::Bare | Container::SizeFirst => chunks,
            _ => listed,
        };
        let (max_zstd_blocks, pitch) =
            (if is_zstd { listed } else { 0 }, size.next_multiple_of(128));
        // A sequence takes 8 bytes. Few chunks have more than one for each stored byte, or each five decoded.
        let decoded = (chunks * size) as f64;
        let usual = (1.6 * decoded).min(8.0 * stored_bytes as f64);
        // A frame of many blocks keeps most of them in its own output, until that is written.
        let in_output = match recipe.compressor.container {
            Container::Bare => (chunks * size.saturating_sub(3 * (128 << 10))) as f64,
            _ => 0.0,
        };
        let scratch = (scratch * decoded).max(usual - in_output.min(usual / 2.0));
        let scratch = if is_zstd { scratch as usize + 64 * listed } else { 0 };
        let tables_size = CHUNKS_AT + chunks * size_of::<Chunk>() + pieces * size_of::<Piece>();

        let mut end = stored_bytes;
        let mut next = |size: usize| {
            let start = end.next_multiple_of(128);
            end = start + size;
            start
        };
        let (tables, streams) = (next(tables_size), next(max_streams * STREAM_SIZE));
        let (zstd_blocks, decoded) =
            (next(max_zstd_blocks * ZSTD_BLOCK_SIZE), next(chunks * pitch));
        let rest = next(scratch.max(if recipe.unshuffles() { chunks * pitch } else { 0 }));
        Self {
            tables,
            tables_size,
            streams,
            max_streams,
            zstd_blocks,
            max_zstd_blocks,
            pitch,
            decoded,
            rest,
            end,
        }
    }
}

impl Contents {
    /// Returns the contents with one more chunk.
    pub fn with(self, stored_bytes: usize, pieces: usize) -> Self {
        Self {
            chunks: self.chunks + 1,
            pieces: self.pieces + pieces,
            stored_bytes: self.stored_bytes + stored_bytes,
        }
    }

    /// Returns whether a workspace of `size` bytes has room for the contents.
    pub fn fits(self, recipe: &Recipe, scratch: f64, size: usize) -> bool {
        let layout = Layout::new(recipe, self, scratch);
        self.chunks <= Report::MAX_CHUNKS
            && TABLES_AT + layout.tables_size <= Workspace::TABLES_SIZE
            && layout.end <= size
    }
}
