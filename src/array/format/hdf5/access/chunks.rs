//! Datasets with chunks. A filtered chunk is never changed in place: its new version goes to free
//! space, and a commit points the index at it.

use std::ops::Range;
use std::sync::Arc;

use super::Hdf5Access;
use crate::array::buffers;
use crate::array::dataset::{FoundChunk, Gather, Grid};
use crate::array::description::{Description, Shape, fill_from};
use crate::array::format::hdf5::file::FileView;
use crate::array::format::hdf5::host_read::copy_found;
use crate::array::format::hdf5::index::{Index, IndexEntry};
use crate::array::format::hdf5::metadata::{DatasetStorage, Layout};
use crate::array::format::netcdf_fill::default_fill;
use crate::array::partition::Part;
use crate::array::ranges::read_range;
use crate::array::region::Region;
use crate::error::{Error, Kind, Result};
use crate::storage::{Store, repeat_into};
use crate::sync::lock;

/// A stored chunk. `skipped` has a bit for each codec that was left out.
struct Located {
    store: Arc<Store>,
    range: Range<u64>,
    skipped: u32,
}

fn index_of(storage: &DatasetStorage) -> Index<'_> {
    let Layout::Chunked(chunking) = &storage.layout else {
        unreachable!("its layout has been checked")
    };
    Index { storage, chunking }
}

/// Whether the region's elements follow each other in their chunk.
fn is_one_run(grid: &Grid, region: &Region) -> bool {
    let axes = region.axes.iter().zip(&grid.strides);
    let span: u64 = axes.map(|(axis, stride)| (axis.last() - axis.start) * stride).sum();
    span == (region.elements() - 1) * grid.element.size() as u64
}

impl Hdf5Access {
    /// Returns how far the dataset reaches in each dimension, counted from a chunk's start.
    fn extent_from(&self, storage: &DatasetStorage, chunk: &[u64]) -> Shape {
        let lengths = storage.shape.iter().zip(self.source.start_of(chunk));
        lengths.map(|(length, start)| length.saturating_sub(start)).collect()
    }

    /// Returns a bit for each codec that the dataset never applies to this chunk.
    fn never_applied(&self, storage: &DatasetStorage, chunk: &[u64]) -> u32 {
        let chunking = index_of(storage).chunking;
        let is_cut = |(left, size): (u64, &u64)| left < *size;
        let is_unfiltered = chunking.skips_filters_at_edges
            && self.extent_from(storage, chunk).into_iter().zip(&chunking.shape).any(is_cut);
        if is_unfiltered { u32::MAX << self.source.dataset.filters.first } else { 0 }
    }

    fn locate(
        &self,
        view: &mut FileView,
        storage: &DatasetStorage,
        chunk: &[u64],
    ) -> Result<Option<Located>> {
        let Some(entry) = index_of(storage).find(view, chunk)? else { return Ok(None) };
        let grid = &self.source.grid;
        grid.codecs.check_stored(entry.size, grid.chunk_bytes)?;
        let skipped =
            entry.skipped << self.source.dataset.filters.first | self.never_applied(storage, chunk);
        let range = view.range_of(entry.address, entry.size)?;
        Ok(Some(Located { store: view.file.store.clone(), range, skipped }))
    }

    /// Reads a chunk that a writer may move meanwhile. Returns its bytes and its skipped codecs.
    fn fetch(&self, chunk: &[u64]) -> Result<Option<(Vec<u8>, u32)>> {
        const MAX_TRIES: usize = 20;
        let read = |found: Option<Located>| {
            found.map(|it| Ok((read_range(&it.store, it.range, None)?, it.skipped))).transpose()
        };
        let version = |view: &FileView| (view.epoch, view.reuses);
        for _ in 0..MAX_TRIES {
            let session = self.session()?;
            let locate =
                |view: &mut FileView, storage: &DatasetStorage| self.locate(view, storage, chunk);
            let before = self.read(|view, _| Ok(version(view)))?;
            let found = self.read(locate);
            let fetched = found.and_then(read);
            session.lease.refresh()?;
            // A write may have reused the chunk's space. A second read under the view's lock is
            // safe from this process's writers, but not from others if the file system has no
            // locks.
            let is_exposed = session.lease.lacks_locks() && !self.source.dataset.writes;
            if self.read(|view, _| Ok(version(view)))? == before {
                return fetched;
            } else if !is_exposed {
                return self.read(|view, storage| read(locate(view, storage)?));
            }
        }
        Err(Error::new(Kind::Io, "the file keeps changing, and has no locks")
            .with_remedy("open the array with mode r+"))
    }

