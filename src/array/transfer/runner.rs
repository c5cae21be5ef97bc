//! One thread's share of an array's request.
//!
//! Uncompressed chunks go through the engine's pipeline as any file's ranges do. Others are decoded
//! here, and go on from memory.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::segments::SegmentTable;
use super::state::ArrayWork;
use crate::array::buffers;
use crate::array::codec::check_size;
use crate::array::dataset::{ChunkAccess, FoundChunk, Grid};
use crate::array::partition::Part;
use crate::array::ranges::{fetch_all, read_range};
use crate::array::region::{Placement, Region};
use crate::error::Result;
use crate::staging::Segment;
use crate::storage::{MemoryStore, PosixFile, Store};

/// Runs tasks of one request on the calling thread.
pub(crate) struct Runner<'a> {
    work: &'a ArrayWork,
    accesses: &'a [Box<dyn ChunkAccess>],
    table: SegmentTable<'a>,
    /// The last file that was opened again for cuFile, and the new store.
    cufile_store: RefCell<Option<[Arc<Store>; 2]>>,
}

impl<'a> Runner<'a> {
    /// Returns a runner. `accesses` has an entry for each pass.
    pub fn new(work: &'a ArrayWork, accesses: &'a [Box<dyn ChunkAccess>]) -> Self {
        Self { work, accesses, table: SegmentTable::new(work), cufile_store: RefCell::default() }
    }

    /// Runs the tasks, and records any failure in the request.
    ///
    /// # Safety
    /// The selection's memory is lent to this call.
    pub unsafe fn run(&self, tasks: &mut dyn Iterator<Item = u64>) {
        let ArrayWork { plan, transfer, .. } = self.work;
        // SAFETY: the caller's promise.
        unsafe {
            if !plan.passes.iter().any(|pass| pass.replaces) {
                return transfer
                    .move_segments(&self.table, tasks.map(|task| self.segments_of(task)));
            }
            for (pass, task) in tasks.map(|task| (plan.pass_of(task), task)) {
                plan.passes[pass].parts_of(task, |_| {}).for_each(|part| self.store(pass, &part));
            }
        }
    }

    fn grid(&self, pass: usize) -> &Grid {
        self.work.plan.passes[pass].source.grid()
    }

    /// Runs `attempt` unless the request has failed, and records its error for the part's chunk.
    fn or_fail<T>(
        &self,
        pass: usize,
        part: &Part,
        attempt: impl FnOnce() -> Result<T>,
    ) -> Option<T> {
        let result = (!self.work.has_failed()).then(attempt)?;
        result.map_err(|cause| self.work.fail_at(pass, &part.chunk, cause)).ok()
    }

    /// Returns a task's segments. A decoded chunk for host memory is copied during the iteration,
    /// and has no segments.
    unsafe fn segments_of(&self, task: u64) -> impl Iterator<Item = Segment> {
        let pass = self.work.plan.pass_of(task);
        let find = |part: Part| Some((self.or_fail(pass, &part, || self.find(pass, &part))?, part));
        let parts = self.work.plan.passes[pass]
            .parts_of(task, |empty| self.accesses[pass].skip_empty(empty));
        let mut found: Vec<_> = parts.map_while(find).collect();
        self.fetch_together(pass, &mut found);
        let segments = move |(found, part): (FoundChunk, Part)| {
            let (loaded, stored) =
                self.or_fail(pass, &part, || self.load(pass, &part.region, found))?;
            let store = match loaded {
                Loaded::Memory(memory) if !self.work.is_on_device() => {
                    // SAFETY: the promise made to `run`.
                    let copy = || unsafe { self.copy_on_host(pass, &part.region, memory, stored) };
                    return self.or_fail(pass, &part, copy).and(None);
                }
                Loaded::Memory(memory) => Arc::new(Store::Memory(memory)),
                Loaded::File(store) => store,
            };
            Some(self.table.enter((pass, part.chunk), &part.region, store, &stored))
        };
        found.into_iter().flat_map(segments).flatten()
    }

    fn find(&self, pass: usize, part: &Part) -> Result<FoundChunk> {
        let (grid, found) = (self.grid(pass), self.accesses[pass].find(part)?);
        if let FoundChunk::Stored { range, .. } = &found {
            grid.codecs.check_stored(range.end - range.start, grid.chunk_bytes)?;
        }
        Ok(found)
    }

