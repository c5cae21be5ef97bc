//! Replacing the file of one chunk or shard.

use std::ops::Range;
use std::path::Path;

use super::access::{ChunkFile, ZarrAccess};
use crate::array::buffers;
use crate::array::codec::check_size;
use crate::array::dataset::Gather;
use crate::array::description::{cell_start, unravel};
use crate::array::format::chunk_version::ChunkVersion;
use crate::array::format::new_file::NewFile;
use crate::array::format::replacement::{Expected, Replacement, Retries};
use crate::array::partition::Part;
use crate::array::ranges::BlockCache;
use crate::array::region::Region;
use crate::error::{Cause, Result};
use crate::storage::sync_folder;

/// A file that is built from start to end.
trait Appendable {
    fn append(&mut self, bytes: &[u8]) -> Result<()>;

    /// Appends so many bytes for the caller to fill, if the file has a buffer with room for them.
    fn space(&mut self, _size: usize) -> Result<Option<&mut [u8]>> {
        Ok(None)
    }
}

impl Appendable for Replacement<'_> {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        Replacement::append(self, bytes)
    }
}

impl Appendable for NewFile {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        NewFile::append(self, bytes)
    }

    fn space(&mut self, size: usize) -> Result<Option<&mut [u8]>> {
        NewFile::space(self, size)
    }
}

impl ZarrAccess {
    /// Rewrites a part's file. Returns false if another write has replaced the file meanwhile.
    pub fn try_store(
        &self,
        part: &Part,
        gather: &dyn Gather,
        retries: &mut Retries,
    ) -> Result<bool> {
        let (grid, path) = (&self.array.grid, self.path_of(&part.chunk));
        let keeps_old = grid.keeps_old(part, &grid.shard_shape, gather);
        let version = ChunkVersion::observe(path.display(), keeps_old);
        let old = match keeps_old.then(|| self.open(&part.chunk)).transpose() {
            Err(error) if error.cause == Cause::Changed => return Ok(false),
            old => old?.flatten(),
        };
        let base = match &old {
            Some(old) => Expected::Version(&old.store),
            None if keeps_old => Expected::Nothing,
            None => Expected::Anything,
        };
        retries.run(base, || {
            let mut new = Replacement::begin(&path, base)?;
            let head = self.array.sharding.as_ref().filter(|it| it.is_index_at_start);
            head.map(|sharding| new.reserve_head(sharding.index_size() as usize)).transpose()?;
            let index = self.build(part, old.as_ref(), gather, &mut new)?;
            if head.is_some() { new.set_head(&index) } else { new.append(&index) }?;
            new.seal()?;
            // The sealed file is in the array's folder, so it moves with the folder if that is
            // replaced.
            path.local().map(|_| self.check_unchanged()).transpose()?;
            version.commit(|| new.publish())
        })
    }

    /// Writes a file of a series' step, which no other writer has and no reader sees yet, and makes it durable.
    pub fn store_new(&self, part: &Part, gather: &dyn Gather, may_go_direct: bool) -> Result<()> {
        let (grid, path) = (&self.array.grid, self.path_of(&part.chunk));
        let size = grid.shard_shape.iter().product::<u64>() * grid.element.size() as u64;
        let mut new = NewFile::create(&path, size, may_go_direct)?;
        let index = self.build(part, None, gather, &mut new)?;
        new.append(&index).and_then(|()| new.finish())?;
        // Whoever commits the step syncs the name of its own folder.
        let folders = path.local().into_iter().flat_map(Path::ancestors).skip(1);
        folders.take(part.chunk.len() - 1).try_for_each(sync_folder)
    }

    /// Appends the encoded chunks of a part to its file. Returns the index, which only a shard has.
    fn build(
        &self,
        part: &Part,
        old: Option<&ChunkFile>,
        gather: &dyn Gather,
        new: &mut impl Appendable,
    ) -> Result<Vec<u8>> {
        let (grid, mut blocks) = (&self.array.grid, BlockCache::default());
        let mut read = |old: &ChunkFile, range: Range<u64>| {
            grid.codecs.check_stored(range.end - range.start, grid.chunk_bytes)?;
            let mut bytes = buffers::take((range.end - range.start) as usize)?;
            let count = blocks.read_into(&old.store, range.start, &mut bytes)?;
            check_size(count as u64, bytes.len() as u64).map(|()| bytes)
        };
        let mut write = |cell: &[u64], region: Option<&Region>, stored: Option<Vec<u8>>| {
            let is_whole =
                |it: &&Region| it.elements() * grid.element.size() as u64 == grid.chunk_bytes;
            let needs_no_copy =
                grid.codecs.0.is_empty() && !grid.is_big_endian && !gather.has_gaps();
            if let Some(region) = region.filter(|it| needs_no_copy && is_whole(it))
                && let Some(space) = new.space(grid.chunk_bytes as usize)?
            {
                gather.copy(cell, region, space, region.placement(0, &grid.strides))?;
                return Ok(Some(space.len()));
            }
            let chunk = match region {
                Some(region) => Some(grid.compose(cell, region, stored, gather)?),
                None => stored,
            };
            let size = chunk.as_ref().map(Vec::len);
            chunk
                .map(|chunk| new.append(&chunk).map(|()| buffers::give_back(chunk)))
                .transpose()
                .map(|_| size)
        };
        let Some(sharding) = &self.array.sharding else {
            let stored = old.map(|old| read(old, old.range.clone())).transpose()?;
            return write(&part.chunk, Some(&part.region), stored).map(|_| Vec::new());
        };
        sharding.build(|number| {
            let inner = unravel(number, &sharding.counts);
            let mut cell = cell_start(&part.chunk, &sharding.counts);
            cell.iter_mut().zip(&inner).for_each(|(at, inner)| *at += inner);
            let region =
                part.region.in_cell(&inner, &grid.chunk_shape).filter(|_| gather.touches(&cell));
            let is_covered =
                |region| !gather.has_gaps() && grid.is_covered(&cell, &grid.chunk_shape, region);
            let kept = old.filter(|_| !region.as_ref().is_some_and(is_covered));
            let index = kept.and_then(|old| old.index.as_ref());
            let range = index.map_or(Ok(None), |index| index.range_of(number))?;
            let stored = kept.zip(range).map(|(old, range)| read(old, range)).transpose()?;
            write(&cell, region.as_ref(), stored)
        })
    }
}
