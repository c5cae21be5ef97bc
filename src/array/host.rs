//! Reading elements into memory of the library's own, on the calling thread and in their stored byte order.

use super::buffers;
use super::codec::check_size;
use super::cut::Cut;
use super::dataset::{Dataset, Found, Grid};
use super::region::{Placement, Region};
use super::window::{Window, read_range};
use crate::error::Result;
use crate::storage::{Direction, Store};

/// Returns the region's elements in C order. Its place in memory does not matter.
pub fn read_region(dataset: &dyn Dataset, region: Region) -> Result<Vec<u8>> {
    let size = dataset.description().element.size();
    let mut elements = buffers::take(region.elements() as usize * size)?;
    let region = region.in_buffer(elements.as_mut_ptr() as usize, size);
    for (source, region) in dataset.sources(Direction::Read, region)? {
        let (grid, visit) = (source.grid(), source.clone().visit(Direction::Read, 1, None));
        let cut = Cut::new(region, &grid.chunk_shape, &grid.shard_shape);
        for part in (0..cut.parts).map(|number| cut.part(number)) {
            // SAFETY: the part lies within `elements`.
            let copied = visit
                .find(&part)
                .and_then(|found| unsafe { copy_found(grid, found, &part.region) });
            copied.map_err(|error| error.during(source.name_of(Direction::Read, &part.chunk)))?;
        }
        visit.finish(false)?;
    }
    Ok(elements)
}

/// Copies a region of a chunk to its place in memory.
///
/// # Safety
/// The region lies within the chunk, and its memory is lent to this call.
pub unsafe fn copy_found(grid: &Grid, found: Found, region: &Region) -> Result<()> {
    let size = grid.element.size();
    let decoded = |stored, skipped| {
        grid.codecs
            .decode(stored, grid.chunk_bytes, skipped)
            .map(|chunk| (chunk, region.placement(0, &grid.strides)))
    };
    let (bytes, mut stored) = match found {
        Found::Missing => (
            grid.fill.into(),
            Placement { offset: 0, strides: region.axes.iter().map(|_| 0).collect() },
        ),
        Found::Packed(bytes) => {
            check_size(bytes.len() as u64, region.elements() * size as u64)?;
            (bytes, region.packed(size))
        }
        Found::Fetched { bytes, skipped } => decoded(bytes, skipped)?,
        Found::Stored { store, range, skipped } => {
            grid.codecs.check_stored(range.end - range.start, grid.chunk_bytes)?;
            if grid.codecs.is_empty() {
                // SAFETY: the caller's promise.
                return unsafe {
                    read_runs(&store, region, &region.placement(range.start, &grid.strides), size)
                };
            }
            decoded(read_range(&store, range, None)?, skipped)?
        }
    };
    stored.offset += bytes.as_ptr() as u64;
    // SAFETY: the caller's promise, and `bytes` has been found to have the elements.
    unsafe { region.copy(Direction::Read, &stored, size, None) }.map(|()| buffers::give_back(bytes))
}

/// # Safety
/// The region's memory is lent to this call.
unsafe fn read_runs(store: &Store, region: &Region, stored: &Placement, size: usize) -> Result<()> {
    let mut window = Window::default();
    for (run, row) in region.runs(stored, size, None).rows() {
        for index in 0..row.count as i64 {
            let address = run.address.wrapping_add_signed((index * row.memory_stride) as isize);
            // SAFETY: the caller's promise.
            let into = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, run.size) };
            let count = window.read_into(
                store,
                run.offset.wrapping_add_signed(index * row.file_stride),
                into,
            )?;
            check_size(count as u64, run.size as u64)?;
        }
    }
    Ok(())
}
