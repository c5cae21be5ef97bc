//! Getting at a chunk's elements: in its file, or decoded in memory.

use std::ops::Range;
use std::sync::Arc;

use super::pass::{CALL_COST, Contents, Pass, Visit, rows_of};
use super::shared_chunks::SharedChunks;
use crate::array::chunk_cache::{self, CachedChunk};
use crate::array::codec::{BlockCodec, StoredChunk, check_size};
use crate::array::dataset::{ChunkAccess, FoundChunk, Grid};
use crate::array::ranges::read_range;
use crate::array::region::{Placement, Region};
use crate::error::Result;
use crate::stats::Stats;
use crate::storage::remote::RetryControl;
use crate::storage::{Direction, MemoryStore, Store};

/// A chunk that the cache has, or that its source has located.
pub(crate) enum Located {
    Cached(Arc<Store>),
    Found(FoundChunk),
}

/// The store that has a part's elements, and how they lie in it.
pub(crate) struct Loaded {
    pub store: Arc<Store>,
    /// Where the chunk's first element is or would be, or None if only the part's region is there.
    chunk_offset: Option<u64>,
}

/// Loads the chunks of one pass.
pub(crate) struct Loader<'a> {
    pub pass: &'a Pass,
    pub access: &'a dyn ChunkAccess,
    pub direction: Direction,
    pub retry: Option<&'a RetryControl>,
    pub cache_budget: usize,
    pub shared_chunks: &'a SharedChunks,
    pub stats: &'a Stats,
}

impl Located {
    /// Returns the size of a chunk's stored bytes, if all codecs were applied to it.
    pub fn stored_size(&self) -> Option<usize> {
        match self {
            Self::Found(FoundChunk::Stored { range, skipped: 0, .. }) => {
                Some((range.end - range.start) as usize)
            }
            Self::Found(FoundChunk::Fetched { bytes, skipped: 0 }) => Some(bytes.len()),
            _ => None,
        }
    }

    /// Returns where the stored bytes are. The chunk must have a [`Self::stored_size`].
    pub fn into_stored(self) -> (Arc<Store>, Range<u64>) {
        match self {
            Self::Found(FoundChunk::Stored { store, range, .. }) => (store, range),
            Self::Found(FoundChunk::Fetched { bytes, .. }) => {
                let range = 0..bytes.len() as u64;
                (Arc::new(Store::Memory(MemoryStore::Owned(bytes))), range)
            }
            _ => unreachable!("the chunk has stored bytes"),
        }
    }
}

impl Loaded {
    fn in_memory(memory: MemoryStore, chunk_offset: Option<u64>) -> Self {
        Self { store: Arc::new(Store::Memory(memory)), chunk_offset }
    }

    /// Returns where a piece of the part `outer` is in the store. `strides` are the chunk's.
    pub fn placement(
        &self,
        piece: &Region,
        outer: &Region,
        strides: &[u64],
        size: usize,
    ) -> Placement {
        match (self.chunk_offset, &*self.store) {
            (_, Store::Memory(MemoryStore::Repeating(_))) => piece.packed(size),
            (None, _) => piece.placement_in(outer, size),
            (Some(offset), _) => {
                let stored = piece.placement(0, strides);
                Placement { offset: offset.wrapping_add(stored.offset), ..stored }
            }
        }
    }
}

/// Returns the bytes of a decoded chunk from a region's first element to its last.
fn span_of(grid: &Grid, region: &Region) -> Range<u64> {
    let last: u64 =
        region.axes.iter().zip(&grid.strides).map(|(axis, stride)| axis.last() * stride).sum();
    region.placement(0, &grid.strides).offset..last + grid.element.size() as u64
}

