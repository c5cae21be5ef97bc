//! Reading elements into memory of the library's own, on the calling thread and in their stored byte order.

use crate::array::buffers;
use crate::array::codec::check_size;
use crate::array::dataset::{Dataset, FoundChunk, Grid};
use crate::array::description::MAX_RANK;
use crate::array::partition::Partition;
use crate::array::ranges::{BlockCache, read_range};
use crate::array::region::{Placement, Region};
use crate::error::Result;
use crate::storage::{Direction, Store};

/// Returns the region's elements in C order. The region's own address is ignored.
pub(crate) fn read_region(dataset: &dyn Dataset, region: Region) -> Result<Vec<u8>> {
    let size = dataset.description().element.size();
    let mut elements = buffers::take(region.elements() as usize * size)?;
    let region = region.in_buffer(elements.as_mut_ptr() as usize, size);
    for (source, region) in dataset.sources(Direction::Read, region)? {
        let (grid, access) = (source.grid(), source.clone().access(Direction::Read, 1, None));
        let partition = Partition::new(region, &grid.chunk_shape, &grid.shard_shape);
        for part in (0..partition.parts).map(|number| partition.part(number)) {
            // SAFETY: the part lies within `elements`.
            let copy = |found| unsafe { copy_found(grid, found, &part.region) };
            let copied = access.find(&part).and_then(copy);
            copied.map_err(|error| error.during(source.name_of(Direction::Read, &part.chunk)))?;
        }
        access.finish(false)?;
    }
    Ok(elements)
}

/// Copies a region of a chunk to its place in memory.
///
/// # Safety
/// The region lies within the chunk, and its memory is lent to this call.
pub(crate) unsafe fn copy_found(grid: &Grid, found: FoundChunk, region: &Region) -> Result<()> {
    let size = grid.element.size();
    let decoded = |stored, skipped| {
        let chunk = grid.codecs.decode(stored, grid.chunk_bytes, skipped);
        chunk.map(|chunk| (chunk, region.placement(0, &grid.strides)))
    };
    let (bytes, mut stored) = match found {
        FoundChunk::Missing => (grid.fill.to_vec(), region.placement(0, &[0; MAX_RANK])),
        FoundChunk::Packed(bytes) => {
            check_size(bytes.len() as u64, region.elements() * size as u64)?;
            (bytes, region.packed(size))
        }
        FoundChunk::Fetched { bytes, skipped } => decoded(bytes, skipped)?,
        FoundChunk::Stored { store, range, skipped } => {
            grid.codecs.check_stored(range.end - range.start, grid.chunk_bytes)?;
            if grid.codecs.is_empty() {
                let stored = region.placement(range.start, &grid.strides);
                // SAFETY: the caller's promise.
                return unsafe { read_runs(&store, region, &stored, size) };
            }
            decoded(read_range(&store, range, None)?, skipped)?
        }
    };
    stored.offset += bytes.as_ptr() as u64;
    // SAFETY: the caller's promise, and `bytes` has been found to have the elements.
    unsafe { region.copy(Direction::Read, &stored, size, None) }.map(|()| buffers::give_back(bytes))
}

/// Reads a region of an uncompressed chunk from its file.
///
/// # Safety
/// The region's memory is lent to this call.
unsafe fn read_runs(store: &Store, region: &Region, stored: &Placement, size: usize) -> Result<()> {
    let mut blocks = BlockCache::default();
    for (run, row) in region.runs(stored, size, None).rows() {
        for index in 0..row.count as i64 {
            let address = run.address.wrapping_add_signed((index * row.memory_stride) as isize);
            // SAFETY: the caller's promise.
            let into = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, run.size) };
            let offset = run.offset.wrapping_add_signed(index * row.file_stride);
            check_size(blocks.read_into(store, offset, into)? as u64, run.size as u64)?;
        }
    }
    Ok(())
}
