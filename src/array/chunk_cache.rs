//! The chunks that were decoded last, for reads that each need only a part of a chunk.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use lru::LruCache;

use super::description::Shape;
use crate::process::PerProcess;
use crate::storage::{MemoryStore, Store};

/// About what the cache itself needs for one chunk.
const OVERHEAD: usize = 512;

/// A number that no other source of chunks has. Dropping it drops the source's cached chunks.
pub(crate) struct SourceId(pub u64);

/// A decoded chunk, and what shows that it is still current.
pub(crate) struct CachedChunk {
    pub decoded: Arc<Store>,
    /// The stored bytes and the skipped codecs. None if the chunk cannot change while it is open.
    pub stored: Option<(Vec<u8>, u32)>,
    /// The memory that both take.
    pub bytes: usize,
}

struct Cache {
    chunks: LruCache<(u64, Shape), Arc<CachedChunk>>,
    /// The positions of each source's chunks.
    by_source: HashMap<u64, HashSet<Shape>>,
    bytes: usize,
}

impl Default for Cache {
    fn default() -> Self {
        Self { chunks: LruCache::unbounded(), by_source: HashMap::new(), bytes: 0 }
    }
}

static CACHE: PerProcess<Mutex<Cache>> = PerProcess::new();

impl Default for SourceId {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

impl Drop for SourceId {
    fn drop(&mut self) {
        let Some(mut cache) = CACHE.get().map(crate::sync::lock) else { return };
        for position in cache.by_source.remove(&self.0).unwrap_or_default() {
            cache.bytes -=
                cache.chunks.pop(&(self.0, position)).map_or(0, |it| it.bytes + OVERHEAD);
        }
    }
}

/// Returns a source's chunk, if it is cached.
pub(crate) fn get(source: u64, chunk: &Shape) -> Option<Arc<CachedChunk>> {
    CACHE.lock().chunks.get(&(source, chunk.clone())).cloned()
}

/// Notes that a request has needed a part of a chunk, and returns whether an earlier one has too.
pub(crate) fn note_use(source: u64, chunk: &Shape, budget: usize) -> bool {
    let is_known = get(source, chunk).is_some();
    if !is_known {
        // No chunk has these stored bytes and skipped codecs, so the entry is never taken for current.
        let (decoded, stored) =
            (Arc::new(Store::Memory(MemoryStore::Owned(Vec::new()))), Some((Vec::new(), u32::MAX)));
        insert(source, chunk, CachedChunk { decoded, stored, bytes: 0 }, budget);
    }
    is_known
}

/// Caches a chunk, and drops the oldest until all take at most `budget` bytes.
pub(crate) fn insert(source: u64, position: &Shape, chunk: CachedChunk, budget: usize) {
    // Declared first, so that the memory is freed after the lock.
    let mut dropped = Vec::new();
    let mut cache = CACHE.lock();
    cache.bytes += chunk.bytes + OVERHEAD;
    cache.by_source.entry(source).or_default().insert(position.clone());
    dropped.extend(cache.chunks.put((source, position.clone()), Arc::new(chunk)));
    cache.bytes -= dropped.first().map_or(0, |old| old.bytes + OVERHEAD);
    while cache.bytes > budget
        && let Some(((source, position), old)) = cache.chunks.pop_lru()
    {
        cache.bytes -= old.bytes + OVERHEAD;
        cache.by_source.get_mut(&source).map(|positions| positions.remove(&position));
        dropped.push(old);
    }
}