    fn find_stored(&self, chunk: &[u64]) -> Result<FoundChunk> {
        let is_filtered = !self.source.dataset.storage.filters.is_empty();
        if is_filtered && !self.session()?.lease.keeps_chunks_in_place() {
            let fetched = |(bytes, skipped)| FoundChunk::Fetched { bytes, skipped };
            return Ok(self.fetch(chunk)?.map_or(FoundChunk::Missing, fetched));
        }
        let stored =
            |Located { store, range, skipped }| FoundChunk::Stored { store, range, skipped };
        let found = self.read(|view, storage| self.locate(view, storage, chunk))?;
        Ok(found.map_or(FoundChunk::Missing, stored))
    }

    /// Locates or fetches a part's chunk.
    pub(super) fn find_chunk(&self, part: &Part) -> Result<FoundChunk> {
        let (dataset, grid) = (&self.source.dataset, &self.source.grid);
        if dataset.storage.shape == grid.shape {
            return self.find_stored(&part.chunk);
        }
        // The dataset is a NetCDF variable that lacks its last records.
        let extent = self.read(|_, storage| Ok(self.extent_from(storage, &part.chunk)))?;
        if part.region.axes.iter().zip(&extent).all(|(axis, &length)| axis.last() < length) {
            return self.find_stored(&part.chunk);
        }
        let default = grid.element.plain_number().map(default_fill).unwrap_or_default();
        let fill =
            dataset.storage.fill.clone().unwrap_or_else(|| fill_from(&default.0, &grid.element));
        let absent = Description { fill, ..dataset.description.clone() };
        let absent = Grid::plain(&absent, grid.is_big_endian, &grid.chunk_shape)?;
        let mut elements = buffers::take(part.region.elements() as usize * grid.element.size())?;
        repeat_into(&mut elements, &absent.fill);
        let region =
            part.region.clone().in_buffer(elements.as_mut_ptr() as usize, grid.element.size());
        if let Some(present) = region.within(std::iter::repeat(0), &extent) {
            // SAFETY: `present` lies within the chunk, and within `elements`.
            unsafe { copy_found(grid, self.find_stored(&part.chunk)?, &present) }?;
        }
        Ok(FoundChunk::Packed(elements))
    }

    /// Lets a NetCDF variable catch up with its unlimited dimensions, as far as the part reaches.
    fn extend_to(&self, part: &Part) -> Result<()> {
        let axes = part.region.axes.iter().zip(self.source.start_of(&part.chunk));
        let ends = axes.map(|(axis, start)| start + axis.last() + 1);
        self.change(|view, storage| {
            let shape: Shape =
                ends.zip(&storage.shape).map(|(end, &length)| end.max(length)).collect();
            match index_of(storage).chunking.skips_filters_at_edges {
                _ if shape == storage.shape => Ok(Ok(())),
                true => Ok(Err(Error::unavailable(
                    "a dataset whose edges are not filtered cannot be extended",
                ))),
                false => storage.set_shape(view, &shape).map(Ok),
            }
        })?
    }

    /// Writes a part's chunk. Returns false if another write has changed the chunk meanwhile.
    pub(super) fn try_store_chunk(&self, part: &Part, gather: &dyn Gather) -> Result<bool> {
        let (dataset, grid, chunk) = (&self.source.dataset, &self.source.grid, &part.chunk);
        if dataset.storage.shape != grid.shape && !dataset.is_extended {
            self.extend_to(part)?;
        }
        let (is_stored, has_grown, never_applied) = self.read(|view, storage| {
            let has_grown = storage.shape.iter().zip(&grid.shape).any(|(now, known)| now > known);
            let is_stored = grid.codecs.is_empty() && self.locate(view, storage, chunk)?.is_some();
            Ok((is_stored, has_grown, self.never_applied(storage, chunk)))
        })?;
        if is_stored && !gather.has_gaps() && is_one_run(grid, &part.region) {
            let mut run = buffers::take(part.region.elements() as usize * grid.element.size())?;
            gather.copy(chunk, &part.region, &mut run, part.region.packed(grid.element.size()))?;
            grid.swap(&mut run);
            let offset = part.region.placement(0, &grid.strides).offset;
            let stored = self.version(chunk, false).commit(|| self.overwrite(chunk, offset, &run));
            return stored.inspect(|_| buffers::give_back(run));
        }
        let keeps_old = has_grown || grid.keeps_old(part, &grid.chunk_shape, gather);
        let version = self.version(chunk, keeps_old);
        let old = if keeps_old { self.fetch(chunk)? } else { None };
        let decode = |(bytes, skipped)| grid.codecs.decode(bytes, grid.chunk_bytes, skipped);
        let new = grid.merge(chunk, &part.region, old.map(decode).transpose()?, gather)?;
        let (bytes, skipped) =
            grid.codecs.encode_some(new, never_applied, dataset.filters.optional)?;
        let skipped = (skipped & !never_applied) >> dataset.filters.first;
        let save = || {
            Ok((dataset.storage.filters.is_empty() && self.overwrite(chunk, 0, &bytes)?)
                || self.replace(chunk, &bytes, skipped)?)
        };
        version.commit(save).inspect(|_| buffers::give_back(bytes))
    }

