//! One thread's share of an array's request.
//!
//! Uncompressed chunks go through the engine's pipeline as any file's ranges do. Others are decoded
//! here, and go on from memory.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::manifest::Manifest;
use super::work::ArrayWork;
use crate::array::buffers;
use crate::array::codec::check_size;
use crate::array::cut::Part;
use crate::array::dataset::{Found, Grid, Visit};
use crate::array::region::{Placement, Region};
use crate::array::window::{fetch_all, read_range};
use crate::error::Result;
use crate::staging::Segment;
use crate::storage::{Memory, PosixFile, Store};

pub struct Runner<'a> {
    work: &'a ArrayWork,
    visits: &'a [Box<dyn Visit>],
    manifest: Manifest<'a>,
    /// The last file that was opened again for cuFile, and the result.
    twin: RefCell<Option<[Arc<Store>; 2]>>,
}

impl<'a> Runner<'a> {
    pub fn new(work: &'a ArrayWork, visits: &'a [Box<dyn Visit>]) -> Self {
        Self { work, visits, manifest: Manifest::new(work), twin: RefCell::default() }
    }

    /// # Safety
    /// The selection's memory is lent to this call.
    pub unsafe fn run(&self, tasks: &mut dyn Iterator<Item = u64>) {
        let ArrayWork { plan, transfer, .. } = self.work;
        // SAFETY: the caller's promise.
        unsafe {
            if !plan.passes.iter().any(|pass| pass.replaces) {
                return transfer
                    .move_segments(&self.manifest, tasks.map(|task| self.segments_of(task)));
            }
            for (pass, task) in tasks.map(|task| (plan.pass_of(task), task)) {
                plan.passes[pass].parts_of(task, |_| {}).for_each(|part| self.store(pass, &part));
            }
        }
    }

    fn grid(&self, pass: usize) -> &Grid {
        self.work.plan.passes[pass].source.grid()
    }

    fn or_fail<T>(
        &self,
        pass: usize,
        part: &Part,
        attempt: impl FnOnce() -> Result<T>,
    ) -> Option<T> {
        (!self.work.has_failed())
            .then(attempt)?
            .map_err(|cause| self.work.fail_at(pass, &part.chunk, cause))
            .ok()
    }

    /// Decoded chunks reach host memory as this is iterated, and make no segments.
    unsafe fn segments_of(&self, task: u64) -> impl Iterator<Item = Segment> {
        let pass = self.work.plan.pass_of(task);
        let find = |part: Part| Some((self.or_fail(pass, &part, || self.find(pass, &part))?, part));
        let parts =
            self.work.plan.passes[pass].parts_of(task, |empty| self.visits[pass].pass_over(empty));
        let mut found: Vec<_> = parts.map_while(find).collect();
        self.fetch_together(pass, &mut found);
        found
            .into_iter()
            .flat_map(move |(found, part)| {
                let (store, stored) =
                    self.or_fail(pass, &part, || self.load(pass, &part.region, found))?;
                match store {
                    Loaded::Memory(memory) if self.is_on_host() => {
                        // SAFETY: the promise made to `run`.
                        self.or_fail(pass, &part, || unsafe {
                            self.place(pass, &part.region, memory, stored)
                        });
                    }
                    Loaded::Memory(memory) => {
                        let store = Arc::new(Store::Memory(memory));
                        return Some(self.manifest.enter(
                            (pass, part.chunk),
                            &part.region,
                            store,
                            &stored,
                        ));
                    }
                    Loaded::File(store) => {
                        return Some(self.manifest.enter(
                            (pass, part.chunk),
                            &part.region,
                            store,
                            &stored,
                        ));
                    }
                }
                None
            })
            .flatten()
    }

    fn is_on_host(&self) -> bool {
        !self.work.selection.location.kind.is_on_device()
    }

    fn find(&self, pass: usize, part: &Part) -> Result<Found> {
        let (grid, found) = (self.grid(pass), self.visits[pass].find(part)?);
        if let Found::Stored { range, .. } = &found {
            grid.codecs.check_stored(range.end - range.start, grid.chunk_bytes)?;
        }
        Ok(found)
    }