    /// Fetches a task's compressed chunks from their server, in one round trip for each file.
    fn fetch_together(&self, pass: usize, found: &mut [(FoundChunk, Part)]) {
        let retry = self.work.transfer.retry.as_ref();
        let Some(retry) = retry.filter(|_| !self.grid(pass).codecs.is_empty()) else { return };
        let stored = |found: &FoundChunk| match found {
            FoundChunk::Stored { store, range, skipped: 0 } if store.remote().is_some() => {
                Some((store.clone(), range.clone()))
            }
            _ => None,
        };
        let mut wanted: Vec<_> =
            found.iter_mut().filter_map(|(found, _)| Some((stored(found)?, found))).collect();
        let runs = wanted.chunk_by_mut(|((one, _), _), ((next, _), _)| Arc::ptr_eq(one, next));
        for run in runs.filter(|run| run.len() > 1) {
            let ranges: Vec<Range<u64>> = run.iter().map(|((_, range), _)| range.clone()).collect();
            match fetch_all(&run[0].0.0, &ranges, retry) {
                Ok(fetched) => run.iter_mut().zip(fetched).for_each(|((_, found), bytes)| {
                    **found = FoundChunk::Fetched { bytes, skipped: 0 }
                }),
                Err(cause) => return self.work.fail_at(pass, &found[0].1.chunk, cause),
            }
        }
    }

    fn load(&self, pass: usize, region: &Region, found: FoundChunk) -> Result<(Loaded, Placement)> {
        let grid = self.grid(pass);
        let packed = |memory| (Loaded::Memory(memory), region.packed(grid.element.size()));
        let (stored, skipped) = match found {
            FoundChunk::Missing => return Ok(packed(MemoryStore::Repeating(grid.fill))),
            FoundChunk::Packed(bytes) => {
                check_size(bytes.len() as u64, region.elements() * grid.element.size() as u64)?;
                return Ok(packed(MemoryStore::Owned(bytes)));
            }
            FoundChunk::Stored { store, range, .. } if grid.codecs.is_empty() => {
                let stored = region.placement(range.start, &grid.strides);
                return Ok((Loaded::File(self.for_cufile(store)?), stored));
            }
            FoundChunk::Stored { store, range, skipped } => {
                (read_range(&store, range, self.work.transfer.retry.as_ref())?, skipped)
            }
            FoundChunk::Fetched { bytes, skipped } => (bytes, skipped),
        };
        let chunk = grid.codecs.decode(stored, grid.chunk_bytes, skipped)?;
        Ok((Loaded::Memory(MemoryStore::Owned(chunk)), region.placement(0, &grid.strides)))
    }

    /// Reopens a file for cuFile. The formats open theirs without it, since any thread may close
    /// them.
    fn for_cufile(&self, store: Arc<Store>) -> Result<Arc<Store>> {
        let Some((mode, file)) = self.work.cufile_mode.zip(store.local()) else { return Ok(store) };
        let mut last = self.cufile_store.borrow_mut();
        if !last.as_ref().is_some_and(|[last, _]| Arc::ptr_eq(last, &store)) {
            let cufile_store = Store::Local(PosixFile::from_descriptor(file.descriptor(), mode)?);
            *last = Some([store, Arc::new(cufile_store)]);
        }
        Ok(last.as_ref().expect("it has been set")[1].clone())
    }

    /// Copies between a chunk in `memory` and the host buffer.
    unsafe fn copy_on_host(
        &self,
        pass: usize,
        region: &Region,
        memory: MemoryStore,
        mut stored: Placement,
    ) -> Result<()> {
        stored.offset += match &memory {
            MemoryStore::Owned(bytes) => bytes.as_ptr() as u64,
            MemoryStore::Borrowed { address, .. } => *address as u64,
            MemoryStore::Repeating(fill) => {
                stored.strides.fill(0);
                fill.as_ptr() as u64
            }
        };
        let (ArrayWork { transfer, selection, .. }, size) =
            (self.work, self.grid(pass).element.size());
        // SAFETY: the promise made to `run`, and the region lies within the chunk.
        unsafe { region.copy(transfer.direction, &stored, size, selection.conversion.as_ref()) }?;
        transfer.direction_stats().host.bytes.add(region.elements() as usize * size);
        self.work.moved.fetch_add(region.elements() as usize * selection.element_size, Relaxed);
        if let MemoryStore::Owned(bytes) = memory {
            buffers::give_back(bytes);
        }
        Ok(())
    }

    unsafe fn store(&self, pass: usize, part: &Part) {
        let gather = |region: &Region, into: &mut [u8], stored: Placement| {
            self.work.status()?;
            let lent =
                MemoryStore::Borrowed { address: into.as_mut_ptr() as usize, size: into.len() };
            // SAFETY: the promise made to `run`, and neither branch uses `into` after it returns.
            unsafe {
                if self.work.is_on_device() {
                    let (chunk, store) =
                        ((pass, part.chunk.clone()), Arc::new(Store::Memory(lent)));
                    let segments = self.table.enter(chunk, region, store, &stored);
                    self.work.transfer.move_segments(&self.table, std::iter::once(segments));
                } else {
                    self.copy_on_host(pass, region, lent, stored)?;
                }
            }
            self.work.status()
        };
        self.or_fail(pass, part, || self.accesses[pass].store(part, &gather));
    }
}

/// Where a chunk's decoded elements are.
enum Loaded {
    File(Arc<Store>),
    Memory(MemoryStore),
}