    /// Changes an unfiltered chunk in place. Returns false if the chunk has no space yet.
    fn overwrite(&self, chunk: &[u64], offset: u64, bytes: &[u8]) -> Result<bool> {
        let found = self.read(|view, storage| self.locate(view, storage, chunk))?;
        let Some(Located { store, range, .. }) = found else { return Ok(false) };
        if offset + bytes.len() as u64 > range.end - range.start {
            return Err(Error::damaged("the index of its chunks is damaged"));
        }
        store.write_all(range.start + offset, bytes).map(|()| true)
    }

    fn replace(&self, chunk: &[u64], bytes: &[u8], skipped: u32) -> Result<bool> {
        const MAX_TRACKED: usize = 64;
        let address = self.change(|view, storage| {
            // A damaged index fails this request before anything has changed.
            let old = match index_of(storage).find(view, chunk) {
                Err(error) if error.kind == Kind::Damaged => return Ok(Err(error)),
                old => old?,
            };
            let address = view.write_data(bytes)?;
            let new = IndexEntry { address, size: bytes.len() as u64, skipped };
            update_index(view, storage, chunk, old, new)?;
            view.needs_commit().then(|| view.commit()).transpose().map(|_| Ok(address))
        })??;
        if !self.source.dataset.storage.filters.is_empty() {
            let mut last = lock(&self.last_chunks);
            last.insert(address, chunk.into());
            (last.len() > MAX_TRACKED).then(|| last.pop_first());
        }
        Ok(true)
    }

    /// Shortens a file that has many holes by moving the request's last chunks into them. The
    /// chunks first go past the file's end, so that their old places join the holes between them.
    pub(super) fn compact_tail(&self, view: &mut FileView, dataset: u64) -> Result<()> {
        let last = std::mem::take(&mut *lock(&self.last_chunks));
        let has_many_holes = view.holes.bytes > view.end() / 5;
        let Some(top) = last.values().next_back().filter(|_| has_many_holes) else { return Ok(()) };
        let storage = DatasetStorage::read(view, dataset)?;
        let top = index_of(&storage).find(view, top)?;
        if top.is_none_or(|entry| entry.address + entry.size != view.end()) {
            return Ok(());
        }
        for is_to_end in [true, false] {
            for chunk in last.values() {
                let storage = DatasetStorage::read(view, dataset)?;
                let old = index_of(&storage).find(view, chunk)?;
                let old = old.filter(|old| is_to_end || view.hole_for(old.size).is_some());
                let Some(old) = old else { continue };
                let bytes =
                    read_range(&view.file.store, view.range_of(old.address, old.size)?, None)?;
                // The data is stored already, so a full disk only leaves the file as long as it is.
                let write = if is_to_end { FileView::write_at_end } else { FileView::write_data };
                let Ok(address) = write(view, &bytes) else { break };
                update_index(view, &storage, chunk, Some(old), IndexEntry { address, ..old })?;
                buffers::give_back(bytes);
            }
            view.commit()?;
        }
        Ok(())
    }
}

/// Points the index at a chunk's `new` version, and frees the space of its `old` one.
fn update_index(
    view: &mut FileView,
    storage: &DatasetStorage,
    chunk: &[u64],
    old: Option<IndexEntry>,
    new: IndexEntry,
) -> Result<()> {
    index_of(storage).insert(view, chunk, new)?;
    // Only a damaged entry reaches past the file's end, and replacing the entry repairs it.
    let is_inside =
        |old: &IndexEntry| old.address.checked_add(old.size).is_some_and(|end| end <= view.end());
    if let Some(old) = old.filter(is_inside) {
        view.free(old.address..old.address + old.size);
    }
    Ok(())
}
