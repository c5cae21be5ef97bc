//! Tracking the chunk and the file of each segment that one thread has in the staging pipeline.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::state::{ArrayWork, Place};
use crate::array::buffers;
use crate::array::region::{Placement, Region};
use crate::cuda::{CudaContext, cufile};
use crate::engine::{StridedRuns, cufile_for};
use crate::error::{Error, Result};
use crate::staging::{Segment, SegmentOwner, Transfer};
use crate::storage::{MemoryStore, Piece, Store};
use crate::sync::lock;

/// Maps each segment's `source` to its store, and its `item` to its chunk, and takes the segments'
/// results.
pub(crate) struct SegmentTable<'a> {
    work: &'a ArrayWork,
    transfer: &'a Transfer,
    state: Mutex<Entries>,
}

/// Each entry has a count of the bytes that still need it.
#[derive(Default)]
struct Entries {
    stores: HashMap<u32, (Arc<Store>, usize)>,
    chunks: HashMap<u32, (ChunkEntry, usize)>,
    last_store: u32,
    last_chunk: u32,
}

struct ChunkEntry {
    place: Place,
    /// Set if the segments are the chunk's stored bytes, on their way to this batch of the GPU's.
    batch: Option<u64>,
}

/// Counts bytes off an entry, and returns it after its last.
fn count_off<T>(entries: &mut HashMap<u32, (T, usize)>, key: u32, bytes: usize) -> Option<T> {
    let left = &mut entries.get_mut(&key)?.1;
    *left -= bytes;
    (*left == 0).then(|| entries.remove(&key))?.map(|(entry, _)| entry)
}

/// Drops a store. If it was the last reference to a decoded chunk, this thread may reuse the memory.
pub(crate) fn release(store: Arc<Store>) {
    if let Some(Store::Memory(MemoryStore::Owned(chunk))) = Arc::into_inner(store) {
        buffers::give_back(chunk);
    }
}

impl<'a> SegmentTable<'a> {
    /// Returns an empty table.
    pub fn new(work: &'a ArrayWork, transfer: &'a Transfer) -> Self {
        Self { work, transfer, state: Mutex::default() }
    }

    /// Registers a region of a chunk that lies at `stored` in `store`, and returns its segments.
    pub fn enter(
        &self,
        chunk: Place,
        region: &Region,
        store: Arc<Store>,
        stored: &Placement,
    ) -> impl Iterator<Item = Segment> + use<> {
        let (plan, transfer) = (&self.work.plan, self.transfer);
        let size = plan.passes[chunk.pass].source.grid().element.size();
        let context = plan.selections[chunk.selection].location.device_context();
        let runs = region.runs(stored, size, transfer.conversion.as_ref());
        let (source, item) = self.add(ChunkEntry { place: chunk, batch: None }, store, runs.bytes);
        let all = 0..runs.bytes as u64;
        StridedRuns::segments(runs, transfer.direction, context, all).map(move |segment| Segment {
            source,
            item,
            ..segment
        })
    }

    /// Registers a chunk's stored bytes, which go to a batch of the GPU's, and returns their segment.
    pub fn enter_stored(
        &self,
        place: Place,
        store: Arc<Store>,
        piece: Piece,
        context: CudaContext,
        batch: u64,
    ) -> Segment {
        let (source, item) = self.add(ChunkEntry { place, batch: Some(batch) }, store, piece.size);
        Segment { source, item, ..Segment::of(piece, Some(context)) }
    }

    /// Returns the `source` and the `item` of the new entries.
    fn add(&self, chunk: ChunkEntry, store: Arc<Store>, bytes: usize) -> (u32, u32) {
        let state = &mut *lock(&self.state);
        // Neighbours in one file can share a system call only if they have the same `source`.
        match state.stores.get_mut(&state.last_store).filter(|(last, _)| Arc::ptr_eq(last, &store))
        {
            Some((_, left)) => *left += bytes,
            None => {
                state.last_store = state.last_store.wrapping_add(1);
                state.stores.insert(state.last_store, (store, bytes));
            }
        }
        state.last_chunk = state.last_chunk.wrapping_add(1);
        state.chunks.insert(state.last_chunk, (chunk, bytes));
        (state.last_store, state.last_chunk)
    }
}

impl SegmentOwner for SegmentTable<'_> {
    fn storage(&self, source: u32) -> Result<Arc<Store>> {
        Ok(lock(&self.state).stores[&source].0.clone())
    }

    fn cufile(&self, segment: &Segment) -> Option<Arc<cufile::CuFileHandle>> {
        let store = self.work.cufile_mode.and_then(|_| self.storage(segment.source).ok())?;
        let entries = lock(&self.state);
        let (chunk, _) = &entries.chunks[&segment.item];
        let selection = chunk.batch.is_none().then_some(chunk.place.selection)?;
        let kind = self.work.plan.selections[selection].location.kind;
        cufile_for(&store, kind, segment.piece.size, &self.work.settings)
    }

    fn limit(&self, _: u32) -> u64 {
        if self.work.has_failed() { 0 } else { u64::MAX }
    }

    fn stop_at(&self, item: u32, _: u64, cause: Option<Error>) {
        if !self.work.has_failed() {
            let place = lock(&self.state).chunks[&item].0.place.clone();
            let cause = cause.unwrap_or_else(|| Error::damaged("it is truncated"));
            self.work.fail_at(&place, cause);
        }
    }

    fn release_storage(&self, segments: &[Segment]) {
        let bytes = segments.iter().map(Segment::bytes).sum();
        let left = count_off(&mut lock(&self.state).stores, segments[0].source, bytes);
        left.into_iter().for_each(release);
    }

    fn finish_segments(&self, segments: &[Segment], moved: usize) {
        let chunks = &mut lock(&self.state).chunks;
        let are_stored =
            segments.first().is_some_and(|first| chunks[&first.item].0.batch.is_some());
        for segments in segments.chunk_by(|one, next| one.item == next.item) {
            let done =
                count_off(chunks, segments[0].item, segments.iter().map(Segment::bytes).sum());
            // After a failure, the workspace may still have another request's bytes.
            let batch = done.and_then(|chunk| chunk.batch).filter(|_| !self.work.has_failed());
            if let Some((batch, offload)) = batch.zip(self.work.offload.as_ref()) {
                offload.queue.arrived(batch);
            }
        }
        if are_stored {
            return;
        }
        let in_buffer =
            self.transfer.conversion.map_or(moved, |it| it.unscaled(moved as isize) as usize);
        self.work.moved.fetch_add(in_buffer, Relaxed);
    }
}
