//! One thread's share of the tasks of one route.
//!
//! Uncompressed chunks go through the engine's pipeline as any file's ranges do. Others are decoded
//! here, and go on from memory.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::load::{Loader, Located};
use super::pass::Visit;
use super::segments::{SegmentTable, release};
use super::state::{ArrayWork, Place};
use crate::array::dataset::{ChunkAccess, FoundChunk};
use crate::array::ranges::fetch_all;
use crate::array::region::{Placement, Region};
use crate::error::Result;
use crate::staging::{Segment, Transfer};
use crate::storage::{MemoryStore, PosixFile, Store};

/// Runs tasks of one request on the calling thread.
pub(crate) struct Runner<'a> {
    pub work: &'a ArrayWork,
    pub transfer: &'a Transfer,
    pub accesses: &'a [Box<dyn ChunkAccess>],
    pub table: SegmentTable<'a>,
    /// The last file that was opened again for cuFile, and the new store.
    cufile_store: RefCell<Option<[Arc<Store>; 2]>>,
}

impl<'a> Runner<'a> {
    /// Returns a runner for the route with this number. `accesses` has an entry for each pass.
    pub fn new(work: &'a ArrayWork, route: usize, accesses: &'a [Box<dyn ChunkAccess>]) -> Self {
        let (transfer, cufile_store) = (&work.transfers[route], RefCell::default());
        Self { work, transfer, accesses, table: SegmentTable::new(work, transfer), cufile_store }
    }

    /// Runs tasks that read, or that write in place, and records any failure in the request.
    ///
    /// # Safety
    /// The selections' memory is lent to this call.
    pub unsafe fn run(&self, tasks: impl Iterator<Item = u64>) {
        // SAFETY: the caller's promise.
        unsafe {
            self.transfer.move_segments(&self.table, tasks.map(|task| self.segments_of(task)))
        }
    }

    /// Runs `attempt` unless the request has failed, and records its error.
    pub fn or_fail<T>(
        &self,
        place: impl FnOnce() -> Place,
        attempt: impl FnOnce() -> Result<T>,
    ) -> Option<T> {
        let result = (!self.work.has_failed()).then(attempt)?;
        result.map_err(|cause| self.work.fail_at(&place(), cause)).ok()
    }