    /// Gets a task's compressed chunks from their server in one round copy for each file.
    fn fetch_together(&self, pass: usize, found: &mut [(Found, Part)]) {
        let Some(retry) =
            self.work.transfer.retry.as_ref().filter(|_| !self.grid(pass).codecs.is_empty())
        else {
            return;
        };
        let stored = |found: &Found| match found {
            Found::Stored { store, range, skipped: 0 } if store.remote().is_some() => {
                Some((store.clone(), range.clone()))
            }
            _ => None,
        };
        let mut wanted: Vec<_> =
            found.iter_mut().filter_map(|(found, _)| Some((stored(found)?, found))).collect();
        for run in wanted
            .chunk_by_mut(|((one, _), _), ((next, _), _)| Arc::ptr_eq(one, next))
            .filter(|run| run.len() > 1)
        {
            let ranges: Vec<Range<u64>> = run.iter().map(|((_, range), _)| range.clone()).collect();
            match fetch_all(&run[0].0.0, &ranges, retry) {
                Ok(fetched) => run
                    .iter_mut()
                    .zip(fetched)
                    .for_each(|((_, found), bytes)| **found = Found::Fetched { bytes, skipped: 0 }),
                Err(cause) => return self.work.fail_at(pass, &found[0].1.chunk, cause),
            }
        }
    }

    fn load(&self, pass: usize, region: &Region, found: Found) -> Result<(Loaded, Placement)> {
        let grid = self.grid(pass);
        let packed = |memory| (Loaded::Memory(memory), region.packed(grid.element.size()));
        let (stored, skipped) = match found {
            Found::Missing => return Ok(packed(Memory::Repeating(grid.fill))),
            Found::Packed(bytes) => {
                check_size(bytes.len() as u64, region.elements() * grid.element.size() as u64)?;
                return Ok(packed(Memory::Owned(bytes)));
            }
            Found::Stored { store, range, .. } if grid.codecs.is_empty() => {
                return Ok((
                    Loaded::File(self.for_cufile(store)?),
                    region.placement(range.start, &grid.strides),
                ));
            }
            Found::Stored { store, range, skipped } => {
                (read_range(&store, range, self.work.transfer.retry.as_ref())?, skipped)
            }
            Found::Fetched { bytes, skipped } => (bytes, skipped),
        };
        let chunk = grid.codecs.decode(stored, grid.chunk_bytes, skipped)?;
        Ok((Loaded::Memory(Memory::Owned(chunk)), region.placement(0, &grid.strides)))
    }

    /// The formats open their files without cuFile, since any thread may close those.
    fn for_cufile(&self, store: Arc<Store>) -> Result<Arc<Store>> {
        let Some((mode, file)) = self.work.cufile_mode.zip(store.local()) else { return Ok(store) };
        let mut last = self.twin.borrow_mut();
        if !last.as_ref().is_some_and(|[last, _]| Arc::ptr_eq(last, &store)) {
            let twin = Store::Local(PosixFile::from_descriptor(file.descriptor(), mode)?);
            *last = Some([store, Arc::new(twin)]);
        }
        Ok(last.as_ref().expect("it has been set")[1].clone())
    }

    unsafe fn place(
        &self,
        pass: usize,
        region: &Region,
        memory: Memory,
        mut stored: Placement,
    ) -> Result<()> {
        stored.offset += match &memory {
            Memory::Owned(bytes) => bytes.as_ptr() as u64,
            Memory::Lent { address, .. } => *address as u64,
            Memory::Repeating(fill) => {
                stored.strides.fill(0);
                fill.as_ptr() as u64
            }
        };
        let (ArrayWork { transfer, selection, .. }, size) =
            (self.work, self.grid(pass).element.size());
        // SAFETY: the promise made to `run`, and the region lies within the chunk.
        unsafe { region.copy(transfer.direction, &stored, size, selection.conversion.as_ref()) }?;
        transfer.flow().host.bytes.add(region.elements() as usize * size);
        self.work.moved.fetch_add(region.elements() as usize * selection.element_size, Relaxed);
        if let Memory::Owned(bytes) = memory {
            buffers::give_back(bytes);
        }
        Ok(())
    }

    unsafe fn store(&self, pass: usize, part: &Part) {
        let gather = |region: &Region, into: &mut [u8], stored: Placement| {
            self.work.status()?;
            let lent = Memory::Lent { address: into.as_mut_ptr() as usize, size: into.len() };
            // SAFETY: the promise made to `run`, and both ways are done with `into` when they return.
            unsafe {
                if self.is_on_host() {
                    self.place(pass, region, lent, stored)?;
                } else {
                    let segments = self.manifest.enter(
                        (pass, part.chunk.clone()),
                        region,
                        Arc::new(Store::Memory(lent)),
                        &stored,
                    );
                    self.work.transfer.move_segments(&self.manifest, std::iter::once(segments));
                }
            }
            self.work.status()
        };
        self.or_fail(pass, part, || self.visits[pass].store(part, &gather));
    }
}

enum Loaded {
    File(Arc<Store>),
    Memory(Memory),
}
