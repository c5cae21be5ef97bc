//! Datasets without chunks, whose elements are in C order in the file, the header or other files.

use std::ops::Range;
use std::sync::Arc;

use super::Hdf5Access;
use crate::array::buffers;
use crate::array::codec::check_size;
use crate::array::dataset::{FoundChunk, Gather};
use crate::array::description::packed_strides;
use crate::array::format::hdf5::file::FileView;
use crate::array::format::hdf5::metadata::{DatasetStorage, Layout};
use crate::array::partition::Part;
use crate::error::Result;
use crate::storage::{Direction, Store, repeat_into};
use crate::sync::lock;

fn address_of(storage: &DatasetStorage) -> Option<u64> {
    if let Layout::Contiguous(address) = storage.layout { address } else { None }
}

impl Hdf5Access {
    /// Locates a contiguous dataset. A first write allocates its space.
    pub(super) fn find_range(&self) -> Result<FoundChunk> {
        let found = match self.range.get() {
            Some(found) => found.clone(),
            None => self.locate_range()?,
        };
        // Without locks, the session would make all ranks take turns.
        if self.source.dataset.writes {
            let _ = self.range.set(found.clone());
            lock(&self.session).take_if(|session| session.lease.lacks_locks());
        }
        Ok(FoundChunk::stored(found))
    }

    fn locate_range(&self) -> Result<Option<(Arc<Store>, Range<u64>)>> {
        let dataset = &self.source.dataset;
        let locate = |view: &mut FileView, storage: &DatasetStorage| {
            let Some(address) = address_of(storage) else { return Ok(None) };
            let store = dataset.own_file.as_ref().unwrap_or(&view.file.store).clone();
            Ok(Some((store, view.range_of(address, storage.bytes())?)))
        };
        let mut found = self.read(locate)?;
        if found.is_none() && self.direction == Direction::Write {
            // Only this first write keeps other processes out.
            let session = dataset.session(true, &self.interruption)?;
            self.change_in(&session, |view, storage| self.allocate(view, storage))?;
            drop(session);
            found = self.read(locate)?;
        }
        Ok(found)
    }

    /// Returns the address of a contiguous dataset, after allocating and filling it if needed.
    fn allocate(&self, view: &mut FileView, storage: &DatasetStorage) -> Result<u64> {
        const BLOCK: usize = 1 << 20;
        if let Some(address) = address_of(storage) {
            return Ok(address);
        }
        let (grid, address) = (&self.source.grid, view.allocate_new(storage.bytes())?);
        if grid.fill.iter().any(|&byte| byte != 0) {
            let (range, mut block) = (
                view.range_of(address, storage.bytes())?,
                vec![0; BLOCK.next_multiple_of(grid.element.size())],
            );
            repeat_into(&mut block, &grid.fill);
            let block = grid.codecs.encode(block)?;
            for offset in range.clone().step_by(block.len()) {
                let size = block.len().min((range.end - offset) as usize);
                view.file.store.write_all(offset, &block[..size])?;
            }
        }
        storage.set_address(view, &[], address)?;
        view.commit().map(|()| address)
    }

    /// Returns a slab's range among the stored bytes. The last slab in each row may be short.
    fn bytes_of_slab(&self, slab: &[u64]) -> Range<u64> {
        let (grid, size) = (&self.source.grid, self.source.dataset.storage.stored.size());
        let starts = self.source.start_of(slab).into_iter().zip(packed_strides(&grid.shape, size));
        let offset: u64 = starts.map(|(at, stride)| at * stride).sum();
        offset..offset + grid.lengths_in(slab, &grid.chunk_shape).product::<u64>() * size as u64
    }

    /// Reads a slab, padded to a whole one. Returns None if the dataset has never been written.
    pub(super) fn read_slab(&self, slab: &[u64]) -> Result<Option<Vec<u8>>> {
        let (grid, Range { start, end }) = (&self.source.grid, self.bytes_of_slab(slab));
        let mut bytes = buffers::take(grid.codecs.bound(grid.chunk_bytes) as usize)?;
        let (into, rest) = bytes.split_at_mut((end - start) as usize);
        rest.fill(0);
        let stored = self.read(|view, storage| {
            if let Layout::Compact(all) = &storage.layout {
                into.copy_from_slice(&all[start as usize..end as usize]);
            }
            let Some(address) = address_of(storage) else { return Ok(None) };
            let offset = view.range_of(address + start, end - start)?.start;
            Ok(Some((view.file.store.clone(), offset)))
        })?;
        match (stored, &self.source.dataset.external_files, &self.source.dataset.storage.layout) {
            (Some((store, offset)), ..) => {
                check_size(store.read_into(offset, into, None)? as u64, end - start)?
            }
            (_, Some(files), _) => files.read(start, into)?,
            (.., Layout::Compact(_)) => {}
            _ => return Ok(None),
        }
        Ok(Some(bytes))
    }

    /// Writes a part's slab. Returns false if another write has changed the slab meanwhile.
    pub(super) fn try_store_slab(&self, part: &Part, gather: &dyn Gather) -> Result<bool> {
        let (grid, Range { start, end }) = (&self.source.grid, self.bytes_of_slab(&part.chunk));
        let keeps_old = grid.keeps_old(part, &grid.chunk_shape, gather);
        let version = self.version(&part.chunk, keeps_old);
        let old = if keeps_old { self.read_slab(&part.chunk)? } else { None };
        let slab = grid.compose(&part.chunk, &part.region, old, gather)?;
        let bytes = &slab[..(end - start) as usize];
        version.commit(|| {
            let stored = self.change(|view, storage| match storage.layout {
                Layout::Compact(_) => storage.set_compact(view, start, bytes).map(|()| None),
                Layout::Contiguous(_) => {
                    let address = self.allocate(view, storage)?;
                    let offset = view.range_of(address + start, end - start)?.start;
                    Ok(Some((view.file.store.clone(), offset)))
                }
                _ => Ok(None),
            })?;
            stored.map_or(Ok(()), |(store, offset)| store.write_all(offset, bytes))?;
            let external = self.source.dataset.external_files.as_ref();
            external.map_or(Ok(()), |files| files.write(start, bytes)).map(|()| true)
        })
    }
}