    /// Returns the loader of a pass's chunks.
    pub fn loader(&self, pass: usize) -> Loader<'_> {
        Loader {
            pass: &self.work.plan.passes[pass],
            access: &*self.accesses[pass],
            direction: self.transfer.direction,
            retry: self.transfer.retry.as_ref(),
            cache_budget: self.work.settings.chunk_cache,
            shared_chunks: &self.work.shared_chunks,
            stats: &self.transfer.stats,
        }
    }

    /// Locates a task's chunks, and returns them with the number of their pass.
    pub fn locate_all(&self, task: u64) -> (usize, Vec<(Located, Visit)>) {
        let number = self.work.plan.pass_of(task);
        let (pass, loader) = (&self.work.plan.passes[number], self.loader(number));
        let locate = |visit: Visit| {
            Some((
                self.or_fail(|| self.work.place_of(number, &visit.part), || loader.locate(&visit))?,
                visit,
            ))
        };
        let visits = pass.visits_of(task, |empty| self.accesses[number].skip_empty(empty));
        let mut located: Vec<_> = visits.map_while(locate).collect();
        self.fetch_together(number, &mut located);
        (number, located)
    }

    unsafe fn segments_of(&self, task: u64) -> impl Iterator<Item = Segment> {
        let (number, located) = self.locate_all(task);
        // SAFETY: the promise made to `run`.
        located
            .into_iter()
            .filter_map(move |(located, visit)| unsafe { self.segments_in(number, visit, located) })
            .flatten()
    }

    /// Returns the segments of one chunk. A decoded chunk for host memory is copied during the
    /// iteration, and has none.
    ///
    /// # Safety
    /// As for [`Self::run`].
    pub unsafe fn segments_in(
        &self,
        number: usize,
        visit: Visit,
        located: Located,
    ) -> Option<impl Iterator<Item = Segment>> {
        let (pass, place) =
            (&self.work.plan.passes[number], self.work.place_of(number, &visit.part));
        let (grid, mut pieces) = (pass.source.grid(), pass.pieces(&visit));
        let mut loaded = Some(self.or_fail(
            || place.clone(),
            || {
                let mut loaded = self.loader(number).load(&visit, located)?;
                loaded.store = self.for_cufile(loaded.store)?;
                Ok(loaded)
            },
        )?);
        let next = move || loop {
            let Some((selection, piece)) = pieces.next().filter(|_| !self.work.has_failed()) else {
                return loaded.take().map(|loaded| release(loaded.store)).and(None);
            };
            let (loaded, place) = (loaded.as_ref()?, || Place { selection, ..place.clone() });
            let stored =
                loaded.placement(&piece, &visit.part.region, &grid.strides, grid.element.size());
            match &*loaded.store {
                Store::Memory(memory)
                    if !self.work.plan.selections[selection].location.kind.is_on_device() =>
                {
                    // SAFETY: the promise made to `run`.
                    self.or_fail(place, || unsafe {
                        self.copy_on_host(selection, &piece, grid.element.size(), memory, stored)
                    });
                }
                _ => return Some(self.table.enter(place(), &piece, loaded.store.clone(), &stored)),
            }
        };
        Some(std::iter::from_fn(next).flatten())
    }

    /// Fetches a task's compressed chunks from their server, in one round trip for each file.
    fn fetch_together(&self, pass: usize, located: &mut [(Located, Visit)]) {
        let is_compressed = !self.work.plan.passes[pass].source.grid().codecs.is_empty();
        let Some(retry) = self.transfer.retry.as_ref().filter(|_| is_compressed) else { return };
        let stored = |located: &Located| match located {
            Located::Found(FoundChunk::Stored { store, range, skipped: 0 })
                if store.remote().is_some() =>
            {
                Some((store.clone(), range.clone()))
            }
            _ => None,
        };
        let mut wanted: Vec<_> =
            located.iter_mut().filter_map(|(it, _)| Some((stored(it)?, it))).collect();
        let runs = wanted.chunk_by_mut(|((one, _), _), ((next, _), _)| Arc::ptr_eq(one, next));
        for run in runs.filter(|run| run.len() > 1) {
            let ranges: Vec<Range<u64>> = run.iter().map(|((_, range), _)| range.clone()).collect();
            match fetch_all(&run[0].0.0, &ranges, retry) {
                Ok(fetched) => run.iter_mut().zip(fetched).for_each(|((_, located), bytes)| {
                    **located = Located::Found(FoundChunk::Fetched { bytes, skipped: 0 })
                }),
                Err(cause) => {
                    return self.work.fail_at(&self.work.place_of(pass, &located[0].1.part), cause);
                }
            }
        }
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

    /// Copies between a chunk in `memory`, whose elements have this `size`, and a host buffer.
    ///
    /// # Safety
    /// The region's memory is lent to this call, and `stored` lies within `memory`.
    pub unsafe fn copy_on_host(
        &self,
        selection: usize,
        region: &Region,
        size: usize,
        memory: &MemoryStore,
        mut stored: Placement,
    ) -> Result<()> {
        stored.offset += match memory {
            MemoryStore::Owned(bytes) => bytes.as_ptr() as u64,
            MemoryStore::Borrowed(lent) => lent.address() as u64,
            MemoryStore::Repeating(fill) => {
                stored.strides.fill(0);
                fill.as_ptr() as u64
            }
        };
        let (transfer, elements) = (self.transfer, region.elements() as usize);
        // SAFETY: the caller's promise.
        unsafe { region.copy(transfer.direction, &stored, size, transfer.conversion.as_ref()) }?;
        transfer.direction_stats().host.bytes.add(elements * size);
        self.work
            .moved
            .fetch_add(elements * self.work.plan.selections[selection].element_size, Relaxed);
        Ok(())
    }
}