impl Loader<'_> {
    /// Returns whether a chunk is worth caching: if it is all read now, it is seldom read again.
    pub fn caches(&self, visit: &Visit) -> bool {
        self.pass.may_cache && !self.is_whole(visit)
    }

    /// Returns whether one selection has all of a chunk.
    fn is_whole(&self, Visit { part, contents }: &Visit) -> bool {
        let grid = self.pass.source.grid();
        matches!(contents, Contents::Whole(_))
            && grid.is_covered(&part.chunk, &grid.chunk_shape, &part.region)
    }

    fn cached(&self, visit: &Visit) -> Option<Arc<CachedChunk>> {
        self.caches(visit)
            .then(|| chunk_cache::get(self.pass.source.id(), &visit.part.chunk))
            .flatten()
    }

    /// Locates a chunk, or fetches its stored bytes.
    pub fn locate(&self, visit: &Visit) -> Result<Located> {
        if let Some(cached) = self.cached(visit).filter(|it| it.stored.is_none()) {
            return Ok(Located::Cached(cached.decoded.clone()));
        }
        let (grid, found) = (self.pass.source.grid(), self.access.find(&visit.part)?);
        if let FoundChunk::Stored { range, .. } = &found {
            grid.codecs.check_stored(range.end - range.start, grid.chunk_bytes)?;
        }
        Ok(Located::Found(found))
    }

    /// Reads and decodes a chunk, unless the engine can move its elements from its file.
    pub fn load(&self, visit: &Visit, mut located: Located) -> Result<Loaded> {
        let (grid, region) = (self.pass.source.grid(), &visit.part.region);
        if let Some(codec) = located.stored_size().and_then(|_| self.codec_for_blocks(visit)) {
            let (store, range) = located.into_stored();
            let stored = StoredChunk { store: &store, range: range.clone(), retry: self.retry };
            if let Some(loaded) = self.decode_blocks(visit, codec, &stored)? {
                return Ok(loaded);
            }
            located = Located::Found(FoundChunk::Stored { store, range, skipped: 0 });
        }
        let (stored, skipped) = match located {
            Located::Cached(store) => return Ok(Loaded { store, chunk_offset: Some(0) }),
            Located::Found(FoundChunk::Missing) => {
                return Ok(Loaded::in_memory(MemoryStore::Repeating(grid.fill.clone()), None));
            }
            Located::Found(FoundChunk::Packed(bytes)) => {
                check_size(bytes.len() as u64, region.elements() * grid.element.size() as u64)?;
                return Ok(Loaded::in_memory(MemoryStore::Owned(bytes), None));
            }
            Located::Found(FoundChunk::Stored { store, range, .. }) if grid.codecs.is_empty() => {
                let Some(Range { start, end }) = self.dense_span(visit, store.remote().is_some())
                else {
                    return Ok(Loaded { store, chunk_offset: Some(range.start) });
                };
                let bytes = read_range(&store, range.start + start..range.start + end, self.retry)?;
                return Ok(Loaded::in_memory(
                    MemoryStore::Owned(bytes),
                    Some(start.wrapping_neg()),
                ));
            }
            Located::Found(FoundChunk::Stored { store, range, skipped })
                if self.pass.slices() > 1 =>
            {
                let decode = || self.decode(visit, read_range(&store, range, self.retry)?, skipped);
                let store =
                    self.shared_chunks.get(self.pass.source.id(), &visit.part.chunk, decode)?;
                return Ok(Loaded { store, chunk_offset: Some(0) });
            }
            Located::Found(FoundChunk::Stored { store, range, skipped }) => {
                (read_range(&store, range, self.retry)?, skipped)
            }
            Located::Found(FoundChunk::Fetched { bytes, skipped }) => (bytes, skipped),
        };
        Ok(Loaded { store: self.decode(visit, stored, skipped)?, chunk_offset: Some(0) })
    }

    /// Returns the chunk's codec, if only the blocks that the visit needs should be decoded.
    fn codec_for_blocks(&self, visit: &Visit) -> Option<&dyn BlockCodec> {
        let (source, grid) = (&self.pass.source, self.pass.source.grid());
        let codec = grid.codecs.with_blocks(grid.chunk_bytes)?;
        // A chunk that cannot change is cached when a second request needs it.
        let is_for_cache = || {
            self.pass.slices() == 1
                && source.is_immutable()
                && self.caches(visit)
                && chunk_cache::note_use(source.id(), &visit.part.chunk, self.cache_budget)
        };
        (!self.is_whole(visit) && !is_for_cache()).then_some(codec)
    }

    fn decode_blocks(
        &self,
        visit: &Visit,
        codec: &dyn BlockCodec,
        stored: &StoredChunk,
    ) -> Result<Option<Loaded>> {
        /// No whole block fits between runs that are closer than this.
        const MIN_BLOCK: u64 = 32 << 10;
        let grid = self.pass.source.grid();
        let rows = self.pass.pieces(visit).flat_map(|(_, piece)| {
            Vec::from_iter(
                piece.runs(&piece.placement(0, &grid.strides), grid.element.size(), None).rows(),
            )
        });
        let mut wanted = rows.flat_map(|(run, row)| {
            let (stride, size) = (row.file_stride as u64, run.size as u64);
            let (count, size) = if stride < MIN_BLOCK {
                (1, (row.count - 1) * stride + size)
            } else {
                (row.count, size)
            };
            (0..count)
                .map(move |index| run.offset + index * stride)
                .map(move |start| start..start + size)
        });
        let decoded = codec.decode_blocks(stored, grid.chunk_bytes as usize, &mut wanted);
        Ok(decoded.map_err(|error| error.during(codec.name()))?.map(|(offset, bytes)| {
            self.stats.decode.on_host.add(bytes.len());
            Loaded::in_memory(MemoryStore::Owned(bytes), Some(offset.wrapping_neg()))
        }))
    }

    /// Returns the bytes of an uncompressed chunk around all pieces, if one read of those is cheaper
    /// than a read for each row.
    fn dense_span(&self, visit: &Visit, is_remote: bool) -> Option<Range<u64>> {
        const MAX_SPAN: u64 = 8 << 20;
        if self.direction == Direction::Write || matches!(visit.contents, Contents::Whole(_)) {
            return None;
        }
        let grid = self.pass.source.grid();
        let (span, mut rows) = (span_of(grid, &visit.part.region), 0);
        let enough = (span.end - span.start) / if is_remote { 16 * CALL_COST } else { CALL_COST };
        let mut pieces = self.pass.pieces(visit);
        let is_dense = span.end - span.start <= MAX_SPAN
            && pieces.any(|(_, piece)| {
                rows += rows_of(grid, &piece.axes, &piece.counts());
                rows > enough
            });
        is_dense.then_some(span)
    }

    /// Decodes a chunk, unless the cache has what the same stored bytes gave before.
    fn decode(&self, visit: &Visit, stored: Vec<u8>, skipped: u32) -> Result<Arc<Store>> {
        let is_current = |it: &Arc<CachedChunk>| {
            it.stored.as_ref().is_some_and(|it| (&it.0, it.1) == (&stored, skipped))
        };
        if let Some(cached) = self.cached(visit).filter(is_current) {
            return Ok(cached.decoded.clone());
        }
        let (grid, caches) = (self.pass.source.grid(), self.caches(visit));
        let (codecs, size) = (&grid.codecs, grid.chunk_bytes);
        let (chunk, kept) = if !caches {
            // The other slices of a chunk share what this one decodes.
            let wanted =
                if self.pass.slices() > 1 { size } else { span_of(grid, &visit.part.region).end };
            (codecs.decode_start(stored, size, skipped, wanted)?, None)
        } else if self.pass.source.is_immutable() {
            (codecs.decode(stored, size, skipped)?, None)
        } else {
            (codecs.decode_any(stored[..].into(), size, skipped)?, Some((stored, skipped)))
        };
        if !codecs.is_empty() {
            self.stats.decode.on_host.add(size as usize);
        }
        let bytes = chunk.capacity() + kept.as_ref().map_or(0, |(stored, _)| stored.capacity());
        let decoded = Arc::new(Store::Memory(MemoryStore::Owned(chunk)));
        if caches {
            let chunk = CachedChunk { decoded: decoded.clone(), stored: kept, bytes };
            chunk_cache::insert(self.pass.source.id(), &visit.part.chunk, chunk, self.cache_budget);
        }
        Ok(decoded)
    }
}
